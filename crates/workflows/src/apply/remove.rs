//! Drains a node, then takes it out of the cluster.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{NodeInfo, RolloutStrategy, drain, members, registration};
use kubeplumb_infra::{CloudAccount, Unreachable};
use kubeplumb_protocol::paths::PROGRAM;

use super::join;
use crate::api::{Api, retry};
use crate::plan::MachineChange;
use crate::{Event, Progress, Site};

pub fn run(
    machine: &MachineChange,
    site: &Site,
    api: &Api,
    strategy: RolloutStrategy,
    progress: Progress,
) -> Result<()> {
    let name = &machine.name;
    let members = api.retry(members)?;
    let others = || members.iter().filter(|member| member.is_control_plane() && member.name != *name);
    let node = members.iter().find(|member| member.name == *name);
    if node.is_some_and(|node| node.is_control_plane() && node.report.is_some()) {
        let (up, down): (Vec<_>, Vec<_>) = others().partition(|member| !member.is_down());
        ensure!(up.len() > down.len(), "{name} stays: without it too few control-plane nodes would be up");
    }
    if let Some(node) = node {
        empty(node, api, strategy, progress)?;
    }
    // Once it has left etcd, its API server takes requests and never answers them.
    api.retry(async |client| registration::forget(client, name).await)?;
    // Another member does it, so that it also works for a node that is dead or half joined.
    let listed = site.machines()?.into_iter().find(|found| found.name == *name).map(|it| it.address);
    // A cloud no longer lists a machine that it has lost.
    let mut enlisted = site.provider().account().map(CloudAccount::control_plane).transpose()?.unwrap_or_default();
    let address = listed.or(enlisted.remove(name)).map(|it| it.to_string()).or_else(|| node?.address.clone());
    if let Some(address) = address.filter(|_| machine.group == CONTROL_PLANE) {
        progress(Event::Node { name, doing: "leaving etcd" });
        let argv = [PROGRAM, "node", "remove-etcd-member", name, &address];
        let healthy_control_plane = join::healthy_control_plane(site, others())?;
        // etcd refuses for some seconds after any member has come or gone.
        retry(Duration::from_secs(60), || site.output(healthy_control_plane, &argv))?;
    }
    progress(Event::Node { name, doing: "deleting" });
    match site.provider().delete(name) {
        Err(error) if error.is::<Unreachable>() => progress(Event::Step(&format!("warning: {error:#}"))),
        deleted => deleted?,
    }
    // Its kubelet may have registered again meanwhile.
    api.retry(async |client| registration::forget(client, name).await)?;
    progress(Event::NodeDone { name, outcome: "deleted" });
    Ok(())
}

fn empty(node: &NodeInfo, api: &Api, strategy: RolloutStrategy, progress: Progress) -> Result<()> {
    let name = &node.name;
    api.retry(async |client| drain::set_leaving(client, node, true).await)?;
    let deadline = Instant::now() + Duration::from_secs(strategy.timeout_seconds);
    let drain = || loop {
        // It may have died too lately for the cluster to have noticed.
        let Some(node) = api.retry(members)?.into_iter().find(|member| member.name == *name) else { return Ok(()) };
        let Some(obstacle) = api.retry(async |client| drain::evict(client, &node).await)? else { return Ok(()) };
        ensure!(Instant::now() < deadline, obstacle);
        progress(Event::Node { name, doing: &format!("draining: {obstacle}") });
        std::thread::sleep(Duration::from_secs(1));
    };
    if let Err(obstacle) = drain() {
        api.retry(async |client| drain::set_leaving(client, node, false).await)?;
        bail!("{name} was not drained within {} s, so it stays: {obstacle:#}", strategy.timeout_seconds);
    }
    Ok(())
}
