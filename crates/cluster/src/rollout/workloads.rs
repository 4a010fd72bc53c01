//! Reads the workloads that `rollout.checks` names.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use kube::Client;
use serde_json::Value;

/// A probe that takes longer than this to give up is left to `rollout.soak`.
const LONGEST_REACTION_SECONDS: u64 = 60;

pub struct Workload {
    pub available: u64,
    pub desired: u64,
    /// How long its probes can take to notice that a pod is broken.
    pub reaction_seconds: u64,
}

/// By `NAMESPACE/KIND/NAME`. One that does not exist is left out.
pub async fn read(client: &Client, names: impl Iterator<Item = &String>) -> Result<BTreeMap<String, Workload>> {
    let read_one = async |name: String| {
        let (namespace, rest) = name.split_once('/').context("a workload has no namespace")?;
        let path = format!("/apis/apps/v1/namespaces/{namespace}/{}", rest.replacen('/', "s/", 1));
        match client.request::<Value>(http::Request::get(path).body(Vec::new())?).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => anyhow::Ok(None),
            found => Ok(Some((name, Workload::of(&found?)))),
        }
    };
    let reads: Vec<_> = names.cloned().map(read_one).collect();
    Ok(try_join_all(reads).await?.into_iter().flatten().collect())
}

/// Names the first that has fewer available pods than it had, unless it was scaled down.
pub fn shortfall(before: &BTreeMap<String, u64>, now: &BTreeMap<String, Workload>) -> Option<String> {
    before.iter().find_map(|(name, &had)| match now.get(name) {
        None => Some(format!("{name} no longer exists")),
        Some(&Workload { available, desired, .. }) => (available < had.min(desired))
            .then(|| format!("{name} has {available} available, and had {had} before the turn")),
    })
}

impl Workload {
    fn of(object: &Value) -> Self {
        let (spec, status) = (&object["spec"], &object["status"]);
        let containers = spec["template"]["spec"]["containers"].as_array().into_iter().flatten();
        let probes = containers.flat_map(|container| [&container["readinessProbe"], &container["livenessProbe"]]);
        let reaction = |probe: &Value| Some(probe["periodSeconds"].as_u64()? * probe["failureThreshold"].as_u64()?);
        Self {
            available: status["availableReplicas"].as_u64().or(status["numberAvailable"].as_u64()).unwrap_or(0),
            desired: spec["replicas"].as_u64().or(status["desiredNumberScheduled"].as_u64()).unwrap_or(0),
            reaction_seconds: probes.filter_map(reaction).max().unwrap_or(0).min(LONGEST_REACTION_SECONDS),
        }
    }
}

#[test]
fn a_workload_falls_short_only_of_what_it_had_and_still_wants() {
    let short = |had: u64, object| {
        shortfall(&[("w".into(), had)].into(), &[("w".into(), Workload::of(&object))].into()).is_some()
    };
    let deployment =
        |wants, has| serde_json::json!({"spec": {"replicas": wants}, "status": {"availableReplicas": has}});
    assert!(short(3, deployment(3, 2)));
    assert!(!short(2, deployment(3, 2)) && !short(3, deployment(2, 2)));
    assert!(short(1, serde_json::json!({"status": {"desiredNumberScheduled": 2}})));
    assert!(shortfall(&[("w".into(), 0)].into(), &BTreeMap::new()).is_some());
}
