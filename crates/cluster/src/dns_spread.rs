//! kubeadm starts every DNS pod on the first node, where one restart of the kubelet makes them all unready.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::api::EvictParams;
use kube::{Api, Client, ResourceExt};
use kubeplumb_protocol::Taint;

use crate::health::{self, DNS_LABEL, SYSTEM};
use crate::{NodeInfo, list_nodes};

/// Evicts one of the DNS pods if they share a node and another would take its successor. Returns whether it did.
pub async fn run(client: &Client) -> Result<bool> {
    let pods = health::pods(client, SYSTEM, DNS_LABEL).await?;
    let Some(shared) = shared_node(&pods) else { return Ok(false) };
    if !list_nodes(client).await?.iter().any(|node| node.name != shared && takes_dns(node)) {
        return Ok(false);
    }
    match Api::<Pod>::namespaced(client.clone(), SYSTEM).evict(&pods[0].name_any(), &EvictParams::default()).await {
        // A disruption budget has the last word.
        Err(kube::Error::Api(_)) => Ok(false),
        evicted => Ok(evicted.map(|_| true)?),
    }
}

/// The node that has all of several ready pods, which would rather be apart.
fn shared_node(pods: &[Pod]) -> Option<&str> {
    let [first, _, ..] = pods else { return None };
    let spec = first.spec.as_ref()?;
    spec.affinity.as_ref()?.pod_anti_affinity.as_ref()?;
    let is_ready_there = |pod: &Pod| {
        let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        conditions.any(|it| it.type_ == "Ready" && it.status == "True")
            && pod.metadata.deletion_timestamp.is_none()
            && pod.spec.as_ref().is_some_and(|it| it.node_name == spec.node_name)
    };
    spec.node_name.as_deref().filter(|_| pods.iter().all(is_ready_there))
}

fn takes_dns(node: &NodeInfo) -> bool {
    // kubeadm's CoreDNS tolerates the control plane's taint.
    let (mut taints, tolerated) = (node.taints.iter(), Taint::of_control_plane().key);
    node.ready && !node.unschedulable && taints.all(|it| it.key == tolerated || it.effect == "PreferNoSchedule")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(node: &str, ready: &str) -> Pod {
        let spec = json!({"nodeName": node, "containers": [], "affinity": {"podAntiAffinity": {}}});
        serde_json::from_value(json!({"spec": spec, "status": {"conditions": [{"type": "Ready", "status": ready}]}}))
            .unwrap()
    }

    #[test]
    fn no_pod_moves_unless_another_that_is_ready_stays_beside_it() {
        assert_eq!(shared_node(&[pod("a", "True"), pod("a", "True")]), Some("a"));
        assert_eq!(shared_node(&[pod("a", "True")]), None);
        assert_eq!(shared_node(&[pod("a", "True"), pod("a", "False")]), None);
        assert_eq!(shared_node(&[pod("a", "True"), pod("a", "True"), pod("b", "True")]), None);
    }
}
