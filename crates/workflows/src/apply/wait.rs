//! Waits for the proof.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kubeplumb_cluster::backoff::{pause, retry};
use kubeplumb_cluster::health::{self, Parts};
use kubeplumb_cluster::names::{UNINITIALIZED_TAINT, UNPROVED_TAINT};
use kubeplumb_cluster::rollout::Rollout;
use kubeplumb_cluster::trial::Awaited;
use kubeplumb_cluster::{NodeInfo, State, jitter, list_nodes};
use kubeplumb_plan::Observed;
use kubeplumb_protocol::Verdict;
use kubeplumb_spec::{Plugin, Spec};

use super::follow::{self, NAMED};
use crate::add_ons::survey::unpack;
use crate::api::{Api, STARTUP};
use crate::apply::context::Running;
use crate::verify::{self, Row, Verification};
use crate::{Event, Progress, workloads};

/// Returns the last verification, and what else is wrong with the nodes.
pub fn for_proof(
    running: Running,
    spec: Option<&Spec>,
    mut started: BTreeSet<String>,
    rollout: &mut Rollout,
    has_failed_add_on: bool,
) -> Result<(Verification, Vec<String>)> {
    let Running { plan, api, progress, .. } = running;
    let Observed { snapshot, proofs, faults, .. } = &plan.observed;
    let brings_network =
        !plan.add_ons.is_empty() && plan.desired.add_ons.values().flat_map(unpack).any(|it| it.brings_network());
    let has_network = brings_network || spec.is_some_and(|spec| spec.network.plugin != Plugin::None);
    let answered = proofs;
    // With nothing done, the plan's own challenge is the proof.
    let is_idle = plan.is_empty() && snapshot.history.rollout == *rollout && started.is_empty();
    let mut seen =
        (is_idle && !snapshot.nodes.iter().any(NodeInfo::is_trying)).then(|| (snapshot.nodes.clone(), proofs.clone()));
    // While some are waited for, the others are left alone. The verdict rests on asking all at once.
    let mut left_alone = BTreeMap::new();
    let since = Instant::now();
    let veterans: BTreeSet<_> = snapshot.nodes.iter().filter(|it| it.report.is_some()).map(|it| &it.name).collect();
    loop {
        let (nodes, mut proofs) = match seen.take() {
            Some(seen) => seen,
            None => retry(STARTUP, || {
                let proofs =
                    api.challenge(api.call(list_nodes)?.iter().filter(|it| !left_alone.contains_key(&it.name)))?;
                // A halt is the verdict already.
                let nodes =
                    if rollout.halt.is_some() { api.call(list_nodes) } else { workloads::await_trials(api, &proofs) };
                Ok((nodes?, proofs))
            })?,
        };
        // A cloud's workers come by themselves, also when its autoscaler starts them.
        let newcomers = nodes.iter().filter(|node| plan.observed.cloud.is_some() && !veterans.contains(&node.name));
        started.extend(newcomers.map(|node| node.name.clone()));
        let asked_all = left_alone.is_empty();
        proofs.append(&mut left_alone);
        let waited = since.elapsed();
        let awaited = Awaited::in_cluster(&plan.desired.fixed, rollout.best_trial_with(nodes.iter()));
        let awaited = Awaited { network: awaited.network && !brings_network, ..awaited };
        let mut verification = Verification::new(&plan.desired, &nodes, &proofs, awaited);
        verification.settings.extend(spec.iter().flat_map(|spec| verify::upkeep::backups(spec, &nodes)));
        verification.settings.extend(verify::upkeep::reboots(&plan.desired.reboots, &nodes));
        verification.add_absent(&plan.desired, spec.map(|spec| verify::too_few(spec, &nodes)).unwrap_or_default());
        let trouble = |node: &NodeInfo| trouble(node, rollout, has_network);
        let failing = verification.failing_nodes();
        let (unwell, well): (Vec<&NodeInfo>, Vec<&NodeInfo>) =
            nodes.iter().partition(|node| trouble(node).is_some() || failing.contains(&*node.name));
        let is_control_plane_behind =
            nodes.iter().any(|it| it.is_control_plane() && it.report.is_some() && !it.runs(plan.desired.version()));
        let is_hopeful = rollout.halt.is_none() && !has_failed_add_on;
        let may_mend = |node: &&NodeInfo| {
            let state = node.state_for(rollout.release);
            // No worker is upgraded before all of the control plane is.
            let awaits_upgrade = matches!(state, Some(State::Waiting { .. })) && is_control_plane_behind;
            let is_stuck = state.is_some_and(|state| state.reason().is_some()) || awaits_upgrade && node.ready;
            let proof = proofs.get(&node.name);
            let is_slow = answered.contains_key(&node.name);
            match started.contains(&node.name) || spec.is_some_and(|spec| verify::upkeep::is_awaited(spec, node)) {
                _ if is_stuck || proof.is_some_and(|proof| !proof.drift.is_empty()) => false,
                true => waited < STARTUP && (is_hopeful || trouble(node).is_some()),
                false => waited < STARTUP / 6 && is_hopeful && (proof.is_some() || is_slow),
            }
        };
        if unwell.iter().any(may_mend) {
            unwell.iter().take(NAMED).for_each(|it| progress(Event::Node { name: &it.name, doing: "proving" }));
            left_alone = well.iter().filter_map(|node| proofs.remove_entry(&node.name)).collect();
            sleep(pause(since));
            *rollout = follow::rollout(running, rollout.release)?;
            continue;
        }
        if !asked_all {
            continue;
        }

        for node in well.iter().filter(|node| started.contains(&node.name)) {
            progress(Event::NodeDone { name: &node.name, outcome: "proved" });
        }
        let problems = unwell.iter().filter_map(|node| Some(format!("{}: {}", node.name, trouble(node)?)));
        let mut problems: Vec<String> = problems.collect();
        problems.extend(rollout.quorum_warning.clone());
        if rollout.halt.is_some() {
            let had: BTreeMap<_, _> =
                snapshot.nodes.iter().filter_map(|it| Some((&it.name, &it.report.as_ref()?.bundle))).collect();
            let has_changed = |node: &&NodeInfo| {
                node.report.as_ref().zip(had.get(&node.name)).is_some_and(|(now, had)| now.bundle != **had)
            };
            let keepers = nodes.iter().filter(has_changed);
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
                for_parts(api, parts, &nodes, if may_mend { time_limit } else { Duration::ZERO }, progress)?;
        }
        return Ok((verification, problems));
    }
}

