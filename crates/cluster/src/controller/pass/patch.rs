//! What a pass writes on a Node: its labels and taints, its order and its cordon.

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::{Patch, PatchParams};
use kubeplumb_protocol::endpoint;
use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::{Bundle, Release, ReleaseFormat};
use serde_json::{Value, json};

use super::Controller;
use crate::ApiServers;
use crate::View;
use crate::names::{BUNDLE_LABEL, CORDONED};
use crate::slim::SlimNode;
use crate::trial::Awaited;
use crate::{Annotation, NodeInfo, Order, Report, labels_and_taints};

/// `None` unless each node has a balancer of its own.
pub(super) fn api_servers(release: &Release, view: &View) -> Option<ApiServers> {
    release.fixed.get(endpoint::SETTING).filter(|it| *it == endpoint::BALANCER)?;
    let control_plane = view.nodes.values().filter(|node| node.is_control_plane());
    Some(ApiServers { addresses: control_plane.filter_map(|node| node.address.as_ref()?.parse().ok()).collect() })
}

impl Controller {
    pub(super) fn patch_for(
        &self,
        node: &NodeInfo,
        release: &Release,
        order: Order,
        awaited: Awaited,
        api_servers: Option<&ApiServers>,
    ) -> Option<Value> {
        // Nodes can lie, so labels come only from the group's signed bundle.
        let runs = |name: &String| node.report.as_ref().is_some_and(|report| report.bundle == *name);
        let marked = node.labels.get(BUNDLE_LABEL);
        let wanted = release.groups.get(&node.group).map(|bundle| bundle.name()).filter(runs).or(marked.cloned());
        let none = Bundle::default();
        let old = marked.and_then(|name| self.bundles.get(name)).unwrap_or(&none);
        let is_fit = labels_and_taints::is_fit(node, awaited);
        let mut patch =
            wanted.and_then(|name| labels_and_taints::patch(node, old, (&name, self.bundles.get(&name)?), is_fit));

        if node.order.is_none_or(|given| given != Order { nodes: given.nodes, ..order }) {
            patch.get_or_insert_default()["metadata"]["annotations"][Order::key()] = order.encode().into();
        }
        if let Some(servers) = api_servers.filter(|servers| node.api_servers.as_ref() != Some(servers)) {
            patch.get_or_insert_default()["metadata"]["annotations"][ApiServers::key()] = servers.encode().into();
        }
        // kubeplumb 0.2.0 would publish over this release if it could read any control-plane node's report.
        if let Some(report) = node.report.as_ref().filter(|it| !it.enveloped && it.release < release.sequence)
            && (node.is_control_plane() && release.format == ReleaseFormat::Enveloped)
        {
            let metadata = &mut patch.get_or_insert_default()["metadata"];
            metadata["resourceVersion"] = json!(node.resource_version);
            metadata["annotations"][Report::key()] = Report { enveloped: true, ..report.clone() }.encode().into();
        }
        // A soak and the checks judge the node with its workloads back.
        let is_at_gates = node.report.as_ref().is_some_and(|report| report.awaits.is_some());
        let cordon = self.rollout.slots.get(&node.name).is_some_and(|slot| slot.cordon && !is_at_gates);
        if if cordon { !node.unschedulable } else { node.cordoned_by_controller } {
            let patch = patch.get_or_insert_default();
            patch["metadata"]["resourceVersion"] = json!(node.resource_version);
            patch["metadata"]["annotations"][CORDONED] = json!(cordon.then_some("true"));
            patch["spec"]["unschedulable"] = cordon.into();
        }
        patch
    }

    pub(super) async fn patch_node(&self, node: &str, patch: Value) -> Result<Option<Node>> {
        match Api::<SlimNode>::all(self.client.clone()).patch(node, &PatchParams::default(), &Patch::Merge(patch)).await
        {
            Err(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => Ok(None),
            other => Ok(Some(other?.0)),
        }
    }
}
