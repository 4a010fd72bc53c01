//! Waits for the workers that the cloud starts, and helps those that are stuck.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use kubeplumb_cluster::members;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_infra::{CloudAccount, Machine, Unreachable};
use kubeplumb_node::bootstrap::JOINED;
use kubeplumb_spec::Spec;

use crate::api::Api;
use crate::apply::{in_parallel, join};
use crate::desired::ENDPOINT;
use crate::plan::{Action, Plan};
use crate::{Event, Progress, Site};

/// From when the last worker joined, for the next to boot and join.
const JOINING: Duration = Duration::from_secs(900);

/// A worker that is no node yet may have had its Node deleted, or have user data whose token or program is gone.
pub fn assist(plan: &Plan, spec: &Spec, site: &Site, account: &CloudAccount, api: &Api) -> Result<()> {
    let planned: BTreeSet<&String> = plan.machines_to(Action::Create).map(|machine| &machine.name).collect();
    let mut stuck = site.machines()?;
    stuck.retain(|it| it.group != CONTROL_PLANE && planned.contains(&it.name));
    if stuck.is_empty() {
        return Ok(());
    }
    let works = plan.works.as_ref().context("the plan has nothing for the cloud")?;
    let scripts = works.infra_spec(spec, site, account, &plan.desired.fixed[ENDPOINT])?.user_data;
    let nodes: BTreeSet<String> = api.retry(members)?.into_iter().map(|member| member.name).collect();
    let assist = |machine: &Machine| {
        if site.output(&machine.name, &["find", "/var/lib", "-maxdepth", "2", "-path", JOINED])?.is_empty() {
            return site.feed(&machine.name, &["sh"], scripts[&machine.group].as_bytes()).map(drop);
        }
        if nodes.contains(&machine.name) {
            return Ok(());
        }
        join::reserve(machine, &plan.desired.groups[&machine.group], site, api)?;
        site.output(&machine.name, &["systemctl", "restart", "kubelet.service"]).map(drop)
    };
    in_parallel(&stuck, |machine| match assist(machine) {
        // It may still be booting.
        Err(error) if error.is::<Unreachable>() => Ok(()),
        other => other,
    })
}

pub fn wait(plan: &Plan, spec: &Spec, account: &CloudAccount, api: &Api, progress: Progress) -> Result<()> {
    let (mut moved, mut asked, mut fewest_missing) = (Instant::now(), Instant::now(), usize::MAX);
    let leaving: BTreeSet<&String> = plan.machines_to(Action::Delete).map(|machine| &machine.name).collect();
    loop {
        let mut missing = super::plan::machines(spec, &account.status()?, &api.retry(members)?, BTreeSet::new());
        missing.retain(|it| it.action == Action::Create && it.group != CONTROL_PLANE && !leaving.contains(&it.name));
        let names: Vec<&str> = missing.iter().map(|machine| machine.name.as_str()).collect();
        for &name in names.iter().filter(|name| !name.ends_with('*')) {
            progress(Event::Node { name, doing: "booting and joining" });
        }
        if names.len() < fewest_missing {
            (moved, fewest_missing) = (Instant::now(), names.len());
        }
        match names.iter().find(|name| !name.ends_with('*')) {
            _ if names.is_empty() => return Ok(()),
            _ if moved.elapsed() < JOINING => sleep(Duration::from_secs(2)),
            Some(name) => {
                bail!("{} did not join; see `kubeplumb exec {name} -- journalctl -u kubeplumb-join`", names.join(", "))
            }
            None => bail!("the cloud has not started {}; see its scaling group's activity", names.join(", ")),
        }
        // The cloud limits how often it is asked.
        if asked.elapsed() > Duration::from_secs(if names.iter().any(|name| name.ends_with('*')) { 5 } else { 30 }) {
            account.forget_status();
            asked = Instant::now();
        }
    }
}
