//! What the controller and the agents last said. `verify` asks afresh.

mod upkeep;

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use jiff::Timestamp;
use kubeplumb_cluster::health::{self, Parts};
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::rollout::{Halt, Rollout, Step};
use kubeplumb_cluster::{NodeInfo, State};
use kubeplumb_plan::Snapshot;
use kubeplumb_spec::Spec;
use serde::Serialize;

pub use self::upkeep::Upkeep;
use crate::{ClusterHandle, verify};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub name: String,
    pub kubernetes: String,
    pub release: u64,
    pub rollout: RolloutStatus,
    /// Objects in the API that are not as they were signed.
    pub refused: Vec<String>,
    /// The parts of the cluster that do not work, each with its cause.
    pub faults: Vec<String>,
    /// The first to expire of the control plane's.
    pub certificates_expire: Option<Timestamp>,
    #[serde(flatten)]
    pub upkeep: Upkeep,
    pub groups: Vec<Group>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStatus {
    pub state: &'static str,
    pub last_good: u64,
    pub halt: Option<Halt>,
    pub warning: Option<String>,
    pub paused_by: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Group {
    pub name: String,
    pub bundle: Option<String>,
    pub nodes: Vec<Node>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub name: String,
    pub ready: bool,
    pub bundle: Option<String>,
    pub state: &'static str,
    pub held: bool,
    pub kubernetes: Option<String>,
    pub kubeplumb: Option<String>,
    pub renewal_failure: Option<String>,
    pub reason: Option<String>,
    pub drift: Vec<String>,
    /// Why its last trial pod failed.
    pub trial_failure: Option<String>,
}

impl Status {
    pub fn is_well(&self) -> bool {
        let is_well = |node: &Node| {
            matches!(node.state, "current" | "pending" | "waiting" | "draining" | "applying" | "held")
                && (node.ready || node.state == "applying")
                && node.drift.is_empty()
                && node.renewal_failure.is_none()
                && node.trial_failure.is_none()
        };
        self.rollout.halt.is_none()
            && self.refused.is_empty()
            && self.faults.is_empty()
            && self.groups.iter().flat_map(|group| &group.nodes).all(is_well)
    }
}

/// Without a spec it cannot tell that a node is missing.
pub fn run(spec: Option<&Spec>, cluster: &ClusterHandle) -> Result<Status> {
    let (api, snapshot) = cluster.open()?;
    let Snapshot { nodes, history } = &snapshot;
    let release = history.newest().context("the cluster has no genuine release; `kubeplumb apply` publishes one")?;
    let rollout = Some(history.rollout.clone()).filter(|rollout| rollout.release == release.sequence);
    let rollout = rollout.unwrap_or_else(|| Rollout { release: release.sequence, ..Rollout::default() });
    let mut absent = spec.map(|spec| verify::too_few(spec, nodes)).unwrap_or_default();
    if let Some(spec) = spec.filter(|_| !absent.is_empty()) {
        // Only the hosts or the cloud know the names, and either may be out of reach.
        absent = verify::absent(spec, cluster, nodes).ok().filter(|named| !named.is_empty()).unwrap_or(absent);
    }

    let mut refused = BTreeSet::from_iter(history.refusal.iter().chain(&history.rollout.refusal).cloned());
    refused.extend(release.groups.values().filter_map(|bundle| Some(history.bundle(bundle).err()?.to_string())));
    let names = BTreeSet::from_iter(
        release
            .groups
            .keys()
            .chain(nodes.iter().map(|member| &member.group))
            .chain(absent.iter().map(|(_, group)| group)),
    );
    let group = |name: &String| Group {
        name: name.clone(),
        bundle: release.groups.get(name).map(|bundle| bundle.name()),
        nodes: nodes
            .iter()
            .filter(|member| member.group == *name)
            .map(|member| node(member, &rollout))
            .chain(absent.iter().filter(|(_, group)| group == name).map(|(name, _)| missing(name)))
            .collect(),
    };
    let mut groups: Vec<Group> = names.into_iter().map(group).collect();
    groups.sort_by_key(|group| group.name != CONTROL_PLANE);
    let state = match &rollout {
        Rollout { halt: Some(_), .. } => "halted",
        _ if history.rollout.paused_by.is_some() => "paused",
        Rollout { settled: true, .. } => "finished",
        _ => "rolling",
    };
    let mut faults = api.call(async |client| health::faults(client, Parts::of(&release.fixed), nodes).await)?;
    let mut upkeep = Upkeep::default();
    upkeep.add_backups(&snapshot, Timestamp::now(), &mut faults);
    upkeep.add_etcd(nodes, cluster, &mut faults);
    Ok(Status {
        name: release.name.clone(),
        kubernetes: release.kubernetes().into(),
        release: release.sequence,
        refused: refused.into_iter().collect(),
        faults,
        upkeep,
        certificates_expire: nodes.iter().filter_map(|member| member.report.as_ref()?.certificates_expire).min(),
        groups,
        rollout: RolloutStatus {
            state,
            last_good: history.rollout.last_good,
            halt: rollout.halt,
            warning: rollout.quorum_warning.or(rollout.add_on_failure),
            paused_by: history.rollout.paused_by.clone(),
        },
    })
}

fn missing(name: &str) -> Node {
    let reason = Some("the spec declares it, and it has no Node; `kubeplumb apply` adds it".into());
    Node { name: name.into(), state: "missing", reason, ..Node::default() }
}

fn node(member: &NodeInfo, rollout: &Rollout) -> Node {
    let report = member.report.as_ref();
    let state = member.phase(rollout);
    let reason = match rollout.slots.get(&member.name).map(|slot| &slot.step) {
        Some(Step::Draining(obstacle)) if state == "draining" => Some(obstacle.clone()),
        _ if state == "applying" => report.and_then(|it| Some(format!("it waits for {}", it.awaits.as_ref()?))),
        _ => member.answer_to(rollout.release).and_then(State::reason).map(String::from),
    };
    Node {
        name: member.name.clone(),
        ready: member.ready,
        bundle: report.map(|report| report.bundle.clone()),
        state,
        held: report.is_some_and(|report| report.held),
        kubernetes: report.map(|report| report.kubernetes.clone()),
        kubeplumb: report.map(|report| report.kubeplumb.clone()),
        renewal_failure: report.and_then(|report| report.renewal_failure.clone()),
        reason,
        drift: report.iter().flat_map(|report| &report.drift).map(|item| item.message.clone()).collect(),
        trial_failure: report.and_then(|it| it.trial.clone()).filter(|it| !it.outcome.is_pass()).map(|it| it.detail),
    }
}
