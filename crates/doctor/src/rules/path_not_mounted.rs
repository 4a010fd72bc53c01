use kubeplumb_catalog::PathUse;
use kubeplumb_model::Node;
use kubeplumb_model::files::below;
use kubeplumb_model::launch::View;
use kubeplumb_model::node::Reference;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "path-not-mounted",
    summary: "A static pod is given a path that no volume provides",
    explanation: "A static pod sees only the host's files that are mounted into it. A flag that names any other file \
        stops the program, and what it writes elsewhere is lost with the container.",
    needs: Needs::File,
    check,
};

const IN_EVERY_CONTAINER: [&str; 6] =
    ["/dev", "/etc/ssl/certs", "/proc", "/run/secrets", "/usr/share", "/var/run/secrets"];

fn check(node: &Node, found: &mut Findings) {
    check_components(node, found);
    // Of any other program's flags, only these two are known to name files.
    let containers = node.manifests.iter().flat_map(|manifest| &manifest.pod).flat_map(|pod| &pod.containers);
    for container in containers.filter(|container| container.launch.is_none()) {
        for word in &container.command {
            let Some((flag @ ("--cloud-config" | "--kubeconfig"), path)) = word.text.split_once('=') else { continue };
            if path.starts_with('/') && container.view.mount(path).is_none() && node.files.exists(path) {
                let message = format!("no volume mounts {} into the pod, so it cannot read its {flag}", short(path));
                found.error(&word.at, message, "add a hostPath volume and a volumeMount for it");
            }
        }
    }
}

fn check_components(node: &Node, found: &mut Findings) {
    for Reference { launch, name, path, at, usage } in node.references() {
        let is_checked = usage != PathUse::WritesFolder || name == "--data-dir";
        let is_provided = IN_EVERY_CONTAINER.iter().any(|folder| below(folder, &path).is_some());
        if !matches!(launch.view, View::Pod(_)) || !is_checked || is_provided || path.contains('$') {
            continue;
        }
        let (program, manifest, shown) = (launch.program(), &launch.at.file, short(&path));
        let writes = matches!(usage, PathUse::WritesFile | PathUse::WritesFolder);
        let help =
            format!("add a hostPath volume and a volumeMount for it to {manifest}; with kubeadm, use `extraVolumes`");
        match launch.view.mount(&path) {
            None if writes => found.warning(
                &at,
                format!("no volume holds {shown}, so what {program} writes for {name} stays inside its container"),
                help,
            ),
            None => found.error(
                &at,
                format!("no volume mounts {shown} into the pod, so {program} cannot read its {name}"),
                help,
            ),
            Some(mount) if writes && mount.read_only => {
                let message = format!(
                    "{program} cannot write {shown} for {name}, because the mount at {} is read-only",
                    mount.at
                );
                found.error(&at, message, "remove `readOnly: true` from that mount");
            }
            // The kubelet follows a link that is mounted itself.
            Some(mount) if mount.path != path => {
                let target = launch.view.host_path(&path).and_then(|on_host| node.files.link_target(&on_host));
                let target = target.filter(|target| target.starts_with('/'));
                if let Some(target) = target.filter(|target| launch.view.mount(target).is_none()) {
                    found.error(
                        &at,
                        format!(
                            "{shown} is a link to {target}, which no volume mounts, so {program} cannot read its {name}"
                        ),
                        help,
                    );
                }
            }
            Some(_) => {}
        }
    }
}
