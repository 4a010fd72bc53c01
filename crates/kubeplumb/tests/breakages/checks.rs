use serde_json::json;

use crate::support::{Cluster, pod_spec};
use crate::web::{SECOND, assert_halts, motd};

pub fn a_failed_check_rolls_the_node_back(cluster: &mut Cluster) {
    // Its pods are ready while their node's /etc/motd is a good one.
    let mut pod = pod_spec("reader");
    let probe =
        json!({"exec": {"command": ["grep", "compute", "/host/motd"]}, "periodSeconds": 1, "failureThreshold": 1});
    pod["containers"][0]["readinessProbe"] = probe;
    pod["containers"][0]["volumeMounts"] = json!([{"name": "etc", "mountPath": "/host"}]);
    pod["volumes"] = json!([{"name": "etc", "hostPath": {"path": "/etc"}}]);
    let labels = json!({"app": "reader"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});

    let checks = json!([{"workload": "default/DaemonSet/reader"}, {"http": "http://web.default/index.html"}]);
    let gated = json!({"rollout": {"checks": checks, "timeout": "135s"}});
    cluster.change(gated.clone());
    assert!(assert_halts(cluster, motd("compute 2"), None).contains("default/daemonset/reader, which does not exist"));
    cluster
        .create(&json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "reader"}, "spec": spec}));
    cluster.kubectl(&["rollout", "status", "daemonset/reader"]);
    cluster.change(gated.clone());
    cluster.change(motd("compute 2")).apply(&[]).exits(0).says(&format!("{SECOND}: waiting for `rollout.checks`"));

    let said = assert_halts(cluster, motd("broken"), None);
    assert!(said.contains("reader has 1 available, and had 2 before the turn; the node was rolled back"), "{said}");
    cluster.kubectl(&["delete", "daemonset", "reader"]);
    cluster.change(json!({"rollout": {"checks": [{"http": "http://web.default/nothing"}], "timeout": "135s"}}));
    assert!(assert_halts(cluster, motd("compute 3"), None).contains("nothing failed: it answered 404"));
}
