//! Holds what the spec declares against what the agents observe now.

pub(crate) mod add_ons;
pub(crate) mod cloud;
pub(crate) mod upkeep;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use kubeplumb_cluster::health::{self, Parts};
use kubeplumb_cluster::trial::Awaited;
use kubeplumb_cluster::{NodeInfo, Proof, challenge};
use kubeplumb_plan::Desired;
use kubeplumb_protocol::compare::equivalent;
use kubeplumb_protocol::network_policy::SETTING as POLICY;
use kubeplumb_protocol::virtual_ip::HELD_HERE;
use kubeplumb_protocol::{Bundle, Drift, Observation, Verdict};
use kubeplumb_spec::{Group, Spec};
use serde::Serialize;
use serde_json::Value;

use crate::{ClusterHandle, desired, network_policy, workloads};

/// Stands for the node in a row about the cloud or its add-ons.
pub const NO_NODE: &str = "(cloud)";
/// The same for the spec's add-ons, and CoreDNS.
pub const CLUSTER: &str = "(cluster)";

#[derive(Debug, Default, Serialize)]
pub struct Verification {
    pub settings: Vec<Row>,
    pub drift: Vec<NodeDrift>,
    /// The parts of the cluster that do not work, each with its cause.
    pub faults: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub node: String,
    pub group: String,
    pub setting: String,
    #[serde(flatten)]
    pub seen: Observation,
    /// It cannot hold until the operator brings a part of the network, so it fails no `apply`.
    #[serde(skip)]
    pub is_excused: bool,
}

#[derive(Debug, Serialize)]
pub struct NodeDrift {
    pub node: String,
    #[serde(flatten)]
    pub drift: Drift,
}

pub fn run(spec: &Spec, cluster: &ClusterHandle) -> Result<Verification> {
    let (api, snapshot) = cluster.open()?;
    let desired = desired::for_cluster(spec, cluster, &api, &snapshot)?;
    let proofs = api.challenge_with(&snapshot.nodes, true)?;
    // Nodes may have come and gone meanwhile, as by an autoscaler.
    let asked: BTreeSet<&String> = snapshot.nodes.iter().map(|node| &node.name).collect();
    let mut nodes = workloads::await_trials(&api, &proofs)?;
    nodes.retain(|node| asked.contains(&node.name));
    let mut verification = Verification::new(&desired, &nodes, &proofs, Awaited::default());
    verification.add_absent(&desired, absent(spec, cluster, &nodes)?);
    verification.faults = api.retry(async |client| health::faults(client, Parts::of(&desired.fixed), &nodes).await)?;
    verification.settings.extend(upkeep::backups(spec, &nodes));
    verification.settings.extend(add_ons::rows(&desired, &api)?);
    verification.settings.extend(cloud::add_ons(&desired, &api)?);
    verification.settings.extend(cloud::machines(spec, cluster)?);
    verification.settings.extend(cloud::each_machine(cluster)?);
    Ok(verification)
}

/// The declared nodes that the cluster lacks, each with its group.
pub(crate) fn absent(spec: &Spec, cluster: &ClusterHandle, nodes: &[NodeInfo]) -> Result<Vec<(String, String)>> {
    let Some(listed) = (if cluster.is_remote()? { None } else { cluster.infra.listed(&[])? }) else {
        return Ok(too_few(spec, nodes));
    };
    let present: BTreeSet<_> = nodes.iter().map(|node| (&node.name, &node.group)).collect();
    let absent = listed.into_iter().filter(|host| host.is_bare || !present.contains(&(&host.name, &host.group)));
    Ok(absent.map(|host| (host.name, host.group)).collect())
}

/// As `absent`, by counting alone. The names are those that new machines would get.
pub(crate) fn too_few(spec: &Spec, nodes: &[NodeInfo]) -> Vec<(String, String)> {
    let of_group = |group: &Group| {
        let taken: BTreeSet<&String> = nodes.iter().filter(|it| it.group == group.name).map(|it| &it.name).collect();
        let free = (1..).map(|n| format!("{}-{n}", group.name)).filter(|name| !taken.contains(name));
        let lacking = (group.fewest() as usize).saturating_sub(taken.len());
        free.take(lacking).map(|name| (name, group.name.clone())).collect::<Vec<_>>()
    };
    spec.groups.iter().flat_map(of_group).collect()
}

