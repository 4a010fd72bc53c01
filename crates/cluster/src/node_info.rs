//! The little that kubeplumb keeps of a Node.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, Taint};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use kubeplumb_protocol::TrialOutcome;

use crate::ApiServers;
use crate::messages::trial::TrialRequest;
use crate::names::{BUNDLE_LABEL, CONTROL_PLANE, CORDONED, GROUP_LABEL, LEAVING, SUCCEEDED_AT};
use crate::slim::SlimNode;
use crate::{Annotation, BackupReport, Order, Report, State};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct NodeInfo {
    pub name: String,
    pub group: String,
    pub ready: bool,
    pub order: Option<Order>,
    pub api_servers: Option<ApiServers>,
    /// `None` until its agent has first run.
    pub report: Option<Report>,
    /// It has a report, in a later format.
    pub is_too_new: bool,
    pub trial_request: Option<TrialRequest>,
    /// Only a control-plane node's counts.
    pub backups: Option<BackupReport>,
    pub address: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub unschedulable: bool,
    pub cordoned_by_controller: bool,
    pub cordoned_to_leave: bool,
    pub succeeded_at: Option<u32>,
    pub resource_version: Option<String>,
}

impl NodeInfo {
    /// `None` for a Node that is in no group.
    pub fn of(node: &Node) -> Option<Self> {
        let mut addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
        let spec = node.spec.clone().unwrap_or_default();
        let report = Report::on(node);
        let group = node.labels().get(GROUP_LABEL)?.clone();
        Some(Self {
            name: node.name_any(),
            backups: (group == CONTROL_PLANE).then(|| BackupReport::on(node)).flatten(),
            group,
            ready: is_ready(node),
            order: Order::on(node),
            api_servers: ApiServers::on(node),
            is_too_new: report.is_none() && Report::is_too_new_on(node),
            report,
            trial_request: TrialRequest::on(node),
            address: addresses.find(|entry| entry.type_ == "InternalIP").map(|entry| entry.address.clone()),
            labels: node.labels().clone(),
            taints: spec.taints.unwrap_or_default(),
            unschedulable: spec.unschedulable.unwrap_or_default(),
            cordoned_by_controller: node.annotations().contains_key(CORDONED),
            cordoned_to_leave: node.annotations().contains_key(LEAVING),
            succeeded_at: node.annotations().get(SUCCEEDED_AT).and_then(|size| size.parse().ok()),
            resource_version: node.resource_version(),
        })
    }

    pub fn is_control_plane(&self) -> bool {
        self.group == CONTROL_PLANE
    }

    /// `None` until it has answered that release.
    pub fn state_for(&self, release: u64) -> Option<&State> {
        self.report.as_ref().filter(|report| report.release == release).map(|report| &report.state)
    }

    pub fn waits_for(&self, release: u64) -> bool {
        matches!(self.state_for(release), Some(State::Waiting { .. }))
    }

    /// A node whose kubelet alone has stopped is not down: its agent can still repair it.
    pub fn is_down(&self) -> bool {
        self.report.as_ref().is_none_or(|report| report.saw_ready && !self.ready)
    }

    pub fn runs(&self, kubernetes: &str) -> bool {
        self.report.as_ref().is_some_and(|report| report.kubernetes == kubernetes)
    }

    /// The controller moves labels and taints once the node has the bundle.
    pub fn has_current_labels(&self) -> bool {
        self.labels.get(BUNDLE_LABEL) == self.report.as_ref().map(|report| &report.bundle)
    }

    /// Certificates are renewed even while rollouts are paused.
    pub fn wants_upkeep(&self, is_paused: bool) -> bool {
        let is_due = |report: &Report| !report.held && (report.renewal_due || report.defragment_due && !is_paused);
        !self.is_down() && self.report.as_ref().is_some_and(is_due)
    }

    pub fn boot(&self) -> Option<&str> {
        self.report.as_ref()?.boot_id.as_deref()
    }

    pub fn waits_to_reboot(&self) -> bool {
        self.report.as_ref().is_some_and(|report| report.reboots)
    }

    /// What it says of that release. It may instead have been offered one that is not the cluster's.
    pub fn answer_to(&self, release: u64) -> Option<&State> {
        let said = self.report.as_ref().map(|report| &report.state);
        said.filter(|state| matches!(state, State::Refused(_))).or(self.state_for(release))
    }

    /// `None` while no trial speaks for the node as it is.
    pub fn trial(&self) -> Option<TrialOutcome> {
        Some(self.report.as_ref().filter(|report| !report.is_trying)?.trial.as_ref()?.outcome)
    }

    pub fn is_trying(&self) -> bool {
        self.report.as_ref().is_some_and(|report| report.is_trying)
    }

    pub fn ended_turn(&self) -> u64 {
        self.report.as_ref().map_or(0, |report| report.ended_turn)
    }
}

pub fn is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// By name.
pub async fn list_nodes(client: &Client) -> Result<Vec<NodeInfo>> {
    let api = Api::<SlimNode>::all(client.clone());
    let mut page = ListParams::default().labels(GROUP_LABEL).limit(1000);
    let mut members = Vec::new();
    loop {
        let nodes = api.list(&page).await?;
        members.extend(nodes.iter().filter_map(|node| NodeInfo::of(&node.0)));
        page.continue_token = nodes.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            return Ok(members);
        }
    }
}
