use serde_json::json;

use crate::support::bare::BareHosts;
use crate::support::hosts::OPERATOR;
use crate::{CONTAINERDS, FIRST};

const PATCHED: &str = "1.34.3";

/// What a cluster that was once upgraded by hand has, and a stand-in for SELinux's tool.
const FIRST_HOST: &str = r#"sed -i 's|server: .*|server: https://10.77.0.1:6443|' /etc/kubernetes/kubelet.conf
    mkdir -p /etc/kubernetes/tmp; head -c 150M /dev/zero | tr '\0' x >/etc/kubernetes/tmp/etcd-backup
    mount -o remount,size=100M /run
    printf '#!/bin/sh\necho "$@" >>/tmp/relabelled\n' >/usr/local/bin/restorecon; chmod +x /usr/local/bin/restorecon"#;

pub fn nothing_is_drained_until_every_node_has_its_images(site: &mut BareHosts) {
    site.hosts.sh("cp1", FIRST_HOST);
    site.cluster.run(&["backup", "older.age"]).exits(0);
    let (before, release, older) = (site.cluster.processes(), site.cluster.release(), site.publish(FIRST, None));
    let version = site.publish(PATCHED, None);
    site.hosts.sh("w1", &format!("nft 'add table ip cut {{ chain out {{ type filter hook output priority 0; ip daddr {OPERATOR} tcp dport 5000 reject; }}; }}'"));
    let cluster = site.cluster.change_for_good(version);
    cluster.apply(&[]).exits(1).says("w1: cannot pull kubeplumb.invalid/kube-proxy:v1.34.3").never_says("cp1: cannot");
    assert_eq!((cluster.processes(), cluster.release()), (before, release));

    site.hosts.sh("w1", "nft delete table ip cut");
    cluster.apply(&[]).exits(0);
    assert!(CONTAINERDS.iter().all(|(name, _)| cluster.kubelet_version(name) == format!("v{PATCHED}")));
    assert!(site.hosts.sh("cp1", "cat /tmp/relabelled").contains("/usr/bin/kubelet"));

    let restore = site.cluster.change(older).run(&["restore", "older.age", "--yes", "--allow-delete"]);
    restore.exits(2).says("w1 runs Kubernetes 1.34.3, and no API server may be older");
    site.cluster.revert();
}

pub fn a_host_that_the_next_minor_cannot_run_on_is_found_by_plan(site: &mut BareHosts) {
    // It sees cgroup v1, whatever this machine has.
    site.hosts.sh("w1", "printf '#!/bin/sh\\necho tmpfs\\n' >/usr/local/bin/stat; chmod +x /usr/local/bin/stat");
    let allowed = json!({"kubelet": {"failCgroupV1": false}});
    let cluster = site.cluster.change(json!({"kubernetes": "1.35.0", "controlPlane": allowed}));
    cluster.run(&["plan"]).exits(2).says("needs cgroup v2, which w1 lacks");
    site.hosts.sh("w1", "rm /usr/local/bin/stat");
    let cluster = site.cluster.change(json!({"defaults": allowed, "images": {"etcdTag": null}}));
    cluster.run(&["plan"]).exits(0).says("w1: its containerd is 1.6").says("etcd goes from 3.5.16 to 3.6");
    let cluster = site.cluster.revert();
    assert_eq!(cluster.run(&["plan", "-o", "json"]).json()["changes"], json!([]));
    site.cluster.change(json!({"images": {"etcdTag": "3.4.30-0"}})).run(&["plan"]).exits(2).says("downgrade");
    site.cluster.revert();
}
