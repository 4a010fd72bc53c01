//! Waits for the workers that the cloud starts, and helps those that are stuck.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use kubeplumb_clouds::Inspection;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{NodeInfo, join_token, list_nodes};
use kubeplumb_infra::{Host, Machine, Unreachable, each_in_parallel, in_parallel};
use kubeplumb_plan::{Action, Plan};
use kubeplumb_protocol::paths::JOINED;
use kubeplumb_spec::Spec;

use crate::api::Api;
use crate::cloud::user_data;
use crate::{ClusterHandle, Event, Progress, bootstrap};

/// From when the last worker joined, for the next to boot and join.
const JOINING: Duration = Duration::from_secs(900);

fn has_joined(host: &Host) -> Result<bool> {
    Ok(!host.output(&["find", "/var/lib", "-maxdepth", "2", "-path", JOINED])?.is_empty())
}

/// Of the workers that have no report. One that cannot be asked is left out, since a bad image may never answer.
pub fn once_joined(outdated: &[Inspection], nodes: &[NodeInfo], cluster: &ClusterHandle) -> BTreeSet<String> {
    let has_report = |name: &String| nodes.iter().any(|node| node.name == *name && node.report.is_some());
    let doubtful = outdated.iter().filter(|it| it.group != CONTROL_PLANE && !has_report(&it.name));
    let ask = |Inspection { name, .. }: &Inspection| {
        cluster.infra.connect(name).and_then(|host| has_joined(&host)).unwrap_or(false).then(|| name.clone())
    };
    in_parallel(doubtful.collect(), ask).into_iter().flatten().collect()
}

/// A worker that is no node yet may have had its Node deleted, or have user data whose token or program is gone.
fn assist(plan: &Plan, spec: &Spec, cluster: &ClusterHandle, api: &Api) -> Result<()> {
    let planned: BTreeSet<&String> = plan.machines_to(Action::Create).map(|machine| &machine.name).collect();
    let mut stuck = cluster.machines()?;
    stuck.retain(|it| it.group != CONTROL_PLANE && planned.contains(&it.name));
    if stuck.is_empty() {
        return Ok(());
    }
    let scripts = user_data::planned(plan, spec, cluster)?.user_data;
    let nodes: BTreeSet<String> = api.retry(list_nodes)?.into_iter().map(|node| node.name).collect();
    let assist = |machine: &Machine| {
        let host = cluster.infra.connect(&machine.name)?;
        if !has_joined(&host)? {
            let script = cluster.home.scratch_file()?;
            fs_err::write(script.path(), &scripts[&machine.group])?;
            return host.output_with(&["sh"], script.reopen()?).map(drop);
        }
        if nodes.contains(&machine.name) {
            return Ok(());
        }
        bootstrap::reserve(machine, &host, &plan.desired.groups[&machine.group].bundle, true, api)?;
        host.output(&["systemctl", "restart", "kubelet.service"]).map(drop)
    };
    each_in_parallel(&stuck, |machine| match assist(machine) {
        // It may still be booting.
        Err(error) if error.is::<Unreachable>() => Ok(()),
        other => other,
    })
}

pub fn wait(plan: &Plan, spec: &Spec, cluster: &ClusterHandle, api: &Api, progress: Progress) -> Result<()> {
    let account = cluster.cloud().context("no cloud makes the machines")?;
    assist(plan, spec, cluster, api)?;
    let (mut moved, mut asked, mut fewest_missing) = (Instant::now(), Instant::now(), usize::MAX);
    let leaving: BTreeSet<&String> = plan.machines_to(Action::Delete).map(|machine| &machine.name).collect();
    let awaited = plan.successor.as_ref().map_or_else(|| spec.clone(), |successor| successor.in_spec(spec));
    loop {
        let (status, nodes) = (account.status()?, api.retry(list_nodes)?);
        let mut missing = kubeplumb_plan::machines::in_cloud(&awaited, &status, &nodes, BTreeSet::new(), &[]);
        missing.retain(|it| it.action == Action::Create && it.group != CONTROL_PLANE && !leaving.contains(&it.name));
        let names: Vec<&str> = missing.iter().map(|machine| machine.name.as_str()).collect();
        for &name in names.iter().filter(|name| !name.ends_with('*')) {
            progress(Event::Node { name, doing: "booting and joining" });
        }
        if names.len() < fewest_missing {
            (moved, fewest_missing) = (Instant::now(), names.len());
        }
        match names.iter().find(|name| !name.ends_with('*')) {
            _ if names.is_empty() => return api.retry(join_token::revoke_previous),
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
