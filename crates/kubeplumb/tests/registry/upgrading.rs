use serde_json::json;

use crate::support::bare::BareHosts;
use crate::support::eventually;
use crate::{CONTAINERDS, FIRST};

const PATCHED: &str = "1.34.3";

/// What a cluster that was once upgraded by hand has, and a stand-in for SELinux's tool.
const FIRST_HOST: &str = r#"mkdir -p /etc/kubernetes/tmp; head -c 150M /dev/zero | tr '\0' x >/etc/kubernetes/tmp/etcd-backup
    mount -o remount,size=100M /run
    printf '#!/bin/sh\necho "$@" >>/tmp/relabelled\n' >/usr/local/bin/restorecon; chmod +x /usr/local/bin/restorecon"#;

pub fn nothing_is_drained_until_every_node_has_its_images(site: &mut BareHosts) {
    site.hosts.sh("cp1", FIRST_HOST);
    // As on an adopted node. With two members, the endpoint's API server hangs while this node's etcd is away.
    site.hosts.sh("cp2", "sed -i 's|server: .*|server: https://10.77.0.1:6443|' /etc/kubernetes/kubelet.conf");
    site.cluster.run(&["backup", "older.age"]).exits(0);
    let (before, release, older) = (site.cluster.processes(), site.cluster.release(), site.publish(FIRST, None));
    let version = site.publish(PATCHED, None);
    site.cluster.change_for_good(version);
    let cluster = &site.cluster;
    site.without_registry("w1", || {
        let refused = cluster.apply(&[]).exits(1);
        refused.says("w1: cannot pull kubeplumb.invalid/kube-proxy:v1.34.3").never_says("cp1: cannot");
    });
    assert_eq!((cluster.processes(), cluster.release()), (before, release));

    cluster.apply(&[]).exits(0);
    assert!(CONTAINERDS.iter().all(|(name, _)| cluster.kubelet_version(name) == format!("v{PATCHED}")));
    assert!(site.hosts.sh("cp1", "cat /tmp/relabelled").contains("/usr/bin/kubelet"));
    site.hosts.sh("cp2", &format!("grep -q {}:6443 /etc/kubernetes/kubelet.conf", site.hosts.address("cp2")));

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
    let cluster = site.cluster.change(json!({"defaults": allowed}));
    cluster.run(&["plan"]).exits(0).says("w1: its containerd is 1.6");
    let cluster = site.cluster.change(json!({"images": {"etcdTag": null}}));
    cluster.run(&["plan"]).exits(2).says("etcd goes from 3.5.16 to 3.6").says("first apply a tag of 3.5.32");
    let cluster = site.cluster.revert();
    cluster.run(&["plan"]).exits(0).says("No changes").says("1.34 reached its end of life");
    site.cluster.change(json!({"images": {"etcdTag": "3.4.30-0"}})).run(&["plan"]).exits(2).says("downgrade");
    site.cluster.revert();
}

pub fn an_etcd_that_does_not_start_is_called_off_by_rollback(site: &mut BareHosts) {
    site.registry.derive("etcd:3.5.16-1", "etcd:3.5.17-0", &[("usr/local/bin/etcd", "/usr/bin/false".as_ref())]);
    let cluster = site.cluster.change(json!({"images": {"etcdTag": "3.5.17-0"}}));
    cluster.apply(&[]).exits(1).says("the node was rolled back");
    eventually("the old etcd is seen", || !cluster.get(&["-n", "kube-system", "pods"]).to_string().contains("3.5.17"));
    cluster.run(&["rollback", "--yes"]).exits(0);
    site.cluster.revert().run(&["plan"]).exits(0).says("No changes");
}
