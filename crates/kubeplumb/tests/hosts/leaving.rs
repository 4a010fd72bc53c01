use serde_json::json;

use crate::rack::{ALL, Rack, SUCCESSORS};

pub fn a_dead_control_plane_node_is_replaced(rack: &mut Rack) {
    rack.with_nodes(&ALL);
    rack.list(&SUCCESSORS);
    rack.hosts.scrap("cp2");
    rack.cluster.apply(&[]).exits(2).says("--allow-delete");
    rack.apply_nodes(&SUCCESSORS).exits(0).says("cp2 has left the cluster, but was not reset");
    assert_eq!(rack.hosts.etcd_members("cp4"), ["cp1", "cp3", "cp4"]);
    assert_eq!(rack.cluster.nodes(), ["bare", "cp1", "cp3", "cp4"]);
}

pub fn hosts_that_leave_are_as_they_were(rack: &mut Rack) {
    rack.with_nodes(&SUCCESSORS);
    rack.hosts.sh("bare", "echo mine >/etc/kubernetes/notes");
    assert_eq!(rack.with_nodes(&["cp1"]).nodes(), ["cp1"]);
    assert_eq!(rack.hosts.etcd_members("cp1"), ["cp1"]);
    for name in ["cp3", "cp4"] {
        assert_eq!(rack.traces_on(name), [""; 0], "on {name}");
    }
    // The packages that it was given stay.
    let traces = rack.traces_on("bare");
    let mut of_kubernetes = traces.iter().filter(|line| line.contains("kube") || line.contains("/opt/cni"));
    assert!(
        of_kubernetes.next().unwrap().ends_with("/etc/kubernetes/notes") && of_kubernetes.count() == 0,
        "{traces:?}"
    );
    for name in ["cp3", "bare"] {
        rack.hosts.try_sh(name, "pgrep 'kube|etcd|containerd-shim'").exits(1);
    }
}

pub fn a_node_stays_at_a_new_address_and_joins_again_in_a_new_group(rack: &mut Rack) {
    let uid = |rack: &Rack| rack.cluster.get(&["node", "bare"])["metadata"]["uid"].clone();
    rack.with_nodes(&["cp1", "bare"]);
    let first = uid(rack);
    // As many hosts as before are not the same hosts.
    rack.change_compute(json!({"hosts": ["jump"]})).run(&["verify"]).exits(1).says("the node does not exist");

    let address = format!("root@{}:22", rack.hosts.address("bare"));
    rack.change_compute(json!({"hosts": [address]})).apply(&[]).exits(0);
    assert_eq!(uid(rack), first);

    let moved =
        json!({"hosts": [address], "kubelet": {"maxPods": 33}, "containerd": crate::support::hosts::containerd()});
    rack.cluster.change(json!({"nodeGroups": {"compute": {"hosts": []}, "other": moved}}));
    rack.cluster.apply(&[]).exits(2).says("--allow-delete");
    rack.cluster.apply(&["--allow-delete"]).exits(0);
    assert_eq!(rack.cluster.configz("bare")["maxPods"], 33);
    assert_ne!(uid(rack), first);
    rack.apply_nodes(&["cp1"]).exits(0);
}

pub fn destroy_removes_only_what_kubeplumb_made(rack: &mut Rack) {
    rack.with_nodes(&["cp1"]);
    let files = json!({"/etc/issue": {"content": "replaced\n"}, "/etc/kubernetes/cloud.conf": {"content": "new\n"}});
    rack.cluster.change(json!({"controlPlane": {"files": files}})).apply(&[]).exits(0);

    rack.hosts.sh("cp1", "systemctl stop ssh.service");
    rack.cluster.run(&["destroy", "--yes"]).exits(1).says("cp1: it is unreachable");
    rack.hosts.sh("cp1", "systemctl start ssh.service");
    rack.cluster.run(&["destroy", "--yes"]).exits(0);
    assert_eq!(rack.traces_on("cp1"), [""; 0]);
    rack.hosts.try_sh("cp1", "pgrep 'kube|etcd|containerd-shim'").exits(1);
    assert!(!rack.cluster.path("home/clusters/rack").exists());
}
