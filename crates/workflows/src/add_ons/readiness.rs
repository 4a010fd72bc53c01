//! Whether an object does its work yet, by its status.

use serde_json::Value;

/// How many pods it still lacks, or 1 for another kind that is not ready. A DaemonSet is not owed those on the nodes
/// that are `down`, as long as one runs.
pub fn shortfall(object: &Value, down: u64) -> u64 {
    let (spec, status) = (&object["spec"], &object["status"]);
    let count = |key: &str| status[key].as_u64().unwrap_or_default();
    let condition = |kind: &str| {
        status["conditions"].as_array()?.iter().find(|it| it["type"] == kind).map(|it| it["status"] == "True")
    };
    let replicas = spec["replicas"].as_u64().unwrap_or(1);
    let strategy = &spec["updateStrategy"];
    let is_by_hand = strategy["type"] == "OnDelete" || strategy["rollingUpdate"]["partition"].as_u64() > Some(0);
    let pods = |wanted: u64, updated: &str, available: &str| {
        let updated = if is_by_hand { wanted } else { count(updated) };
        let is_unseen = status["observedGeneration"].as_u64() < object["metadata"]["generation"].as_u64();
        if is_unseen { wanted.max(1) } else { wanted.saturating_sub(updated.min(count(available))) }
    };
    let is_ready = match (object["apiVersion"].as_str(), object["kind"].as_str().unwrap_or_default()) {
        (Some("apps/v1"), "Deployment") => {
            let old = count("replicas").saturating_sub(count("updatedReplicas"));
            return pods(replicas, "updatedReplicas", "availableReplicas").max(old);
        }
        (Some("apps/v1"), "StatefulSet") => return pods(replicas, "updatedReplicas", "availableReplicas"),
        (Some("apps/v1"), "DaemonSet") => {
            let desired = count("desiredNumberScheduled");
            return pods(desired.saturating_sub(down).max(desired.min(1)), "updatedNumberScheduled", "numberAvailable");
        }
        (Some("batch/v1"), "Job") => condition("Complete") == Some(true),
        (Some("v1"), "Pod") => condition("Ready") == Some(true) || status["phase"] == "Succeeded",
        (_, "CustomResourceDefinition") => condition("Established") == Some(true),
        (_, "APIService") => condition("Available") == Some(true),
        _ => condition("Ready") != Some(false),
    };
    (!is_ready).into()
}

#[test]
fn old_pods_and_old_statuses_prove_nothing() {
    use serde_json::json;

    let of = |kind: &str, status: Value, down| {
        let mut object =
            json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"generation": 2}, "status": status});
        object["status"].as_object_mut().unwrap().entry("observedGeneration").or_insert(2.into());
        shortfall(&object, down)
    };
    assert_eq!(of("Deployment", json!({"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}), 0), 0);
    assert_eq!(of("Deployment", json!({"replicas": 2, "updatedReplicas": 1, "availableReplicas": 1}), 0), 1);
    assert_eq!(of("Deployment", json!({"observedGeneration": 1, "updatedReplicas": 1, "availableReplicas": 1}), 0), 1);
    let on_two = json!({"desiredNumberScheduled": 3, "updatedNumberScheduled": 3, "numberAvailable": 2});
    assert_eq!([0, 1].map(|down| of("DaemonSet", on_two.clone(), down)), [1, 0]);
    assert_eq!(of("Issuer", json!({"conditions": [{"type": "Ready", "status": "False"}]}), 0), 1);
}