/// A DaemonSet's pod on a new node may have yet to become ready, or the cloud's controller to win its lease.
pub fn for_add_ons(Running { plan, api, progress, .. }: Running, may_mend: bool) -> Result<Vec<Row>> {
    let began = Instant::now();
    loop {
        let mut rows = verify::add_ons::rows(&plan.desired, api)?;
        rows.extend(verify::cloud::add_ons(&plan.desired, api)?);
        match rows.iter().find(|row| row.seen.verdict != Verdict::Holds && !row.is_excused) {
            Some(row) if may_mend && began.elapsed() < STARTUP => {
                progress(Event::Node { name: &row.node, doing: &format!("waiting for {}", row.setting) });
            }
            _ => return Ok(rows),
        }
        sleep(pause(began));
    }
}

fn trouble(node: &NodeInfo, rollout: &Rollout, has_network: bool) -> Option<String> {
    let is_quoted_already = rollout.halt.as_ref().is_some_and(|halt| halt.node == node.name);
    let renewal_failure = node.report.as_ref().and_then(|report| report.renewal_failure.as_ref());
    match node.state_for(rollout.release) {
        _ if is_quoted_already => None,
        Some(state) if state.reason().is_some() => Some(format!("{}: {}", state.word(), state.reason()?)),
        Some(State::Waiting { .. } | State::Applying) if rollout.halt.is_none() => {
            Some(format!("it has not taken release {}", rollout.release))
        }
        _ if renewal_failure.is_some() => Some(format!("its certificates were not renewed: {}", renewal_failure?)),
        _ if node.taints.iter().any(|taint| taint.key == UNINITIALIZED_TAINT) => {
            Some("the cloud's controller has not initialised it".into())
        }
        _ if has_network && !node.ready => Some("it is not Ready".into()),
        _ if node.taints.iter().any(|taint| taint.key == UNPROVED_TAINT) => Some("it is not yet proved".into()),
        // One that has left the spec has no row in the proof.
        Some(State::Current) if !node.has_current_labels() => Some("it has its old labels and taints".into()),
        _ => node.cordoned_by_controller.then(|| "it is still cordoned".into()),
    }
}

/// Returns the faults that remain.
fn for_parts(
    api: &Api,
    parts: Parts,
    nodes: &[NodeInfo],
    timeout: Duration,
    progress: Progress,
) -> Result<Vec<String>> {
    let (began, mut said) = (Instant::now(), false);
    loop {
        let faults = api.retry(async |client| health::faults(client, parts, nodes).await)?;
        match faults.first().filter(|_| began.elapsed() < timeout) {
            None => return Ok(faults),
            Some(fault) if began.elapsed().as_secs() > 2 && !std::mem::replace(&mut said, true) => {
                progress(Event::Step(&format!("waiting, since {fault}")));
            }
            Some(_) => sleep(pause(began).max(jitter::spread(nodes.len()))),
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
