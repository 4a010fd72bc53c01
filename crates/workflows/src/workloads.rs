//! The `workloads` row of a proof, which is each node's last trial.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use kubeplumb_cluster::names::ROLLOUT;
use kubeplumb_cluster::{NodeInfo, Proof, View, jitter};
use kubeplumb_protocol::{Observation, TrialOutcome, Verdict};
use serde_json::Value;

use crate::api::Api;

pub const SETTING: &str = "workloads";
/// Longer than an agent gives a trial.
const TIMEOUT: Duration = Duration::from_secs(200);

pub fn declared() -> Value {
    "run".into()
}

/// The nodes, once the trials of those that gave a proof have ended.
pub fn await_trials(api: &Api, proofs: &BTreeMap<String, Proof>) -> Result<Vec<NodeInfo>> {
    let is_awaited = |node: &NodeInfo| node.is_trying() && proofs.contains_key(&node.name);
    let mut view = api.retry(async |client| View::list(client, ROLLOUT).await)?;
    let deadline = Instant::now() + TIMEOUT + jitter::exchange(view.nodes.len()) * 4;
    while view.nodes.values().any(is_awaited) && Instant::now() < deadline {
        api.call(async |_| view.follow(Duration::from_secs(1)).await)?;
    }
    Ok(view.nodes.into_values().collect())
}

/// `None` for an agent of 0.2.0, which runs no trial.
pub fn observation(node: &NodeInfo, has_answered: bool) -> Option<Observation> {
    let unknown = |why| Some(Observation::unknown(&declared(), why));
    let Some(report) = node.report.as_ref().filter(|_| has_answered) else {
        return unknown("the node's agent did not answer");
    };
    if report.is_trying {
        return unknown("its trial pod has not come to an end");
    }
    let trial = report.trial.as_ref()?;
    let (observed, verdict) = match trial.outcome {
        TrialOutcome::NoNetwork => ("no pod network".into(), Verdict::Unknown),
        TrialOutcome::NoPod => ("no new pods".into(), Verdict::Differs),
        TrialOutcome::NoDns => ("no cluster DNS".into(), Verdict::Differs),
        TrialOutcome::NoService => ("no Services".into(), Verdict::Differs),
        TrialOutcome::Full | TrialOutcome::Passed => (declared(), Verdict::Holds),
    };
    let grade = if verdict == Verdict::Holds { "enforced: " } else { "" };
    Some(Observation { declared: declared(), observed, verdict, evidence: format!("{grade}{}", trial.detail) })
}
