use serde_json::{Value, json};

use crate::support::{Cluster, eventually};
use crate::web::{CONTROL_PLANE, FIRST, SECOND, assert_halts, assert_pods_work, compute, cri};

const NO_FORWARDING: &str = "echo 0 >/proc/sys/net/ipv4/conf/eth0/forwarding";

fn workloads(cluster: &Cluster, status: i32, node: &str) -> Value {
    let rows = cluster.run(&["verify", "-o", "json"]).exits(status).json()["settings"].take();
    rows.as_array().unwrap().iter().find(|row| row["node"] == node && row["setting"] == "workloads").unwrap().clone()
}

fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} are not all in: {text}");
}

pub fn changes_that_leave_a_node_ready_and_its_pods_broken_halt_at_the_first(cluster: &mut Cluster) {
    let crun = json!({"runtime_type": "io.containerd.runc.v2", "options": {"BinaryName": "/usr/bin/crun"}});
    let runtime = cri(json!({"containerd": {"default_runtime_name": "crun", "runtimes": {"crun": crun}}}));
    let resolver = compute(json!({"kubelet": {"resolvConf": "/run/systemd/resolve/resolv.conf"}}));
    for (change, parts) in [
        (compute(json!({"sysctls": {"net.ipv4.conf.all.forwarding": 0}})), &["all.forwarding", "rolled back"][..]),
        (resolver, &["path-missing", "nothing was changed"]),
        (runtime, &["a new pod did not start: the kubelet says", "/usr/bin/crun", "rolled back"]),
    ] {
        assert_has(&assert_halts(cluster, change, None), parts);
    }
}

pub fn a_crash_does_not_turn_rollback_off(cluster: &mut Cluster) {
    let said =
        assert_halts(cluster, compute(json!({"sysctls": {"net.ipv4.conf.eth0.forwarding": 0}})), Some("sleep 1"));
    assert_has(&said, &["Services do not work: cannot resolve kube-dns", "rolled back"]);
}

pub fn it_runs_on_cordoned_tainted_and_full_nodes_and_evicts_nothing(cluster: &mut Cluster) {
    cluster.kubectl(&["label", "namespace", "kubeplumb", "pod-security.kubernetes.io/enforce=restricted"]);
    cluster.kubectl(&["cordon", CONTROL_PLANE, FIRST]);
    cluster.kubectl(&["taint", "node", FIRST, "mine=yes:NoExecute"]);
    for node in [CONTROL_PLANE, FIRST] {
        assert_has(
            workloads(cluster, 0, node)["evidence"].as_str().unwrap(),
            &["a new pod resolved", "on another node"],
        );
    }
    cluster.kubectl(&["uncordon", CONTROL_PLANE, FIRST]);
    cluster.kubectl(&["taint", "node", FIRST, "mine-"]);

    // Each worker has kube-proxy and one pod, and then gets its third and last.
    cluster.start_pod("a", FIRST);
    let said = assert_halts(cluster, compute(json!({"kubelet": {"maxPods": 2}})), None);
    assert_has(&said, &["takes only 2 pods"]);
    cluster.change(compute(json!({"kubelet": {"maxPods": 3}}))).apply(&[]).exits(0);
    cluster.start_pod("b", FIRST);
    cluster.start_pod("c", SECOND);
    let pods = || cluster.kubectl(&["get", "pods", "-o", "jsonpath={..containerID}{..phase}"]);
    let before = pods();
    assert_has(workloads(cluster, 0, FIRST)["evidence"].as_str().unwrap(), &["runs its `maxPods`", "on another node"]);
    assert_eq!(pods(), before);
    cluster.change(compute(json!({"sysctls": {"net.ipv4.conf.eth0.forwarding": 0}})));
    cluster.apply(&[]).exits(1).says("Services do not work").says("rolled back");
    cluster.kubectl(&["delete", "pods", "a", "b", "c", "--now"]);
}

pub fn a_node_that_was_broken_can_be_mended_and_does_not_vouch_for_its_group(cluster: &mut Cluster) {
    [FIRST, SECOND].iter().for_each(|node| _ = cluster.sh(node, NO_FORWARDING));
    assert_eq!(workloads(cluster, 1, FIRST)["observed"], "no Services");
    cluster.run(&["status"]).exits(1).says("cannot resolve kube-dns");
    cluster.change_for_good(compute(json!({"sysctls": {"net.ipv4.conf.eth0.forwarding": 1}}))).apply(&[]).exits(0);
    assert_pods_work(cluster, FIRST);

    // Whichever goes first, the second worker must get the trial that counts.
    cluster.sh(
        FIRST,
        "nft 'add table ip broken { chain c { type filter hook forward priority 0; udp dport 53 drop; }; }'",
    );
    let bad = compute(json!({"sysctls": {"net.ipv4.conf.eth0.forwarding": 0}}));
    cluster.change(bad).apply(&[]).exits(1).says(&format!("halted at {SECOND}")).says("rolled back");
    cluster.sh(FIRST, "nft delete table ip broken");
}

pub fn a_new_node_stays_tainted_until_its_pods_work(cluster: &mut Cluster) {
    let broken = json!({"count": 1, "sysctls": {"net.ipv4.conf.eth0.forwarding": 0}});
    cluster.change(json!({"nodeGroups": {"infra": broken}}));
    let apply = cluster.apply_in_background(&[]);
    eventually("its trial fails", || cluster.node_status("infra-1")["trialFailure"].is_string());
    let is_tainted =
        |cluster: &Cluster| cluster.get(&["node", "infra-1"])["spec"].to_string().contains("kubeplumb.io/unproved");
    assert!(is_tainted(cluster));
    drop(apply);
    cluster.change(json!({"nodeGroups": {"infra": {"sysctls": {"net.ipv4.conf.eth0.forwarding": 1}}}}));
    cluster.apply(&[]).exits(0);
    assert!(!is_tainted(cluster));
    cluster.revert().apply(&["--allow-delete"]).exits(0);
}
