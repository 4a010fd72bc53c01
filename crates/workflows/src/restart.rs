//! Brings back machines that were stopped, or that the host's restart ended.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use kubeplumb_cluster::backoff::retry;
use kubeplumb_cluster::{NodeInfo, list_nodes};
use kubeplumb_infra::each_in_parallel;
use kubeplumb_plan::VERSION;
use kubeplumb_spec::Spec;

use crate::api::STARTUP;
use crate::desired::{self, Private};
use crate::{ClusterHandle, Event, Progress, bootstrap};

/// `None` when all runs. The set is empty when only the way to the API is down.
pub fn stopped_machines(spec: &Spec, cluster: &ClusterHandle) -> Result<Option<BTreeSet<String>>> {
    // Only the machines of a `local` cluster stop.
    let is_local = cluster.infra.state()?.is_none();
    let Some(record) = cluster.home.record()?.filter(|record| record.initialized && is_local) else { return Ok(None) };
    let stopped = cluster.machines()?.into_iter().filter(|machine| !machine.running);
    let stopped: BTreeSet<String> = stopped.map(|machine| machine.name).collect();
    if stopped.is_empty() && cluster.reach_api()?.is_some() {
        return Ok(None);
    }
    // A spec that will be refused must not start anything.
    desired::at_version(
        spec,
        &spec.kubernetes.to_string(),
        record.fixed,
        Private { salt: &record.salt, found: &cluster.cloud_facts()? },
    )?;
    cluster.preflight(spec)?;
    Ok(Some(stopped))
}

pub fn restart(stopped: &BTreeSet<String>, spec: &Spec, cluster: &ClusterHandle, progress: Progress) -> Result<()> {
    start_machines(stopped, spec, cluster, progress)?;
    await_agents(stopped, cluster, progress)
}

pub(crate) fn start_machines(
    stopped: &BTreeSet<String>,
    spec: &Spec,
    cluster: &ClusterHandle,
    progress: Progress,
) -> Result<()> {
    let _lock = cluster.home.lock()?;
    let Some(record) = cluster.home.record()? else { return Ok(()) };
    if cluster.machines()?.iter().all(|machine| machine.running) && !matches!(cluster.reach_api(), Ok(None)) {
        return Ok(());
    }
    cluster.prepare(spec, &record.fixed[VERSION], progress)?;
    let machines = cluster.machines()?;
    each_in_parallel(machines.iter().filter(|machine| stopped.contains(&machine.name) && !machine.running), |machine| {
        bootstrap::start(&machine.name, spec, &*cluster.infra, progress)?;
        progress(Event::Node { name: &machine.name, doing: "started" });
        Ok(())
    })
}

pub(crate) fn await_agents(stopped: &BTreeSet<String>, cluster: &ClusterHandle, progress: Progress) -> Result<()> {
    progress(Event::Step("waiting for the API and the agents"));
    let (api, _) = retry(STARTUP, || cluster.open())?;
    let is_back = |node: &&NodeInfo| stopped.contains(&node.name) && node.report.is_some();
    // One that stays silent is named by the plan.
    let _ = retry(STARTUP / 3, || {
        let nodes = api.call(list_nodes)?;
        ensure!(api.challenge(nodes.iter().filter(is_back))?.len() == nodes.iter().filter(is_back).count());
        Ok(())
    });
    Ok(())
}
