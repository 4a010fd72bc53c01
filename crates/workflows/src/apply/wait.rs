//! Waits for the proof.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kubeplumb_cluster::health::{self, Parts};
use kubeplumb_cluster::names::{UNINITIALIZED_TAINT, UNPROVED_TAINT};
use kubeplumb_cluster::rollout::Rollout;
use kubeplumb_cluster::trial::Awaited;
use kubeplumb_cluster::{NodeInfo, State, jitter, members};
use kubeplumb_protocol::Verdict;
use kubeplumb_spec::{Plugin, Spec};

use super::follow::{self, NAMED};
use crate::api::{Api, pause, retry};
use crate::plan::{Plan, Running};
use crate::verify::{self, Row, Verification};
use crate::{Event, Progress, Site, cloud, workloads};

/// For a machine that has only just booted or joined.
pub const STARTUP: Duration = Duration::from_secs(180);

/// Returns the last verification, and what else is wrong with the nodes.
pub fn for_proof(
    plan: &Plan,
    Running { api, snapshot, proofs, faults, .. }: &Running,
    (site, spec): (&Site, Option<&Spec>),
    mut started: BTreeSet<String>,
    rollout: &mut Rollout,
    progress: Progress,
) -> Result<(Verification, Vec<String>)> {
    let has_network = spec.is_some_and(|spec| spec.network.plugin != Plugin::None);
    let answered = proofs;
    // With nothing done, the plan's own challenge is the proof.
    let is_idle = plan.is_empty() && snapshot.history.rollout == *rollout && started.is_empty();
    let mut seen = (is_idle && !snapshot.members.iter().any(NodeInfo::is_trying))
        .then(|| (snapshot.members.clone(), proofs.clone()));
    // While some are waited for, the others are left alone. The verdict rests on asking all at once.
    let mut left_alone = BTreeMap::new();
    let since = Instant::now();
    let veterans: BTreeSet<_> = snapshot.members.iter().filter(|it| it.report.is_some()).map(|it| &it.name).collect();
    loop {
        let (members, mut proofs) = match seen.take() {
            Some(seen) => seen,
            None => retry(STARTUP, || {
                let proofs =
                    api.challenge(api.call(members)?.iter().filter(|it| !left_alone.contains_key(&it.name)))?;
                // A halt is the verdict already.
                let nodes =
                    if rollout.halt.is_some() { api.call(members) } else { workloads::await_trials(api, &proofs) };
                Ok((nodes?, proofs))
            })?,
        };
        // A cloud's workers come by themselves, also when its autoscaler starts them.
        let newcomers = members.iter().filter(|member| plan.works.is_some() && !veterans.contains(&member.name));
        started.extend(newcomers.map(|member| member.name.clone()));
        let asked_all = left_alone.is_empty();
        proofs.append(&mut left_alone);
        let waited = since.elapsed();
        let awaited = Awaited::in_cluster(&plan.desired.fixed, rollout.best_trial_with(members.iter()));
        let mut verification = Verification::new(&plan.desired, &members, &proofs, awaited);
        verification.add_absent(&plan.desired, spec.map(|spec| verify::too_few(spec, &members)).unwrap_or_default());
        let trouble = |member: &NodeInfo| trouble(member, rollout, has_network);
        let failing = verification.failing_nodes();
        let (unwell, well): (Vec<&NodeInfo>, Vec<&NodeInfo>) =
            members.iter().partition(|member| trouble(member).is_some() || failing.contains(&*member.name));
        let is_control_plane_behind =
            members.iter().any(|it| it.is_control_plane() && it.report.is_some() && !it.runs(plan.desired.version()));
        let may_mend = |member: &&NodeInfo| {
            let state = member.state_for(rollout.release);
            // No worker is upgraded before all of the control plane is.
            let awaits_upgrade = matches!(state, Some(State::Waiting { .. })) && is_control_plane_behind;
            let is_stuck = state.is_some_and(|state| state.reason().is_some()) || awaits_upgrade && member.ready;
            let proof = proofs.get(&member.name);
            let is_slow = answered.contains_key(&member.name);
            match started.contains(&member.name) {
                _ if is_stuck || proof.is_some_and(|proof| !proof.drift.is_empty()) => false,
                true => waited < STARTUP && (rollout.halt.is_none() || trouble(member).is_some()),
                false => waited < STARTUP / 6 && rollout.halt.is_none() && (proof.is_some() || is_slow),
            }
        };
        if unwell.iter().any(may_mend) {
            unwell.iter().take(NAMED).for_each(|it| progress(Event::Node { name: &it.name, doing: "proving" }));
            left_alone = well.iter().filter_map(|member| proofs.remove_entry(&member.name)).collect();
            sleep(pause(since));
            *rollout = follow::rollout(api, site, rollout.release, plan.desired.turn_seconds(), progress)?;
            continue;
        }
        if !asked_all {
            continue;
        }

        for member in well.iter().filter(|member| started.contains(&member.name)) {
            progress(Event::NodeDone { name: &member.name, outcome: "proved" });
        }
        let problems = unwell.iter().filter_map(|member| Some(format!("{}: {}", member.name, trouble(member)?)));
        let mut problems: Vec<String> = problems.collect();
        problems.extend(rollout.quorum_warning.clone());
        if rollout.halt.is_some() {
            let had: BTreeMap<_, _> =
                snapshot.members.iter().filter_map(|it| Some((&it.name, &it.report.as_ref()?.bundle))).collect();
            let has_changed = |member: &&NodeInfo| {
                member.report.as_ref().zip(had.get(&member.name)).is_some_and(|(now, had)| now.bundle != **had)
            };
            let keepers = members.iter().filter(has_changed);
            problems.extend(
                keepers.map(|it| format!("{}: it keeps this release; `kubeplumb rollback` undoes that", it.name)),
            );
        }
        if unwell.is_empty() && rollout.halt.is_none() && rollout.add_ons != plan.desired.version() {
            progress(Event::Step("upgrading kube-proxy and CoreDNS"));
            let upgraded = retry(STARTUP, || {
                let Rollout { add_ons, add_on_failure, .. } = api.call(Rollout::read)?;
                ensure!(add_ons == plan.desired.version(), add_on_failure.unwrap_or("the controller is silent".into()));
                Ok(())
            });
            problems.extend(upgraded.err().map(|cause| format!("kube-proxy and CoreDNS are not upgraded: {cause:#}")));
        }
        if !is_idle || !faults.is_empty() {
            let parts = Parts { dns: !awaited.network && !awaited.services, ..Parts::of(&plan.desired.fixed) };
            let may_mend = unwell.is_empty() && rollout.halt.is_none();
            let time_limit = if is_idle { STARTUP / 12 } else { STARTUP / 2 };
            verification.faults =
                for_parts(api, parts, &members, if may_mend { time_limit } else { Duration::ZERO }, progress)?;
        }
        return Ok((verification, problems));
    }
}

