//! Replaces kubeplumb on the nodes, ahead of anything that only the new one can read.

use std::collections::BTreeSet;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use kubeplumb_cluster::rollout::Rollout;
use kubeplumb_cluster::{NodeInfo, Program, SigningKey, State, members};

use super::wait::STARTUP;
use super::{follow, on_reachable, stage};
use crate::api::retry;
use crate::plan::{Plan, Running};
use crate::{Event, Guard, Progress, Site, version};

/// Returns how the rollout ended.
pub fn roll_out(
    plan: &Plan,
    running: &Running,
    site: &Site,
    (key, guard): (&SigningKey, Guard),
    progress: Progress,
) -> Result<Rollout> {
    let (Running { api, snapshot, .. }, digests) = (running, Mutex::new(BTreeSet::new()));
    on_reachable(&plan.agents.by_release, progress, |name| {
        progress(Event::Node { name, doing: "receiving kubeplumb" });
        let digest = stage::kubeplumb(site, name)?;
        digests.lock().expect("noting a digest cannot panic").insert(digest);
        Ok(())
    })?;
    let release =
        plan.agents_release(snapshot, Program { version: version::own().into(), digests: digests.into_inner()? })?;
    let (sequence, turn_seconds) = (release.sequence, release.strategy.timeout_seconds);
    progress(Event::Step(&format!("publishing release {sequence}, which has only the new kubeplumb")));
    api.call(async |client| snapshot.history.publish(client, release, key, &snapshot.members).await)?;
    drop(guard);
    follow::rollout(api, site, sequence, turn_seconds, progress)
}

/// For those that take no turn. Each still goes back by itself if the new program does not work.
pub fn replace_directly(plan: &Plan, running: &Running, site: &Site, progress: Progress) -> Result<()> {
    let held = running.snapshot.members.iter().filter(|it| it.report.as_ref().is_some_and(|report| report.held));
    let held: BTreeSet<_> = held.map(|member| &member.name).collect();
    on_reachable(plan.agents.direct.iter().filter(|name| !held.contains(name)), progress, |name| {
        progress(Event::Node { name, doing: "replacing kubeplumb" });
        let digest = stage::kubeplumb(site, name)?;
        site.output(name, &[&stage::on_node(&digest), "node", "replace", &digest])?;
        // One that fails is named with the proof.
        let _ = retry(STARTUP / 3, || {
            let member = running.api.call(members)?.into_iter().find(|member| member.name == *name);
            let report = member.and_then(|member| member.report).unwrap_or_default();
            ensure!(report.kubeplumb == version::own() && report.state != State::Applying);
            Ok(())
        });
        Ok(())
    })
}

/// A line for each node that was to get this kubeplumb, and has not.
pub fn left_behind(plan: &Plan, running: &Running) -> Result<Vec<String>> {
    let planned: BTreeSet<_> = plan.agents.by_release.iter().chain(&plan.agents.direct).collect();
    let members = if planned.is_empty() { Vec::new() } else { running.api.retry(members)? };
    let line = |NodeInfo { name, report, .. }| {
        let runs = report.filter(|report| planned.contains(&name) && report.kubeplumb != version::own())?.kubeplumb;
        Some(format!("{name}: it still runs kubeplumb {runs}; apply again once it is up, in reach and not held"))
    };
    Ok(members.into_iter().filter_map(line).collect())
}
