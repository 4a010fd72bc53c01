//! Hosts that have sshd, Kubernetes' programs and an archive of images, and no image in containerd yet.

use std::fs::File;
use std::process::Command;

use kubeplumb_infra::in_parallel;
use serde_json::json;

use crate::measure::time;
use crate::support::hosts::Hosts;
use crate::support::{Cluster, Run};

pub const FIRST: &str = "cp1";

pub struct PlainHosts {
    pub hosts: Hosts,
    /// The control plane's comes first.
    pub names: Vec<String>,
    pub boot_seconds: f64,
}

impl PlainHosts {
    pub fn new(version: &str, count: usize) -> Self {
        let names = Vec::from_iter([FIRST.into()].into_iter().chain((1..count).map(|n| format!("w{n}"))));
        let mut plain = Self { hosts: Hosts::with_kubernetes(version, &[]), names, boot_seconds: 0.0 };
        plain.boot_seconds = plain.on_each(0, |name| plain.hosts.boot(name));
        plain.on_each(0, |name| {
            plain.hosts.equip(name);
            let wanted = if name == FIRST { "." } else { "pause|proxy|coredns|busybox" };
            let script = format!(
                "ctr -n k8s.io images export /var/tmp/images.tar $(ctr -n k8s.io images list -q | grep -v ^sha256 | grep -E '{wanted}')
                 systemctl stop containerd; find /var/lib/containerd -mindepth 1 -delete; systemctl start containerd; sync -f /var/tmp"
            );
            plain.hosts.sh(name, &script);
        });
        plain
    }

    /// Does the work on all at once, but for the first `skipped`. Returns its time.
    pub fn on_each(&self, skipped: usize, work: impl Fn(&str) + Sync) -> f64 {
        time(|| in_parallel(self.names[skipped..].iter().collect(), |name| work(name)))
    }

    pub fn ssh_command(&self, name: &str) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.args(["-F", "ssh_config", "-o", "ControlMaster=auto", "-o", "ControlPath=%n", "-o", "ControlPersist=600"]);
        ssh.args(["-l", "root", name]).current_dir(self.hosts.path(""));
        ssh
    }

    pub fn ssh(&self, name: &str, script: &str) {
        self.ssh_command(name).args(["bash", "-es"]).feed(script.as_bytes()).exits(0);
    }

    /// Gives them another version's images, and returns the folder of its programs.
    pub fn offer(&self, version: &str) -> std::path::PathBuf {
        self.hosts.offer(version, &Vec::from_iter(self.names.iter().map(String::as_str)))
    }

    /// kubeplumb's cluster on them, not yet applied. Every host gets the control plane's archive.
    pub fn cluster(&self) -> Cluster {
        let mut cluster = Cluster::new(self.hosts.spec());
        let archive = File::create(cluster.path("images.tar")).unwrap();
        assert!(self.hosts.command(FIRST, &["cat", "/var/tmp/images.tar"]).stdout(archive).status().unwrap().success());
        cluster.change_for_good(json!({
            "images": {"archives": "images.tar"},
            "controlPlane": {"hosts": [FIRST]},
            "nodeGroups": {"compute": {"hosts": self.names[1..]}},
        }));
        cluster
    }
}
