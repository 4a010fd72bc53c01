//! The benchmark's checks of files' modes and owners, on the files that the programs really use.

use kubeplumb_catalog::Component;
use kubeplumb_model::files::{Permissions, parent};
use kubeplumb_model::kubelet::Kubelet;
use kubeplumb_model::program::Origin;
use kubeplumb_model::{Files, Node};
use kubeplumb_syntax::Location;

use super::effective::Effective;
use super::{Outcome, Results};
use crate::constraints::Subject;

const EVIDENCE: &str = "the file system";
/// More than a folder of keys and certificates has.
const MAX_FILES: usize = 500;

/// Two checks that are about the same files.
struct Demand {
    /// The check's number, and the bits that may be set.
    mode: Option<(&'static str, u32)>,
    /// The check's number, and the name of both the user and the group.
    owner: (&'static str, &'static str),
    paths: Vec<String>,
}

pub fn judge(node: &Node, effective: &Effective, results: &mut Results) {
    for Demand { mode, owner: (owner_check, owner), paths } in demands(node, effective) {
        for path in paths.iter().filter(|path| !node.files.is_missing(path)) {
            let at = Location::line(path, 1);
            let checks = mode.map(|(id, _)| id).into_iter().chain([owner_check]);
            let found = match node.files.resolve(path).and_then(|(real, _)| node.files.permissions(&real)) {
                Ok(found) => found,
                Err(error) => {
                    checks.for_each(|id| results.record(id, Outcome::Unknown, &error.to_string()));
                    results.warn(
                        &at,
                        format!("CIS {owner_check} could not be judged on {path}: {error}"),
                        "run as root",
                    );
                    continue;
                }
            };
            checks.for_each(|id| results.record(id, Outcome::Pass, EVIDENCE));
            let Permissions { mode: bits, user, group } = found;
            if let Some((id, most)) = mode.filter(|(_, most)| bits & 0o777 & !most != 0) {
                results.record(id, Outcome::Fail, EVIDENCE);
                let message = format!("CIS {id}: {path} has the mode {bits:o}, which allows more than {most:o}");
                results.warn(&at, message, format!("give it the mode {most:o}"));
            }
            if ["/etc/passwd", "/etc/group"].map(|list| id_of(node.files, list, owner)) != [Some(user), Some(group)] {
                results.record(owner_check, Outcome::Fail, EVIDENCE);
                let message =
                    format!("CIS {owner_check}: {path} belongs to {user}:{group}, and not to {owner}:{owner}");
                results.warn(&at, message, format!("give it to the user and the group `{owner}`"));
            }
        }
    }
}

fn demands(node: &Node, Effective { program, kubelet, .. }: &Effective) -> Vec<Demand> {
    let private = |mode, owner, paths| Demand { mode: Some((mode, 0o600)), owner: (owner, "root"), paths };
    let subject = Subject { program: Some(program), ..Subject::default() };
    let on_host = |path: &str| Vec::from_iter(program.launch.view.host_path(path));
    let named_by = |flag: &str| subject.given(flag).map(|path| on_host(&path.value)).unwrap_or_default();
    let manifest = if let Origin::Pod(path) = &program.origin { vec![path.clone()] } else { Vec::new() };
    match program.launch.component {
        Component::ApiServer => {
            let admins = ["admin", "super-admin"].map(|name| format!("/etc/kubernetes/{name}.conf"));
            let mut keys = Vec::new();
            named_by("--client-ca-file").iter().for_each(|path| walk(node.files, parent(path).into(), &mut keys));
            let keys = Demand { mode: None, owner: ("1.1.19", "root"), paths: keys };
            vec![private("1.1.1", "1.1.2", manifest), private("1.1.13", "1.1.14", admins.into()), keys]
        }
        Component::ControllerManager => {
            vec![private("1.1.3", "1.1.4", manifest), private("1.1.17", "1.1.18", named_by("--kubeconfig"))]
        }
        Component::Scheduler => {
            let in_file = program.config.as_ref().and_then(|it| it.text(&["clientConnection", "kubeconfig"]));
            let kubeconfig = in_file.map_or_else(|| named_by("--kubeconfig"), on_host);
            vec![private("1.1.5", "1.1.6", manifest), private("1.1.15", "1.1.16", kubeconfig)]
        }
        Component::Etcd => {
            let data =
                Demand { mode: Some(("1.1.11", 0o700)), owner: ("1.1.12", "etcd"), paths: named_by("--data-dir") };
            vec![private("1.1.7", "1.1.8", manifest), data]
        }
        Component::Kubelet => {
            let unit = node.services.iter().filter(|unit| program.origin == Origin::Unit(unit.name.clone()));
            let mut unit: Vec<String> = unit.flat_map(|it| &it.directives).map(|it| it.at.file.clone()).collect();
            unit.dedup();
            let configuration = kubelet.iter().flat_map(Kubelet::documents).map(|it| it.path.clone()).collect();
            vec![
                private("4.1.1", "4.1.2", unit),
                private("4.1.5", "4.1.6", named_by("--kubeconfig")),
                private("4.1.9", "4.1.10", configuration),
            ]
        }
        _ => Vec::new(),
    }
}

fn walk(files: &dyn Files, path: String, found: &mut Vec<String>) {
    if found.len() < MAX_FILES {
        let is_folder = files.is_folder(&path) && (found.is_empty() || files.link_target(&path).is_none());
        let inner = if is_folder { files.list(&path).unwrap_or_default() } else { Vec::new() };
        found.push(path);
        inner.into_iter().for_each(|path| walk(files, path, found));
    }
}

/// `list` is the file of users or of groups.
fn id_of(files: &dyn Files, list: &str, name: &str) -> Option<u32> {
    if name == "root" {
        return Some(0);
    }
    files
        .read(list)
        .ok()?
        .lines()
        .find_map(|line| line.strip_prefix(&format!("{name}:"))?.split(':').nth(1)?.parse().ok())
}
