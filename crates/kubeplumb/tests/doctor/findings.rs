use crate::NODE;
use crate::support::{Cluster, eventually};

pub fn a_fresh_node_is_clean(cluster: &mut Cluster) {
    let report = cluster.try_sh(NODE, "kubeplumb doctor -o json").exits(0).json();
    assert_eq!(report["findings"], serde_json::json!([]));

    // A copy with no manifests has only the kubelet's program to tell the version, as a worker has.
    let copy = "mkdir /var/tmp/copy; cd /; cp -a --parents etc/kubernetes/kubelet.conf* usr/bin/kubelet \
                $(systemctl show -P FragmentPath kubelet) /var/tmp/copy
                kubeplumb doctor --root /var/tmp/copy -o json || true; rm -r /var/tmp/copy";
    assert_eq!(cluster.try_sh(NODE, copy).json()["kubernetes"], report["kubernetes"]);
    assert_eq!(report["kubernetes"], crate::support::example()["kubernetes"]);
}

pub fn a_user_is_told_what_could_not_be_read(cluster: &mut Cluster) {
    let as_nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups kubeplumb doctor -o json";
    let report = cluster.try_sh(NODE, as_nobody).exits(1).json();
    assert!(report["findings"].as_array().unwrap().iter().all(|finding| finding["help"] == "run as root"), "{report}");
}

pub fn an_edit_is_found_and_explained_until_the_restart(cluster: &mut Cluster) {
    cluster.sh(NODE, "touch -d '+1 minute' /var/lib/kubelet/config.yaml");
    cluster.try_sh(NODE, "kubeplumb doctor").exits(1).says("config.yaml was written after kubelet");
    cluster.sh(NODE, "touch -r /usr/bin/kubelet /var/lib/kubelet/config.yaml");

    cluster.sh(NODE, "echo KUBELET_EXTRA_ARGS=--max-pods=77 >/etc/default/kubelet");
    cluster.try_sh(NODE, "kubeplumb doctor").exits(1).says("flag-overrides-config").says("stale-process");
    cluster.try_sh(NODE, "kubeplumb explain kubelet.maxPods").exits(1).says("77 at /etc/default/kubelet:1");
    cluster.sh(NODE, "systemctl restart kubelet");
    eventually("the kubelet has the flag", || cluster.has_argument(NODE, "kubelet", "--max-pods=77"));
    cluster.try_sh(NODE, "kubeplumb doctor").exits(1).never_says("stale-process");
    cluster.try_sh(NODE, "kubeplumb explain kubelet.maxPods").exits(0).says("77 in process");

    cluster.sh(NODE, "echo KUBELET_EXTRA_ARGS= >/etc/default/kubelet; systemctl restart kubelet");
    eventually("the node is clean", || cluster.try_sh(NODE, "kubeplumb doctor").code == Some(0));
}