impl Verification {
    pub(crate) fn new(
        desired: &Desired,
        nodes: &[NodeInfo],
        proofs: &BTreeMap<String, Proof>,
        awaited: Awaited,
    ) -> Self {
        let mut verification = Self::default();
        for (group, rendered) in &desired.groups {
            for node in nodes.iter().filter(|node| node.group == *group) {
                let proof = proofs.get(&node.name);
                let is_excused = proof.and(node.trial()).is_some_and(|outcome| awaited.explains(outcome));
                let first = verification.settings.len();
                verification.add(&node.name, &rendered.bundle, &|setting, declared| judge(setting, declared, proof));
                for row in verification.settings[first..].iter_mut().filter(|row| row.setting == POLICY) {
                    (row.seen, row.is_excused) = (network_policy::observation(node, &row.seen), is_excused);
                }
                verification.settings.extend(workloads::observation(node, proof.is_some()).map(|seen| Row {
                    node: node.name.clone(),
                    group: group.clone(),
                    setting: workloads::SETTING.into(),
                    seen,
                    is_excused,
                }));
            }
        }
        verification.check_one_holder();
        let present: BTreeSet<&String> = nodes.iter().map(|node| &node.name).collect();
        for (node, proof) in proofs.iter().filter(|(node, _)| present.contains(node)) {
            verification.drift.extend(proof.drift.iter().cloned().map(|drift| NodeDrift { node: node.clone(), drift }));
        }
        verification
    }

    /// Hosts that cannot hear each other each take the virtual address, and none can tell.
    fn check_one_holder(&mut self) {
        let holds = |row: &&mut Row| row.setting == Bundle::VIRTUAL_IP && row.seen.observed == HELD_HERE;
        let holders = Vec::from_iter(self.settings.iter_mut().filter(holds));
        let names = Vec::from_iter(holders.iter().map(|row| row.node.clone()));
        for row in holders.into_iter().filter(|_| names.len() > 1) {
            row.seen.verdict = Verdict::Differs;
            row.seen.evidence = format!("{} each hold it: let VRRP (IP protocol 112) pass", names.join(" and "));
        }
    }

    pub(crate) fn add_absent(&mut self, desired: &Desired, absent: Vec<(String, String)>) {
        for (node, group) in absent {
            // A cloud may still hold machines of a group that has left the spec.
            if let Some(rendered) = desired.groups.get(&group) {
                self.add(&node, &rendered.bundle, &|_, declared| {
                    Observation::unknown(declared, "the node does not exist")
                });
            }
        }
    }

    fn add(&mut self, node: &str, bundle: &Bundle, look: &dyn Fn(&str, &Value) -> Observation) {
        self.settings.extend(bundle.settings.iter().map(|(name, setting)| Row {
            node: node.into(),
            group: bundle.group.clone(),
            setting: name.clone(),
            seen: look(name, &setting.declared),
            is_excused: false,
        }));
    }

    pub fn failing(&self) -> impl Iterator<Item = &Row> {
        self.settings.iter().filter(|row| row.seen.verdict != Verdict::Holds && !row.is_excused)
    }

    pub fn passed(&self) -> bool {
        self.failing().next().is_none() && self.drift.is_empty() && self.faults.is_empty()
    }

    pub(crate) fn failing_nodes(&self) -> BTreeSet<&str> {
        self.failing().map(|row| &*row.node).chain(self.drift.iter().map(|item| &*item.node)).collect()
    }
}

/// An agent judges against the bundle that it runs, which may not be this spec's.
pub(crate) fn judge(setting: &str, declared: &Value, proof: Option<&Proof>) -> Observation {
    let Some(proof) = proof else {
        let seconds = challenge::TIMEOUT.as_secs();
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