/// The cloud's controller may have yet to win its lease, or its volume driver to start.
pub fn for_add_ons(plan: &Plan, api: &Api, may_mend: bool, progress: Progress) -> Result<Vec<Row>> {
    let began = Instant::now();
    loop {
        let rows = cloud::proof::of_add_ons(&plan.desired, api)?;
        match rows.iter().find(|row| row.seen.verdict != Verdict::Holds) {
            Some(row) if may_mend && began.elapsed() < STARTUP => {
                progress(Event::Node { name: &row.node, doing: &format!("waiting for {}", row.setting) });
            }
            _ => return Ok(rows),
        }
        sleep(Duration::from_secs(1));
    }
}

fn trouble(member: &NodeInfo, rollout: &Rollout, has_network: bool) -> Option<String> {
    let is_quoted_already = rollout.halt.as_ref().is_some_and(|halt| halt.node == member.name);
    let renewal_failure = member.report.as_ref().and_then(|report| report.renewal_failure.as_ref());
    match member.state_for(rollout.release) {
        _ if is_quoted_already => None,
        Some(state) if state.reason().is_some() => Some(format!("{}: {}", state.word(), state.reason()?)),
        Some(State::Waiting { .. } | State::Applying) if rollout.halt.is_none() => {
            Some(format!("it has not taken release {}", rollout.release))
        }
        _ if renewal_failure.is_some() => Some(format!("its certificates were not renewed: {}", renewal_failure?)),
        _ if member.taints.iter().any(|taint| taint.key == UNINITIALIZED_TAINT) => {
            Some("the cloud's controller has not initialised it".into())
        }
        _ if has_network && !member.ready => Some("it is not Ready".into()),
        _ if member.taints.iter().any(|taint| taint.key == UNPROVED_TAINT) => Some("it is not yet proved".into()),
        // One that has left the spec has no row in the proof.
        Some(State::Current) if !member.has_current_labels() => Some("it has its old labels and taints".into()),
        _ => member.cordoned_by_controller.then(|| "it is still cordoned".into()),
    }
}

/// Returns the faults that remain.
fn for_parts(
    api: &Api,
    parts: Parts,
    members: &[NodeInfo],
    timeout: Duration,
    progress: Progress,
) -> Result<Vec<String>> {
    let (began, mut said) = (Instant::now(), false);
    loop {
        let faults = api.retry(async |client| health::faults(client, parts, members).await)?;
        match faults.first().filter(|_| began.elapsed() < timeout) {
            None => return Ok(faults),
            Some(fault) if began.elapsed().as_secs() > 2 && !std::mem::replace(&mut said, true) => {
                progress(Event::Step(&format!("waiting, since {fault}")));
            }
            Some(_) => sleep(pause(began).max(jitter::spread(members.len()))),
        }
    }
}

#[cfg(test)]
mod tests {
    use kubeplumb_cluster::Report;
    use kubeplumb_cluster::names::BUNDLE_LABEL;

    use super::*;

    #[test]
    fn a_node_is_not_done_before_its_old_labels_are_gone() {
        let marked = |bundle: &str| NodeInfo {
            report: Some(Report { bundle: "new".into(), state: State::Current, ..Report::default() }),
            labels: [(BUNDLE_LABEL.into(), bundle.into())].into(),
            ..NodeInfo::default()
        };
        assert!(trouble(&marked("old"), &Rollout::default(), false).unwrap().contains("old labels"));
        assert_eq!(trouble(&marked("new"), &Rollout::default(), false), None);
    }
}
