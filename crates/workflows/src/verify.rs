//! Holds what the spec declares against what the agents observe now.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use kubeplumb_bundle::compare::equivalent;
use kubeplumb_bundle::{Bundle, Drift, Observation, Verdict};
use kubeplumb_cluster::{Member, Proof, challenge, members};
use kubeplumb_spec::Spec;
use serde::Serialize;
use serde_json::Value;

use crate::api::Api;
use crate::desired::Desired;
use crate::{Site, cloud};

/// Stands for the node in a row about the cloud or its add-ons.
pub const NO_NODE: &str = "(cloud)";

#[derive(Debug, Default, Serialize)]
pub struct Verification {
    pub settings: Vec<Row>,
    pub drift: Vec<NodeDrift>,
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub node: String,
    pub group: String,
    pub setting: String,
    #[serde(flatten)]
    pub seen: Observation,
}

#[derive(Debug, Serialize)]
pub struct NodeDrift {
    pub node: String,
    #[serde(flatten)]
    pub drift: Drift,
}

pub fn run(spec: &Spec, site: &Site) -> Result<Verification> {
    let (api, snapshot) = site.open()?;
    let desired = Desired::for_cluster(spec, site, &api, &snapshot)?;
    let proofs = api.challenge(&snapshot.members)?;
    let members = without_deleted(snapshot.members, &proofs, &api)?;
    let listed = if site.is_remote()? { None } else { site.provider().listed(spec, &[])? };
    let counted = Some(spec).filter(|_| listed.is_none());
    let mut verification = Verification::new(&desired, counted, &members, &proofs);
    let present: BTreeSet<_> = members.iter().map(|member| (&member.name, &member.group)).collect();
    for host in listed.unwrap_or_default() {
        if host.is_bare || !present.contains(&(&host.name, &host.group)) {
            // A cloud may still hold machines of a group that has left the spec.
            desired.groups.get(&host.group).inspect(|group| verification.add(&host.name, &group.bundle, &missing));
        }
    }
    verification.settings.extend(cloud::proof::of_add_ons(&desired, &api)?);
    verification.settings.extend(cloud::proof::of_machines(spec, site)?);
    Ok(verification)
}

/// A node that gave no proof may have been deleted meanwhile, as by an autoscaler.
fn without_deleted(mut asked: Vec<Member>, proofs: &BTreeMap<String, Proof>, api: &Api) -> Result<Vec<Member>> {
    if proofs.len() < asked.len() {
        let present: BTreeSet<String> = api.persist(members)?.into_iter().map(|member| member.name).collect();
        asked.retain(|member| present.contains(&member.name));
    }
    Ok(asked)
}

fn missing(_setting: &str, declared: &Value) -> Observation {
    Observation::unknown(declared, "the node does not exist")
}

impl Verification {
    pub(crate) fn new(
        desired: &Desired,
        spec: Option<&Spec>,
        members: &[Member],
        proofs: &BTreeMap<String, Proof>,
    ) -> Self {
        let mut verification = Self::default();
        for (group, rendered) in &desired.groups {
            let nodes: Vec<&Member> = members.iter().filter(|member| member.group == *group).collect();
            for node in &nodes {
                verification.add(&node.name, &rendered.bundle, &|setting, declared| {
                    judge(setting, declared, proofs.get(&node.name))
                });
            }
            let count = spec.and_then(|spec| spec.groups.iter().find(|declared| declared.name == *group));
            let taken: BTreeSet<&String> = nodes.iter().map(|node| &node.name).collect();
            let free = (1..).map(|n| format!("{group}-{n}")).filter(|name| !taken.contains(name));
            for name in free.take(count.map_or(0, |group| group.fewest() as usize).saturating_sub(nodes.len())) {
                verification.add(&name, &rendered.bundle, &missing);
            }
        }
        let present: BTreeSet<&String> = members.iter().map(|member| &member.name).collect();
        for (node, proof) in proofs.iter().filter(|(node, _)| present.contains(node)) {
            verification.drift.extend(proof.drift.iter().cloned().map(|drift| NodeDrift { node: node.clone(), drift }));
        }
        verification
    }

    fn add(&mut self, node: &str, bundle: &Bundle, look: &dyn Fn(&str, &Value) -> Observation) {
        self.settings.extend(bundle.settings.iter().map(|(name, setting)| Row {
            node: node.into(),
            group: bundle.group.clone(),
            setting: name.clone(),
            seen: look(name, &setting.declared),
        }));
    }

    pub fn failing(&self) -> impl Iterator<Item = &Row> {
        self.settings.iter().filter(|row| row.seen.verdict != Verdict::Holds)
    }

    pub fn passed(&self) -> bool {
        self.failing().next().is_none() && self.drift.is_empty()
    }

    pub(crate) fn failing_nodes(&self) -> BTreeSet<&str> {
        self.failing().map(|row| &*row.node).chain(self.drift.iter().map(|item| &*item.node)).collect()
    }
}

/// An agent judges against the bundle that it runs, which may not be this spec's.
pub(crate) fn judge(setting: &str, declared: &Value, proof: Option<&Proof>) -> Observation {
    let Some(proof) = proof else {
        let seconds = challenge::PATIENCE.as_secs();
        return Observation::unknown(declared, format!("the node's agent did not answer within {seconds} s"));
    };
    match proof.observations.get(setting) {
        None => Observation::unknown(declared, "the node has not been given this setting"),
        Some(seen) if seen.declared == *declared => seen.clone(),
        Some(seen) => Observation {
            declared: declared.clone(),
            verdict: match seen.verdict {
                Verdict::Unknown => Verdict::Unknown,
                _ if *declared == seen.observed => Verdict::Holds,
                _ if setting.starts_with("kubelet.") && equivalent(declared, &seen.observed) => Verdict::Holds,
                _ => Verdict::Differs,
            },
            observed: seen.observed.clone(),
            evidence: format!("{}; the node has not been given this value", seen.evidence),
        },
    }
}

#[cfg(test)]
mod tests;
