//! How well the node was before a change. What was wrong already is not the change's fault.

use std::collections::BTreeSet;
use std::path::PathBuf;

use k8s_openapi::api::core::v1::Node;
use kubeplumb_protocol::{Component, Reader, TrialOutcome};
use serde::{Deserialize, Serialize};

use super::{Live, health, leader_elected};

/// It is kept in the journal, because after a crash the node shows only the damage.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Baseline {
    /// The Node's conditions that were not as they should be.
    pub conditions: BTreeSet<String>,
    pub had_network: bool,
    pub had_api: bool,
    /// The leader-elected components that were running.
    pub elected: Vec<Component>,
    /// On a control-plane node: a running pod's token file, which the API server accepted.
    pub pod_token: Option<PathBuf>,
    /// `None` where the change does not wait for a trial pod.
    pub trial: Option<TrialOutcome>,
    pub pod_capacity: u32,
}

impl Baseline {
    /// All but the trial, which is the caller's to run.
    pub fn measure(live: &mut Live) -> Self {
        let node = live.node().unwrap_or_default();
        Self {
            conditions: health::bad_conditions(&node).map(|condition| condition.type_.clone()).collect(),
            had_network: live.cri.status().is_ok_and(|status| status.network_ready),
            had_api: live.node().is_ok() && health::api_takes_writes(live, false).is_ok(),
            elected: leader_elected::ALL
                .into_iter()
                .filter(|&pod| live.process(&Reader::StaticPod(pod)).is_ok())
                .collect(),
            pod_token: live
                .process(&Reader::StaticPod(Component::ApiServer))
                .ok()
                .and_then(|_| health::accepted_token(live)),
            trial: None,
            pod_capacity: pod_capacity(&node),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

pub fn pod_capacity(node: &Node) -> u32 {
    let pods = node.status.as_ref().and_then(|status| status.allocatable.as_ref()?.get("pods"));
    pods.and_then(|pods| pods.0.parse().ok()).unwrap_or(u32::MAX)
}
