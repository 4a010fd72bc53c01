//! Where a rollout stands. It lives in a ConfigMap, so any leader can take it up.

mod decide;
mod phase;
mod slots;
pub mod workloads;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use kube::api::PostParams;
use kubeplumb_protocol::TrialOutcome;
use kubeplumb_protocol::format::Document;
use serde::{Deserialize, Serialize};

pub use decide::{World, decide};
pub use slots::{control_plane_runs, next_in_line};

use crate::names::ROLLOUT;
use crate::{NodeInfo, Order, Turn, store};

const KEY: &str = "rollout.json";

/// Times are seconds since 1970.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    pub release: u64,
    /// The newest release that went round with no failure, and was proved in each group that has nodes.
    pub last_good: u64,
    /// The one before, in case a node that was skipped fails later.
    pub good_before: u64,
    /// The latest releases that halted.
    pub failed: BTreeSet<u64>,
    pub began: i64,
    /// When it began, or a slot was last freed.
    pub moved: i64,
    /// When a turn last ended that may have taken the whole API away.
    pub outage: Option<i64>,
    /// The nodes that count against the budget.
    pub slots: BTreeMap<String, Slot>,
    /// The groups in which a first node has come through.
    pub tried: BTreeSet<String>,
    /// For each group, how many first nodes have come through without a trial pod that passed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub inconclusive: BTreeMap<String, u8>,
    /// The furthest that a trial in the cluster has ever got.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub best_trial: Option<TrialOutcome>,
    /// Who ran `kubeplumb pause`. It outlasts the release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused_by: Option<String>,
    /// Only a newer release lifts it.
    pub halt: Option<Halt>,
    /// The halt is at a node's reboot, and says nothing of the release's settings.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub halted_at_reboot: bool,
    /// Nothing is under way, and no more will be until a skipped node returns.
    pub settled: bool,
    /// The version that kube-proxy, CoreDNS and kubeadm's own objects have been brought to.
    pub add_ons: String,
    pub add_on_failure: Option<String>,
    /// Why control-plane nodes are kept waiting.
    pub quorum_warning: Option<String>,
    /// Why the controller does not follow the `release` ConfigMap.
    pub refusal: Option<String>,
}

impl Document for Rollout {
    const NAME: &'static str = "rollout";
    const FORMAT: u32 = 1;
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slot {
    pub release: u64,
    pub since: i64,
    pub cordon: bool,
    pub step: Step,
    /// Another node of the group had come through when it began.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reboots: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak_seconds: Option<u64>,
    /// The available pods of each checked workload when it began.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub available: BTreeMap<String, u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    /// With what is still in the way.
    Draining(String),
    Turn(u64),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Halt {
    pub node: String,
    pub reason: String,
}

impl Rollout {
    pub async fn read(client: &Client) -> kube::Result<Self> {
        Ok(Self::in_map(store::config_maps(client).get_opt(ROLLOUT).await?.as_ref()))
    }

    /// One that cannot be read is begun again from the nodes' reports.
    pub fn in_map(map: Option<&ConfigMap>) -> Self {
        map.and_then(|map| Self::decode(store::entry(map, KEY)?).ok()).unwrap_or_default()
    }

    /// Pauses with a name, and continues without. The controller records each turn in the same ConfigMap before it
    /// gives it, so none is given once this has returned.
    pub async fn set_paused(client: &Client, by: Option<&str>) -> Result<Self> {
        let api = store::config_maps(client);
        loop {
            let present = api.get_opt(ROLLOUT).await?.context("the controller has recorded no rollout yet")?;
            let rollout = Self { paused_by: by.map(String::from), ..Self::in_map(Some(&present)) };
            let map = ConfigMap { metadata: present.metadata, ..rollout.to_map() };
            match api.replace(ROLLOUT, &PostParams::default(), &map).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => {}
                written => return Ok(written.map(|_| rollout)?),
            }
        }
    }

    pub fn best_trial_with<'a>(&self, nodes: impl Iterator<Item = &'a NodeInfo>) -> Option<TrialOutcome> {
        nodes.filter_map(NodeInfo::trial).max().max(self.best_trial)
    }

    pub fn to_map(&self) -> ConfigMap {
        store::config_map(ROLLOUT, [(KEY, self.encode())])
    }

    pub fn order_for(&self, node: &str, nodes: usize) -> Order {
        let turn = self.slots.get(node).and_then(|slot| match slot.step {
            Step::Turn(number) => Some(Turn { number, release: slot.release, follows: slot.follows }),
            Step::Draining(_) => None,
        });
        Order { release: self.release, turn, nodes, is_next: false }
    }
}
