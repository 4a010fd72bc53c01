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
