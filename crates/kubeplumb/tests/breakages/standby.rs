use serde_json::json;

use crate::support::{Cluster, eventually};
use crate::ways::scheduler_named;

pub fn a_scheduler_on_standby_is_made_to_lead_for_its_trial() {
    let mut cluster = Cluster::running(json!({
        "apiVersion": "kubeplumb/v1", "kind": "Cluster", "name": "three", "kubernetes": "1.34",
        "provider": {"local": {}},
        "controlPlane": {"count": 3},
        "rollout": {"timeout": "10m"},
    }));
    let ran = cluster.change(scheduler_named("other")).apply(&[]);
    let said = ran.exits(1).says("the scheduler did not place it; the node was rolled back").all();
    assert_eq!(said.matches(": applying").count(), 1, "{said}");
    cluster.revert().apply(&[]).exits(0);

    cluster.change(scheduler_named("default-scheduler"));
    cluster.change(json!({"controlPlane": {"controllerManager": {"flags": {"terminated-pod-gc-threshold": 100}}}}));
    cluster.apply(&[]).exits(0);
    let policies = "validatingadmissionpolicies,validatingadmissionpolicybindings";
    eventually("no policy is left", || cluster.kubectl(&["get", policies, "-o", "name"]).is_empty());
}
