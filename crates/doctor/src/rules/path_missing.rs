use kubeplumb_catalog::{Component, PathUse};
use kubeplumb_model::Node;
use kubeplumb_model::files::{file_name, parent};
use kubeplumb_model::launch::View;
use kubeplumb_model::node::Reference;
use kubeplumb_model::program::Origin;
use kubeplumb_syntax::suggest::closest;

use super::{Needs, Rule, is_known_missing};
use crate::Findings;
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "path-missing",
    summary: "A flag or field names a file that does not exist",
    explanation: "Most components exit when a file that they are given is missing. With a missing `resolvConf` the \
        kubelet runs, and every pod sandbox fails. The kubelet needs only one of `--kubeconfig` and \
        `--bootstrap-kubeconfig`.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for reference in node.references() {
        let Reference { launch, name, at, usage, .. } = &reference;
        let is_needed = *usage == PathUse::ReadsFile || name == "--config-dir";
        let path =
            launch.view.host_path(&reference.path).filter(|path| is_needed && !path.contains(['$', ' ', '"', '\'']));
        let Some(path) =
            path.filter(|_| launch.view != View::Unknown && !is_optional(node, &reference) && !found.is_full())
        else {
            continue;
        };
        let program = launch.program();
        if is_known_missing(node, &path) {
            let siblings = node.files.list(parent(&path)).unwrap_or_default();
            let near = closest(
                file_name(&path),
                siblings.iter().map(|sibling| file_name(sibling)).filter(|near| *near != file_name(&path)),
            );
            let help = match near {
                _ if path.starts_with("/run/systemd/resolve/") => {
                    "start systemd-resolved, or use /etc/resolv.conf".into()
                }
                Some(near) => format!("create it, or fix the path; that folder has {near}"),
                None => "create it, or fix the path".into(),
            };
            let inside =
                if path == reference.path { String::new() } else { format!(", mounted as {},", reference.path) };
            found.error(
                at,
                format!("{}{inside} does not exist, and {program} needs it for {name}", short(&path)),
                help,
            );
        } else if *usage == PathUse::ReadsFile && node.files.is_folder(&path) && !name.ends_with("provider-config") {
            let message = format!("{} is a directory, and {program} needs a file for {name}", short(&path));
            found.error(
                at,
                message,
                "a mount of a file that did not exist yet leaves a folder: remove it, and write the file",
            );
        }
    }
}

fn is_optional(node: &Node, Reference { launch, name, path, .. }: &Reference) -> bool {
    let has = |flag| launch.line.given(flag).is_some_and(|flag| !is_known_missing(node, &flag.value));
    // These write their own certificates and kubeconfigs when they start.
    let is_generated = path.starts_with("/var/lib/rancher/")
        && node.programs.iter().any(|program| matches!(program.origin, Origin::Rancher(_)));
    match (launch.component, name.as_str()) {
        (Component::Kubelet, "--kubeconfig") => has("bootstrap-kubeconfig") || !launch.complete,
        (Component::Kubelet, "--bootstrap-kubeconfig") => launch.line.given("kubeconfig").is_some(),
        (Component::Kubelet, "client-certificate" | "client-key") => has("bootstrap-kubeconfig"),
        _ => is_generated,
    }
}
