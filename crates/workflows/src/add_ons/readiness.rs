//! Whether an object does its work yet, by its status.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use kubeplumb_cluster::NodeInfo;
use serde_json::Value;

/// How many pods each owner has on nodes that are down, by its UID.
#[derive(Default)]
pub struct Stranded(BTreeMap<String, u64>);

impl Stranded {
    pub async fn read(client: &Client, nodes: &[NodeInfo]) -> Result<Self> {
        let mut owners = BTreeMap::new();
        for node in nodes.iter().filter(|node| node.is_down() && node.report.is_some()) {
            let on_node = ListParams::default().fields(&format!("spec.nodeName={}", node.name));
            let pods = Api::<Pod>::all(client.clone()).list_metadata(&on_node).await?;
            pods.iter()
                .flat_map(|pod| pod.owner_references())
                .for_each(|it| *owners.entry(it.uid.clone()).or_default() += 1);
        }
        Ok(Self(owners))
    }

    pub fn of(&self, owner: &Value) -> u64 {
        owner["metadata"]["uid"].as_str().and_then(|uid| self.0.get(uid).copied()).unwrap_or_default()
    }
}

/// How many pods it still lacks, or 1 for another kind that is not ready. A DaemonSet is not owed its stranded pods.
pub fn shortfall(object: &Value, stranded: &Stranded) -> u64 {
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
            return pods(desired.saturating_sub(stranded.of(object)), "updatedNumberScheduled", "numberAvailable");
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
        let mut object = json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"generation": 2, "uid": "own"}, "status": status});
        object["status"].as_object_mut().unwrap().entry("observedGeneration").or_insert(2.into());
        shortfall(&object, &Stranded([("own".into(), down), ("other".into(), 9)].into()))
    };
    assert_eq!(of("Deployment", json!({"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}), 0), 0);
    assert_eq!(of("Deployment", json!({"replicas": 2, "updatedReplicas": 1, "availableReplicas": 1}), 0), 1);
    assert_eq!(of("Deployment", json!({"observedGeneration": 1, "updatedReplicas": 1, "availableReplicas": 1}), 0), 1);
    let on_two = json!({"desiredNumberScheduled": 3, "updatedNumberScheduled": 3, "numberAvailable": 2});
    assert_eq!([0, 1].map(|down| of("DaemonSet", on_two.clone(), down)), [1, 0]);
    assert_eq!(of("Issuer", json!({"conditions": [{"type": "Ready", "status": "False"}]}), 0), 1);
}
