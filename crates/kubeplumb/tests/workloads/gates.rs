use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{Cluster, eventually};
use crate::web::{FIRST, SECOND, compute, motd};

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
