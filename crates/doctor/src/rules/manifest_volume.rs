use kubeplumb_model::document::{descend, items};
use kubeplumb_model::{Extent, Node};
use kubeplumb_syntax::suggest::closest;
use kubeplumb_syntax::yaml;

use super::{Needs, Rule, is_known_missing};
use crate::Findings;
use crate::wording::{did_you_mean, short};

pub const RULE: Rule = Rule {
    name: "manifest-volume",
    summary: "A static pod cannot start because of a volume",
    explanation: "Each mount needs a volume of its name. A `hostPath` must be of the `type` that it states. A static \
        pod cannot use ConfigMaps, Secrets or claims.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for manifest in node.manifests.iter().filter(|manifest| manifest.pod.is_some()) {
        let volumes = manifest.document.items(&["spec", "volumes"]);
        let volumes = &volumes[..volumes.len().min(1000)];
        let names: Vec<&str> = volumes.iter().filter_map(|volume| volume.get("name")?.as_str()).collect();
        let containers = manifest.document.items(&["spec", "containers"]).iter();
        for name in containers
            .flat_map(|container| items(container, &["volumeMounts"]))
            .filter_map(|mount| mount.get("name"))
            .take(1000)
        {
            if let Some(text) = name.as_str().filter(|text| !names.contains(text) && !found.is_full()) {
                let message =
                    format!("there is no volume `{}` for this mount, so the kubelet refuses the pod", short(text));
                found.error(
                    &name.at,
                    message,
                    did_you_mean(closest(text, names.iter().copied()), "add it below `spec.volumes`"),
                );
            }
        }
        for (index, volume) in volumes.iter().enumerate() {
            let name = volume.get("name").and_then(yaml::Node::as_str).unwrap_or_default();
            if volumes[..index].iter().any(|earlier| earlier.get("name").and_then(yaml::Node::as_str) == Some(name)) {
                found.error(
                    &volume.at,
                    format!("two volumes are named `{}`, so the kubelet refuses the pod", short(name)),
                    "rename one",
                );
            }
            if let Some(entry) =
                ["configMap", "secret", "persistentVolumeClaim"].into_iter().find_map(|key| volume.entry(key))
            {
                found.error(
                    &entry.key_at,
                    format!("a static pod cannot use a {} volume", entry.key),
                    "put the files on the node, and use `hostPath`",
                );
            }
            check_host_path(node, volume, found);
        }
    }
}

fn check_host_path(node: &Node, volume: &yaml::Node, found: &mut Findings) {
    let text = |key| descend(volume, &["hostPath", key]).and_then(yaml::Node::as_str);
    let Some((path, kind)) = text("path").zip(text("type")) else { return };
    let is_folder = node.files.is_folder(path);
    let fault = match kind {
        "File" if is_known_missing(node, path) => "does not exist",
        // An archive may leave out an empty folder.
        "Directory" if is_known_missing(node, path) && node.extent == Extent::Live => "does not exist",
        "File" | "FileOrCreate" if is_folder => "is a folder",
        "Directory" | "DirectoryOrCreate" if node.files.exists(path) && !is_folder => "is a file",
        _ => return,
    };
    let message = format!("the hostPath {path} has the type {kind} and {fault}, so the pod does not start");
    found.error(&volume.at, message, "fix the path or the type");
}
