//! Dual stack, NetworkPolicy and kubelets' certificates, on local clusters.

use std::path::{Path, PathBuf};

use kubeplumb_protocol::network_policy::UPSTREAM;
use serde_json::json;

use crate::support::network::{deny_all_but_for_a_while, pack_enforcer, reached, serve_from_another_node};
use crate::support::{Cluster, eventually};

const NODES: [&str; 2] = ["control-plane-1", "compute-1"];

fn two_nodes(is_dual_stack: bool) -> Cluster {
    let ranges =
        json!({"podCIDR": ["10.244.0.0/16", "fd00:244::/56"], "serviceCIDR": ["10.96.0.0/16", "fd00:96::/112"]});
    Cluster::new(json!({
        "apiVersion": "kubeplumb/v1", "kind": "Cluster", "name": "dual", "kubernetes": "1.34",
        "network": if is_dual_stack { ranges } else { json!({"plugin": "builtin"}) }, "nodeGroups": {"compute": {}},
    }))
}

pub fn a_new_dual_stack_cluster_has_both_families_and_verifies_kubelets() {
    let mut cluster = two_nodes(true);
    cluster.change(json!({"network": {"policy": true}})).apply(&[]).exits(2).says("set `policy: false`");
    cluster.revert().apply(&[]).exits(0).says("NetworkPolicy is not enforced").never_says("sign their own");

    let targets = serve_from_another_node(&cluster, NODES);
    assert!(targets[1].starts_with("[fd00:244:0:1:") && targets[3].starts_with("[fd00:96::"), "{targets:?}");
    assert_eq!(cluster.get(&["node", NODES[1]])["spec"]["podCIDRs"], json!(["10.244.1.0/24", "fd00:244:0:1::/64"]));
    let names =
        cluster.kubectl(&["exec", "client", "--", "nslookup", "-type=aaaa", "server.default.svc.cluster.local"]);
    assert!(names.contains(targets[3].trim_matches(['[', ']'])), "{names}");

    let flag = "--kubelet-certificate-authority=/etc/kubernetes/pki/ca.crt";
    assert!(cluster.has_argument(NODES[0], "kube-apiserver", flag));
    for node in NODES {
        let addresses = cluster.get(&["node", node])["status"]["addresses"].take();
        let (ipv4, ipv6) = (addresses[0]["address"].as_str().unwrap(), addresses[1]["address"].as_str().unwrap());
        let ask = format!(
            "curl -sS --fail-early --cacert /etc/kubernetes/pki/ca.crt https://{ipv4}:10250 https://[{ipv6}]:10250"
        );
        cluster.sh(NODES[0], &ask);
    }
    let single = json!({"network": {"podCIDR": "10.244.0.0/16", "serviceCIDR": "10.96.0.0/16"}});
    cluster.change(single).apply(&[]).exits(2).says("cannot change");
    cluster.revert();
    cluster.change(json!({"defaults": {"kubelet": {"serverTLSBootstrap": false}}})).apply(&[]).exits(0);
    assert!(!cluster.has_argument(NODES[0], "kube-apiserver", flag));
    cluster.revert().apply(&[]).exits(0).says("kubelets sign their own certificates");
    assert!(!cluster.has_argument(NODES[0], "kube-apiserver", flag));
    assert_eq!(reached(&cluster, &targets), 4);
}

/// The kube-router that scripts/test builds is too old for IPv6, so dual stack is tried only with a newer one.
pub fn a_new_cluster_enforces_policies_until_it_is_told_not_to() {
    let newer = std::env::var_os("KUBEPLUMB_TEST_KUBE_ROUTER").map(PathBuf::from);
    let mut cluster = two_nodes(newer.is_some());
    let program = newer.unwrap_or(Path::new(env!("CARGO_BIN_EXE_kubeplumb")).with_file_name("kube-router"));
    pack_enforcer(UPSTREAM, &program, &cluster.path("enforcer.tar"));
    cluster.change_for_good(json!({"images": {"archives": "enforcer.tar"}}));
    cluster.apply(&[]).exits(0).never_says("is not enforced");

    let targets = &serve_from_another_node(&cluster, NODES);
    deny_all_but_for_a_while(&cluster, targets);
    cluster.run(&["verify", "--all"]).exits(0).says("a new pod was denied a connection");
    cluster.apply(&[]).exits(0).says("No changes");

    the_enforcer_starts_only_once_services_work(&cluster);

    // The enforcer runs on, and has nothing to deny the trial pod.
    cluster.kubectl(&["-n", "kubeplumb", "delete", "networkpolicy", "trial"]);
    cluster.run(&["verify"]).exits(1).says("a new pod made a connection that a policy forbids");
    cluster.apply(&["--overwrite-drift"]).exits(0);

    cluster.change(json!({"network": {"policy": false}})).apply(&[]).exits(0);
    eventually("no rule is left", || {
        NODES.iter().all(|node| !cluster.sh(node, "iptables-save; ip6tables-save").contains("KUBE-ROUTER"))
    });
    assert_eq!(reached(&cluster, targets), targets.len());
    cluster.revert().apply(&[]).exits(0).says("No changes").says("NetworkPolicy is not enforced");
    cluster.change(json!({"network": {"policy": true}})).apply(&[]).exits(0);
    assert_eq!(reached(&cluster, targets), 0);
    cluster.revert().apply(&[]).exits(0).says("No changes");
}

/// Beside a kube-proxy that is starting, it would now and then leave the node without Services.
fn the_enforcer_starts_only_once_services_work(cluster: &Cluster) {
    let node = NODES[1];
    let has = |pattern: &str| !cluster.sh(node, &format!("pgrep {pattern} || true")).is_empty();
    cluster.sh(
        node,
        "nft 'table ip early { chain out { type filter hook output priority raw; ip daddr 10.96.0.1 drop; }; }'",
    );
    let on_node = format!("--field-selector=spec.nodeName={node}");
    cluster.kubectl(&["-n", "kube-system", "delete", "pod", "-l", "k8s-app=kubeplumb-network-policy", &on_node]);
    eventually("its container waits", || has("-f 'dev/tc[p]/10.96.0.1/443'") || has("-x kube-router"));
    assert!(!has("-x kube-router"));
    cluster.sh(node, "nft delete table ip early");
    eventually("it runs", || has("-x kube-router"));
    cluster.apply(&[]).exits(0);
}
