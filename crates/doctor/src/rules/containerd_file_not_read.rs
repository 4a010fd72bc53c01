use kubeplumb_model::Node;
use kubeplumb_model::files::{file_name, join};
use kubeplumb_syntax::Location;

use super::{Needs, Rule, is_backup};
use crate::Findings;

pub const RULE: Rule = Rule {
    name: "containerd-file-not-read",
    summary: "containerd is not told of a file",
    explanation: "containerd 1 reads `certs.d` only if `registry.config_path` names it, and `conf.d` only if `imports` \
        does. In a registry's folder, the file must be named `hosts.toml`.",
    needs: Needs::Node,
    check,
};

const HOSTS: &str = "/etc/containerd/certs.d";

fn check(node: &Node, found: &mut Findings) {
    let Some(containerd) = node.containerd.as_ref().filter(|containerd| containerd.is_valid()) else { return };
    let list = |folder: &str| node.files.list(folder).unwrap_or_default().into_iter().filter(|path| !is_backup(path));
    let main = &containerd.path;
    let is_named = containerd.hosts_folders().iter().any(|folder| node.files.same_file(folder, HOSTS));
    for registry in list(HOSTS) {
        let hosts = join(&registry, "hosts.toml");
        if !node.files.exists(&hosts) {
            for path in list(&registry).filter(|path| file_name(path).starts_with("host")) {
                found.warning(
                    &Location::line(&path, 1),
                    format!("containerd does not read {path}"),
                    "name it hosts.toml",
                );
            }
        } else if !is_named {
            let message =
                format!("containerd does not read {hosts}, because {main} has no registry.config_path for it");
            found.warning(
                &Location::line(&hosts, 1),
                message,
                format!("set `config_path = \"{HOSTS}\"` in the CRI plugin's `registry` table"),
            );
        }
    }
    let is_imported =
        |path: &String| containerd.documents.iter().any(|document| node.files.same_file(&document.path, path));
    // Recent releases import conf.d unless the file says otherwise.
    let may_import =
        containerd.modern && containerd.documents.iter().all(|document| document.get(&["imports"]).is_none());
    let fragments =
        ["/etc/containerd/conf.d", "/etc/containerd/config.d"].into_iter().skip(usize::from(may_import)).flat_map(list);
    for path in fragments.filter(|path| path.ends_with(".toml") && !is_imported(path)) {
        let message = format!("containerd does not read {path}, because `imports` in {main} does not name it");
        found.warning(&Location::line(&path, 1), message, format!("add `imports = [\"{path}\"]` at the top of {main}"));
    }
}
