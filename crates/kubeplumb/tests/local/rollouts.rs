//! The controller's pacing, and going back.

use serde_json::{Value, json};

use crate::support::{Cluster, eventually};
use crate::{CONTROL_PLANE, FIRST, SECOND, compute};

pub fn a_drain_respects_budgets_and_outlives_the_terminal(cluster: &mut Cluster) {
    cluster.start_pod("guarded", FIRST);
    cluster.protect("guarded", 1);
    cluster.change(compute(json!({"kubelet": {"cpuManagerPolicy": "static", "kubeReserved": {"cpu": "500m"}}})));
    assert_eq!(cluster.run(&["plan", "-o", "json"]).exits(0).json()["changes"][0]["drain"], true);

    let terminal = cluster.apply_in_background(&[]);
    eventually("the budget holds the drain up", || cluster.apply_log().contains("disruption budget"));
    drop(terminal);
    cluster.sh(CONTROL_PLANE, "systemctl kill --signal=KILL kubeplumb-controller");
    assert_eq!(cluster.node_status(FIRST)["state"], "draining");
    assert_eq!(cluster.get(&["node", FIRST])["spec"]["unschedulable"], true);
    assert_eq!(cluster.configz(FIRST)["cpuManagerPolicy"], "none");
    assert_eq!(cluster.get(&["pod", "guarded"])["metadata"]["deletionTimestamp"], Value::Null);

    cluster.kubectl(&["delete", "pdb", "guarded"]);
    eventually("the rollout finishes", || cluster.status()["rollout"]["state"] == "finished");
    assert_eq!(cluster.get(&["pods", "-l", "app=guarded"])["items"], json!([]));
    for node in [FIRST, SECOND] {
        assert_eq!(cluster.configz(node)["cpuManagerPolicy"], "static");
        assert!(cluster.sh(node, "cat /var/lib/kubelet/cpu_manager_state").contains("static"));
        eventually("it is uncordoned", || cluster.get(&["node", node])["spec"]["unschedulable"].is_null());
    }
}

pub fn history_lists_releases_and_rollback_publishes_one_again(cluster: &mut Cluster) {
    let first = cluster.release();
    for text in ["second", "third"] {
        cluster.change(compute(json!({"files": {"/etc/motd": {"content": text}}}))).apply(&[]).exits(0);
    }
    cluster.run(&["rollback", "--yes"]).exits(0);
    assert_eq!(cluster.sh(SECOND, "cat /etc/motd"), "second");
    cluster.run(&["rollback", "--yes", "--to", &first.to_string()]).exits(0);
    assert_eq!(cluster.sh(SECOND, "cat /etc/motd"), "compute node");
    cluster.run(&["rollback", "--yes", "--to", "999"]).exits(2).says("not in the history");

    let history = cluster.run(&["history", "-o", "json"]).exits(0).json()["releases"].take();
    assert_eq!(
        (&history[0]["release"], &history[0]["summary"]),
        (&json!(first + 4), &json!(format!("rollback to {first}")))
    );
    assert_eq!(history[2]["summary"], "files./etc/motd");
    assert!(history[2]["author"].as_str().unwrap().contains('@'));
    cluster.run(&["verify"]).exits(1).says("files./etc/motd");
}
