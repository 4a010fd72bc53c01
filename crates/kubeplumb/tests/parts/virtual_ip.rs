//! `controlPlane.virtualIP`, with Debian's keepalived.

use std::process::Command;

use serde_json::json;

use crate::data_folders;
use crate::support::bare::BareHosts;
use crate::support::hosts::{Hosts, OPERATOR};
use crate::support::{Run, eventually, runtimes};

pub const ADDRESS: &str = "10.77.0.200";

pub fn holders<'a>(hosts: &Hosts, among: &[&'a str]) -> Vec<&'a str> {
    among.iter().copied().filter(|host| !hosts.sh(host, &format!("ip address show to {ADDRESS}")).is_empty()).collect()
}

/// Asks from outside the cluster, and checks the certificate.
pub fn answers(hosts: &Hosts) -> bool {
    std::fs::write(hosts.path("ca.crt"), hosts.sh("cp1", "cat /etc/kubernetes/pki/ca.crt")).unwrap();
    let mut curl = Command::new("curl");
    curl.args(["-sf", "--noproxy", "*", "-m", "2", &format!("https://{ADDRESS}:6443/readyz"), "--cacert"]);
    curl.arg(hosts.path("ca.crt")).ran().stdout == "ok"
}

pub fn it_comes_to_a_running_cluster_follows_health_and_goes_again() {
    const ALL: [&str; 2] = ["cp1", "cp2"];
    let mut site = BareHosts::new(&[("cp1", "2"), ("cp2", "2")]);
    let version = site.publish("1.34.3", None);
    let BareHosts { cluster, hosts, .. } = &mut site;
    let at = |address: &str| json!({"controlPlane": {"virtualIP": address}});
    cluster.change_for_good(version);
    cluster.change_for_good(json!({"controlPlane": {"endpoint": null}}));
    cluster.change(at("192.0.2.1")).apply(&[]).exits(2).says("is in none of its networks");
    cluster.revert().apply(&[]).exits(0);
    cluster.change(at(OPERATOR)).apply(&[]).exits(1).says("is in use by a machine that does not serve");

    cluster.change(at(ADDRESS)).apply(&[]).exits(0);
    cluster.run(&["kubeconfig"]).exits(0).says(&format!("https://{ADDRESS}:6443"));
    let [first] = holders(hosts, &ALL)[..] else { panic!("not one holder") };
    let other = ALL[usize::from(first == ALL[0])];
    assert!(answers(hosts));

    hosts.sh(first, "kill -STOP $(pgrep -x kube-apiserver)");
    eventually("the healthy host has it", || holders(hosts, &ALL) == [other] && answers(hosts));
    hosts.sh(first, "kill -CONT $(pgrep -x kube-apiserver)");

    hosts.sh(
        first,
        "nft 'add table ip deaf { chain in { type filter hook input priority 0; ip protocol 112 drop; }; }'",
    );
    eventually("both have it", || holders(hosts, &ALL) == ALL);
    cluster.run(&["verify"]).exits(1).says("cp1 and cp2 each hold it");
    hosts.sh(first, "nft delete table ip deaf");
    eventually("one gives way", || holders(hosts, &ALL).len() == 1 && answers(hosts));

    hosts.sh(other, "systemctl stop kubeplumb-virtual-ip");
    cluster.run(&["verify"]).exits(1).says("kubeplumb-virtual-ip.service is not running");
    // As a boot does.
    hosts.sh(other, "systemctl start multi-user.target; systemctl is-active kubeplumb-virtual-ip");
    cluster.revert().apply(&[]).exits(0);
    assert!(holders(hosts, &ALL).is_empty());
}

pub fn it_is_a_new_clusters_endpoint_through_a_restore_and_destroy_gives_all_back() {
    let mut site = BareHosts::new(&[("cp1", "1.7"), ("w1", "2")]);
    let version = site.publish("1.34.3", None);
    let BareHosts { cluster, hosts, .. } = &mut site;
    cluster.change_for_good(version);
    cluster.change_for_good(data_folders::prepare(hosts, &["cp1"]));
    cluster.change_for_good(json!({"controlPlane": {"endpoint": ADDRESS, "virtualIP": ADDRESS}})).apply(&[]).exits(0);
    assert!(answers(hosts) && hosts.sh("w1", "cat /etc/kubernetes/kubelet.conf").contains(ADDRESS));

    cluster.run(&["backup", "saved.age"]).exits(0);
    let folder = cluster.path("programs");
    let programs = cluster.spec()["binaries"]["folder"].as_str().unwrap();
    let ([_, containerd], runc) = runtimes::offer(hosts, programs.as_ref(), &folder);
    let own = json!({"containerd": {"version": containerd, "runcVersion": runc}});
    cluster.change(json!({"binaries": {"folder": folder}, "controlPlane": own}));
    cluster.run(&["restore", "saved.age", "--yes", "--allow-delete"]).exits(0);
    assert!(answers(hosts) && hosts.sh("cp1", "readlink /proc/$(pgrep -ox containerd)/exe").contains(&containerd));

    hosts.sh("cp1", "cd /var/lib/kubeplumb; mkdir -p backups; mount -t tmpfs none backups; touch backups/kept.age");
    cluster.run(&["destroy", "--yes"]).exits(0);
    assert_eq!(
        hosts.sh("cp1", "cd /var/lib/kubeplumb; ls -A; ls backups/kept.age; umount backups"),
        "backups\nbackups/kept.age"
    );
    assert!(holders(hosts, &["cp1"]).is_empty());
    data_folders::are_given_back(hosts, "cp1");
}
