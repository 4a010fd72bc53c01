//! `machine.dataFolders`, on hosts that other tests bring up.

use serde_json::{Value, json};

use crate::support::Cluster;
use crate::support::hosts::Hosts;

/// A test host's root is an overlay, which containerd cannot use, and this is on its disk.
const DATA: &str = "/var/log/data";

/// Returns what the spec needs.
pub fn prepare(hosts: &Hosts, control_plane: &[&str]) -> Value {
    for host in control_plane {
        hosts.sh(host, "umount /var/lib/containerd /var/lib/kubelet /var/lib/etcd");
    }
    let folders = Value::from_iter(["containerd", "kubelet", "etcd"].map(|it| (it, format!("{DATA}/{it}"))));
    json!({"controlPlane": {"machine": {"dataFolders": folders}}})
}

pub fn hold_the_data_and_cannot_move(cluster: &mut Cluster, hosts: &Hosts, host: &str) {
    let files = "etcd/member/snap/db kubelet/pods/*/etc-hosts containerd/io.containerd.content.v1.content/blobs/*/*";
    hosts.sh(host, &format!("cd {DATA}; ls {files}"));
    assert!(hosts.sh(host, "systemctl show -p Requires kubelet").contains("var-lib-etcd.mount"));
    let moved = json!({"controlPlane": {"machine": {"dataFolders": {"etcd": "/srv/etcd"}}}});
    cluster.change(moved).apply(&[]).exits(2).says("is set up only as a machine joins");
    cluster.revert();
}

pub fn are_given_back(hosts: &Hosts, host: &str) {
    assert_eq!(hosts.sh(host, &format!("ls -A {DATA}/etcd; ! findmnt -rno TARGET | grep ^/var/lib/")), "");
    hosts.sh(host, "systemctl is-active containerd");
}
