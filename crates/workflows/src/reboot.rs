//! A reboot is a release that repeats the newest, and names the boot that each of some nodes is to leave.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use kubeplumb_cluster::NodeInfo;
use kubeplumb_plan::{Desired, Snapshot};
use kubeplumb_syntax::suggest::closest;

use crate::observe::{self, Basis, Evidence, Proposal};
use crate::{ClusterHandle, add_ons};

/// `names` are of groups or nodes. None stands for all.
pub fn propose(cluster: &ClusterHandle, names: &[String]) -> Result<Proposal> {
    let (api, snapshot) = cluster.open()?;
    let history = &snapshot.history;
    let newest = history.newest().context("the cluster has no genuine release")?.clone();
    if let Some(halt) = history.rollout.halt.as_ref().filter(|_| !history.rollout.halted_at_reboot) {
        bail!("release {} has halted at {}: run `apply` or `rollback` first", newest.sequence, halt.node);
    }
    let stored = |(name, reference): (&String, _)| Ok((name.clone(), add_ons::stored(&api, history, reference)?));
    let desired = Desired {
        groups: newest.groups.iter().map(stored).collect::<Result<_>>()?,
        add_ons: newest.add_ons.iter().map(stored).collect::<Result<_>>()?,
        reboots: boots_to_leave(&snapshot, names)?,
        amendments: newest.amendments,
        fixed: newest.fixed,
        strategy: newest.strategy,
        gates: newest.gates,
        ..Desired::default()
    };
    let observed = observe::running(cluster, &api, &desired, &snapshot, &[], Evidence::Challenge)?;
    let mut plan = kubeplumb_plan::plan(None, desired, observed)?;
    plan.summary = format!("reboot of {}", if names.is_empty() { "every node".into() } else { names.join(", ") });
    Ok(Proposal { plan, basis: Basis::Running(api.into()) })
}

/// While an earlier `reboot` is unfinished its boots stand, so that no node reboots twice.
fn boots_to_leave(Snapshot { nodes, history }: &Snapshot, names: &[String]) -> Result<BTreeMap<String, String>> {
    let known = || nodes.iter().flat_map(|node| [&*node.name, &*node.group]);
    if let Some(unknown) = names.iter().find(|name| known().all(|known| known != *name)) {
        let hint = closest(unknown, known()).map_or("`status` lists them".into(), |it| format!("did you mean `{it}`?"));
        bail!("no node or group is called `{unknown}`; {hint}");
    }
    let rollout = &history.rollout;
    let unfinished =
        history.newest().filter(|it| it.sequence != rollout.release || !rollout.settled || rollout.halt.is_some());
    let boot = |node: &NodeInfo| {
        let earlier = unfinished.and_then(|release| release.repairs.get(&node.name)?.reboot.as_deref());
        let boot =
            earlier.or(node.boot()).with_context(|| format!("{} has no agent of this version: run `apply`", node.name));
        Ok((node.name.clone(), boot?.to_owned()))
    };
    nodes
        .iter()
        .filter(|it| names.is_empty() || names.contains(&it.name) || names.contains(&it.group))
        .map(boot)
        .collect()
}
