//! Empties a node through the eviction API, which honours PodDisruptionBudgets.

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{EvictParams, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use crate::NodeInfo;
use crate::names::{CORDONED, LEAVING};

/// Takes over a cordon of the controller's, so that no rollout lifts it, and leaves an operator's alone.
pub async fn set_leaving(client: &Client, node: &NodeInfo, leaving: bool) -> Result<()> {
    if node.unschedulable && !node.cordoned_by_controller && !node.cordoned_to_leave {
        return Ok(());
    }
    let annotations = json!({CORDONED: null, LEAVING: leaving.then_some("true")});
    let patch = json!({"metadata": {"annotations": annotations}, "spec": {"unschedulable": leaving}});
    match Api::<Node>::all(client.clone()).patch(&node.name, &PatchParams::default(), &Patch::Merge(patch)).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => Ok(other.map(drop)?),
    }
}

/// Asks each pod to leave, once. Returns what is still in the way, or `None` when the node is empty.
pub async fn evict(client: &Client, node: &NodeInfo) -> Result<Option<String>> {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={}", node.name));
    let mut obstacle = None;
    for pod in Api::<Pod>::all(client.clone()).list(&on_node).await?.iter().filter(|pod| must_leave(pod)) {
        let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
        if pod.metadata.deletion_timestamp.is_none() {
            match Api::<Pod>::namespaced(client.clone(), &namespace).evict(&name, &EvictParams::default()).await {
                Err(kube::Error::Api(status)) if !status.is_not_found() => {
                    let causes = status.details.iter().flat_map(|details| &details.causes);
                    let causes: String = causes.map(|cause| format!(" {}", cause.message)).collect();
                    obstacle = Some(format!("pod {namespace}/{name} cannot be evicted: {}{causes}", status.message));
                    continue;
                }
                Err(kube::Error::Api(_)) => continue,
                other => drop(other?),
            }
        }
        // Only a kubelet can say that a pod has stopped.
        if node.ready {
            obstacle.get_or_insert_with(|| format!("pod {namespace}/{name} is still stopping"));
        }
    }
    Ok(obstacle)
}

fn must_leave(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    let belongs_to_node = pod.owner_references().iter().any(|owner| matches!(&*owner.kind, "DaemonSet" | "Node"));
    !belongs_to_node
        && !pod.labels().contains_key(crate::trial::LABEL)
        && !matches!(phase, Some("Succeeded" | "Failed"))
}
