//! Brings back machines that were stopped, or that the host's restart ended.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use kubeplumb_cluster::{NodeInfo, members};
use kubeplumb_spec::Spec;

use super::{in_parallel, join, wait};
use crate::api::retry;
use crate::desired::{Desired, Private};
use crate::{Event, Progress, Site, cloud};

/// `None` when all runs. The set is empty when only the way to the API is down.
pub fn stopped_machines(spec: &Spec, site: &Site) -> Result<Option<BTreeSet<String>>> {
    // Only the machines of a `local` cluster stop.
    let is_local = site.provider().state()?.is_none();
    let Some(record) = site.record()?.filter(|record| record.initialized && is_local) else { return Ok(None) };
    let stopped = site.machines()?.into_iter().filter(|machine| !machine.running);
    let stopped: BTreeSet<String> = stopped.map(|machine| machine.name).collect();
    if stopped.is_empty() && site.reach_api()?.is_some() {
        return Ok(None);
    }
    // A spec that will be refused must not start anything.
    Desired::at_version(
        spec,
        &spec.kubernetes.to_string(),
        record.fixed,
        Private { salt: &record.salt, found: &cloud::known(site)? },
    )?;
    site.provider().preflight(spec)?;
    Ok(Some(stopped))
}

pub fn restart(stopped: &BTreeSet<String>, spec: &Spec, site: &Site, progress: Progress) -> Result<()> {
    start_machines(stopped, spec, site, progress)?;
    await_agents(stopped, site, progress)
}

pub(crate) fn start_machines(stopped: &BTreeSet<String>, spec: &Spec, site: &Site, progress: Progress) -> Result<()> {
    let _lock = site.lock()?;
    let Some(record) = site.record()? else { return Ok(()) };
    if site.machines()?.iter().all(|machine| machine.running) && !matches!(site.reach_api(), Ok(None)) {
        return Ok(());
    }
    site.provider().prepare(spec, &record.fixed[crate::desired::VERSION], &|step| progress(Event::Step(step)))?;
    let machines = site.machines()?;
    in_parallel(machines.iter().filter(|machine| stopped.contains(&machine.name) && !machine.running), |machine| {
        join::start(machine, spec, site, progress)?;
        progress(Event::Node { name: &machine.name, doing: "started" });
        Ok(())
    })
}

pub(crate) fn await_agents(stopped: &BTreeSet<String>, site: &Site, progress: Progress) -> Result<()> {
    progress(Event::Step("waiting for the API and the agents"));
    let (api, _) = retry(wait::STARTUP, || site.open())?;
    let is_back = |member: &&NodeInfo| stopped.contains(&member.name) && member.report.is_some();
    // One that stays silent is named by the plan.
    let _ = retry(wait::STARTUP / 3, || {
        let members = api.call(members)?;
        ensure!(api.challenge(members.iter().filter(is_back))?.len() == members.iter().filter(is_back).count());
        Ok(())
    });
    Ok(())
}
