//! The paths that `files` may not write, because something else does.

use std::path::Path;

use crate::findings::Problem;

const KUBEADM: &str = "choose another path; kubeadm's files follow from `kubelet` and `controlPlane`";
const KUBELET: &str = "use `kubelet` and `kubeletFlags` instead";
const ELSEWHERE: &str = "choose another path";

/// Each with everything under it.
const OWNED: &[(&str, &str)] = &[
    ("/etc/cni/net.d/10-kubeplumb.conflist", "set `network.plugin: none` to bring your own, under another name"),
    ("/etc/containerd/config.toml", "use `containerd.config` instead"),
    ("/etc/default/node-prep", ELSEWHERE),
    ("/etc/kubernetes/admin.conf", KUBEADM),
    ("/etc/kubernetes/bootstrap-kubelet.conf", KUBEADM),
    ("/etc/kubernetes/controller-manager.conf", KUBEADM),
    ("/etc/kubernetes/kubelet.conf", KUBEADM),
    ("/etc/kubernetes/kubelet.conf.d", KUBELET),
    ("/etc/kubernetes/kubeplumb", ELSEWHERE),
    ("/etc/kubernetes/manifests", KUBEADM),
    ("/etc/kubernetes/pki", ELSEWHERE),
    ("/etc/kubernetes/scheduler.conf", KUBEADM),
    ("/etc/kubernetes/super-admin.conf", KUBEADM),
    ("/etc/modules-load.d/kubeplumb.conf", ELSEWHERE),
    ("/etc/modules-load.d/kubeplumb-spec.conf", "use `kernelModules` instead"),
    ("/etc/sysctl.d/89-kubeplumb-host.conf", "use `sysctls` instead"),
    ("/etc/sysctl.d/90-kubeplumb.conf", "use `sysctls` instead"),
    ("/opt/kubeplumb", ELSEWHERE),
    ("/usr/bin/kubeadm", ELSEWHERE),
    ("/usr/bin/kubelet", ELSEWHERE),
    ("/usr/local/bin/kubeadm", ELSEWHERE),
    ("/usr/local/bin/kubeplumb", ELSEWHERE),
    ("/usr/local/libexec/kubeplumb", ELSEWHERE),
    ("/usr/local/sbin/node-prep", ELSEWHERE),
    ("/usr/local/sbin/node-refresh", ELSEWHERE),
    ("/var/lib/containerd", ELSEWHERE),
    ("/var/lib/etcd", ELSEWHERE),
    ("/var/lib/kubelet/config.yaml", KUBELET),
    ("/var/lib/kubelet/cpu_manager_state", ELSEWHERE),
    ("/var/lib/kubelet/instance-config.yaml", KUBELET),
    ("/var/lib/kubelet/kubeadm-flags.env", KUBELET),
    ("/var/lib/kubelet/memory_manager_state", ELSEWHERE),
    ("/var/lib/kubelet/pki", ELSEWHERE),
    ("/var/lib/kubelet/pods", ELSEWHERE),
    ("/var/lib/kubeplumb", ELSEWHERE),
];
/// Folders that kubeplumb writes into, and that a spec may add to.
const SHARED: [&str; 5] = [
    "/etc/containerd/certs.d",
    "/etc/systemd/system/containerd.service.d",
    "/etc/systemd/system/kubelet.service.d",
    "/etc/systemd/system/multi-user.target.wants",
    "/usr/lib/systemd/system/kubelet.service.d",
];
const VOLATILE: [&str; 6] = ["/proc", "/sys", "/dev", "/run", "/var/run", "/var/lock"];

pub fn refusal(written: &str) -> Option<Problem> {
    let in_usr = ["/bin", "/sbin", "/lib"].iter().any(|link| Path::new(written).starts_with(link));
    let text = if in_usr { format!("/usr{written}") } else { written.to_owned() };
    let path = Path::new(&text);
    if let Some(folder) = VOLATILE.iter().find(|folder| path.starts_with(folder)) {
        let cause = format!("is under {folder}, which holds no lasting files");
        return Some(Problem::new(
            "invalid-path",
            cause,
            "choose a path on disk; kernel parameters go under `sysctls`",
        ));
    }
    let listed = OWNED.iter().find(|(owned, _)| path.starts_with(owned)).map(|(_, help)| *help);
    if let Some(help) = listed.or_else(|| by_pattern(&text)) {
        return Some(Problem::new("owned-path", "is a path that kubeadm or kubeplumb owns", help));
    }
    let mut needed = OWNED.iter().map(|(owned, _)| *owned).chain(SHARED);
    (written.ends_with('/') || needed.any(|needed| Path::new(needed).starts_with(path)))
        .then(|| Problem::new("invalid-path", "is a folder", "name a file inside it"))
}

fn by_pattern(path: &str) -> Option<&'static str> {
    let (_, unit) = path.split_once("/systemd/system/")?;
    match unit.split('/').collect::<Vec<_>>()[..] {
        ["kubelet.service", ..] | ["kubelet.service.d", "10-kubeadm.conf", ..] => Some(KUBELET),
        _ => unit.contains("kubeplumb").then_some("choose a name without `kubeplumb` in it"),
    }
}
