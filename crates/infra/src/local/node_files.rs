//! What a node adds to Debian. It is written afresh for each boot, below the node's own changes.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::layout::{HUB, containerd_config, ipv6_beside};
use super::state::{Cluster, Member};
use crate::run;

pub const PROGRAM_FOLDER: &str = "/opt/kubeplumb/bin";
pub const REFRESH: &str = "/usr/local/sbin/node-refresh";
const UNITS: &str = "/etc/systemd/system";

/// These would change the host's kernel, run at random, or wait for a console that nobody has.
const MASKED: [&str; 11] = [
    "systemd-binfmt.service",
    "proc-sys-fs-binfmt_misc.automount",
    "systemd-pstore.service",
    "systemd-modules-load.service",
    "apt-daily.timer",
    "apt-daily-upgrade.timer",
    "dpkg-db-backup.timer",
    "fstrim.timer",
    "e2scrub_all.timer",
    "e2scrub_reap.service",
    "console-getty.service",
];

/// The argument of [`REFRESH`].
pub fn reach(egress: bool) -> &'static str {
    if egress { "egress" } else { "isolated" }
}

pub fn write(layer: &Path, machine_folder: &Path, cluster: &Cluster, member: &Member) -> Result<()> {
    let place = |path: &str| {
        let path = layer.join(path.trim_start_matches('/'));
        fs_err::create_dir_all(path.parent().unwrap_or(layer)).map(|()| path)
    };
    let file = |path: &str, content: &str| fs_err::write(place(path)?, content);
    let link = |path: &str, target: &str| fs_err::os::unix::fs::symlink(target, place(path)?);
    let Member { name, slot, .. } = member;
    let (address, settings) = (member.address(), &cluster.settings);

    file("/etc/hostname", &format!("{name}\n"))?;
    file("/etc/hosts", &format!("127.0.0.1 localhost\n::1 localhost\n{address} {name}\n"))?;
    let seed = run::short_digest(machine_folder.as_os_str().as_encoded_bytes());
    file("/etc/machine-id", &format!("{seed}{slot:022x}\n"))?;
    link("/etc/resolv.conf", "../run/resolv.conf")?;
    file("/etc/containerd/config.toml", &toml::to_string(&containerd_config(&member.version))?)?;
    fs_err::create_dir_all(layer.join("etc/kubernetes/manifests"))?;

    let mut variables = vec![
        ("ADDRESS", address.to_string()),
        ("LINK_ADDRESS", format!("02:00:00:00:01:{slot:02x}")),
        ("HUB", HUB.to_string()),
        ("POD_CIDR", settings.pod_cidr.to_string()),
        ("SERVICE_CIDR", settings.service_cidr.to_string()),
        ("PROGRAM_FOLDER", PROGRAM_FOLDER.to_owned()),
        ("REACH", reach(settings.egress).to_owned()),
    ];
    if let Some((pods, services)) = settings.ipv6 {
        variables.extend([
            ("ADDRESS_6", ipv6_beside(address).to_string()),
            ("HUB_6", ipv6_beside(HUB).to_string()),
            ("POD_CIDR_6", pods.to_string()),
            ("SERVICE_CIDR_6", services.to_string()),
        ]);
    }
    let lines = variables.iter().map(|(name, value)| format!("{name}={value}\n"));
    file("/etc/default/node-prep", &String::from_iter(lines))?;
    for (path, script) in
        [("/usr/local/sbin/node-prep", include_str!("node/node-prep")), (REFRESH, include_str!("node/node-refresh"))]
    {
        file(path, script)?;
        run::set_mode(&place(path)?, 0o755)?;
    }

    for (unit, text, target) in [
        ("node-prep.service", include_str!("node/node-prep.service"), "sysinit.target"),
        ("kubelet.service", include_str!("node/kubelet.service"), "multi-user.target"),
    ] {
        let path = format!("/usr/lib/systemd/system/{unit}");
        file(&path, text)?;
        link(&format!("{UNITS}/{target}.wants/{unit}"), &path)?;
    }
    file("/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf", include_str!("node/10-kubeadm.conf"))?;
    file("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=\n")?;
    // A shutdown would wait minutes for each container that ignores SIGTERM.
    file("/usr/lib/systemd/system/cri-containerd-.scope.d/stop.conf", "[Scope]\nTimeoutStopSec=3\n")?;
    for unit in MASKED {
        link(&format!("{UNITS}/{unit}"), "/dev/null")?;
    }

    if settings.built_in_network {
        // Routed links, because Services on a bridge need br_netfilter, which changes the host's firewall.
        let ranges = cluster.pod_ranges(member)?;
        let routes = ["0.0.0.0/0", "::/0"].map(|all| json!({"dst": all}));
        let ipam = json!({
            "type": "host-local",
            "dataDir": "/run/cni-addresses",
            "ranges": Vec::from_iter(ranges.iter().map(|range| json!([{"subnet": range}]))),
            "routes": routes[..ranges.len()],
        });
        let plugins =
            json!([{"type": "ptp", "ipam": ipam}, {"type": "portmap", "capabilities": {"portMappings": true}}]);
        let network = json!({"cniVersion": "0.4.0", "name": "kubeplumb", "plugins": plugins});
        file("/etc/cni/net.d/10-kubeplumb.conflist", &format!("{network:#}\n"))?;
    }
    Ok(())
}
