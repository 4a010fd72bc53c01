use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Cluster, eventually, pod_spec};
use crate::web::{FIRST, SECOND, assert_halts, compute};

fn motd(text: &str) -> Value {
    compute(json!({"files": {"/etc/motd": {"content": text}}}))
}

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

/// Returns the workers, the one that soaks first.
fn await_soak(cluster: &Cluster) -> [&'static str; 2] {
    let mut status = String::new();
    eventually("a node soaks", || {
        status = cluster.run(&["status"]).stdout;
        status.contains("it waits for its soak, until")
    });
    if status.contains(&format!("{FIRST}: it waits")) { [FIRST, SECOND] } else { [SECOND, FIRST] }
}

pub fn a_soak_and_a_pause_need_no_terminal(cluster: &mut Cluster) {
    let has_it = |cluster: &Cluster, node| cluster.sh(node, "cat /etc/motd") == "soaked";
    cluster.change(json!({"rollout": {"soak": "8s"}}));
    let (apply, began) = (cluster.change(motd("soaked")).apply_in_background(&[]), Instant::now());
    let [first, second] = await_soak(cluster);
    drop(apply);
    cluster.run(&["pause"]).exits(0).says("Still changing: 1 node");
    eventually("the soak ends", || cluster.node_status(first)["state"] == "current");
    assert!(began.elapsed() > Duration::from_secs(8));
    cluster.run(&["status"]).exits(0).says("rollout paused").says("`kubeplumb continue`");
    cluster.run(&["plan"]).exits(0).says("has paused rollouts");
    assert_eq!([has_it(cluster, first), has_it(cluster, second)], [true, false]);
    cluster.run(&["continue"]).exits(0);
    eventually("it goes on", || has_it(cluster, second) && cluster.status()["rollout"]["state"] == "finished");

    // A node that stops being well during its soak goes back.
    cluster.change(json!({"rollout": {"soak": "30s"}}));
    let apply = cluster.change(compute(json!({"kubelet": {"maxPods": 70}}))).apply_in_background(&[]);
    cluster.sh(await_soak(cluster)[0], "systemctl kill -s KILL kubelet");
    assert_eq!(apply.wait(), Some(1));
    assert!(cluster.apply_log().contains("kubelet exited"), "{}", cluster.apply_log());
    assert_eq!([FIRST, SECOND].map(|node| cluster.configz(node)["maxPods"].take()), [150, 150]);
}
