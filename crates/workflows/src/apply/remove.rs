//! Drains a node, then takes it out of the cluster.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use kubeplumb_bundle::paths::PROGRAM;
use kubeplumb_cluster::{Member, Pace, drain, enrol, members};

use super::join;
use crate::api::{Api, retry};
use crate::plan::MachineChange;
use crate::{Event, Progress, Site};

pub fn run(machine: &MachineChange, site: &Site, api: &Api, pace: Pace, progress: Progress) -> Result<()> {
    let name = &machine.name;
    let members = api.persist(members)?;
    if let Some(node) = members.iter().find(|member| member.name == *name) {
        let leaves_etcd = node.is_control_plane() && node.report.is_some();
        if leaves_etcd {
            let others = members.iter().filter(|member| member.is_control_plane() && member.name != *name);
            let (up, down): (Vec<_>, Vec<_>) = others.partition(|member| !member.is_down());
            ensure!(up.len() > down.len(), "{name} stays: without it too few control-plane nodes would be up");
        }
        empty(node, api, pace, progress)?;
        if leaves_etcd {
            progress(Event::Node { name, doing: "leaving etcd" });
            join::output(site, name, &[PROGRAM, "node", "leave"])?;
        }
    }
    progress(Event::Node { name, doing: "deleting" });
    api.persist(async |client| enrol::forget(client, name).await)?;
    site.provider().delete(name)?;
    progress(Event::NodeDone { name, outcome: "deleted" });
    Ok(())
}

fn empty(node: &Member, api: &Api, pace: Pace, progress: Progress) -> Result<()> {
    let name = &node.name;
    api.persist(async |client| drain::set_cordon(client, name, true).await)?;
    let drained = retry(Duration::from_secs(pace.timeout_seconds), || {
        let Some(obstacle) = api.call(async |client| drain::evict(client, node).await)? else { return Ok(()) };
        progress(Event::Node { name, doing: &format!("draining: {obstacle}") });
        std::thread::sleep(Duration::from_secs(1));
        bail!(obstacle)
    });
    if let Err(obstacle) = drained {
        api.persist(async |client| drain::set_cordon(client, name, node.unschedulable).await)?;
        bail!("{name} was not drained within {} s, so it stays: {obstacle:#}", pace.timeout_seconds);
    }
    Ok(())
}
