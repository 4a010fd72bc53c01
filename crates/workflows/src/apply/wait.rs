//! Follows the controller's rollout, then waits for the proof.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Client;
use kubeplumb_cluster::names::UNPROVED_TAINT;
use kubeplumb_cluster::rollout::{Rollout, Step};
use kubeplumb_cluster::{Member, Pace, State, members};
use kubeplumb_spec::{Plugin, Spec};

use crate::api::{Api, retry};
use crate::plan::{Plan, Running};
use crate::verify::Verification;
use crate::{Event, Progress};

/// For a machine that has only just booted or joined.
pub const STARTUP: Duration = Duration::from_secs(180);

pub fn for_rollout(api: &Api, release: u64, pace: Pace, progress: Progress) -> Result<Rollout> {
    let mut last = Rollout::default();
    let mut changed = Instant::now();
    let mut shown = BTreeSet::new();
    loop {
        // The release may be restarting the only API server.
        let seen = api.call(async |client| anyhow::Ok((Rollout::read(client).await?, members(client).await?)));
        if let Ok((rollout, members)) = &seen {
            ensure!(rollout.release <= release, "release {} has superseded this one", rollout.release);
            if rollout.release == release {
                members.iter().for_each(|member| show(member, rollout, &mut shown, progress));
                // A node that is overdue may be about to say why.
                let halted = rollout.halt.as_ref().and_then(|halt| members.iter().find(|it| it.name == halt.node));
                let mut rollout = rollout.clone();
                match (halted.filter(|it| !it.is_down()).and_then(|it| it.state_for(release)), &mut rollout.halt) {
                    (Some(State::Failed(reason)), Some(halt)) => halt.reason.clone_from(reason),
                    (Some(State::Applying), _) => rollout.settled &= rollout == last && changed.elapsed() > STARTUP / 2,
                    _ => {}
                }
                if rollout.settled {
                    return Ok(rollout);
                }
            }
            if *rollout != last {
                (last, changed) = (rollout.clone(), Instant::now());
            }
        }
        let turn = if last.release == release || seen.is_err() { pace.timeout_seconds } else { 0 };
        if changed.elapsed() > STARTUP / 2 + Duration::from_secs(turn) {
            seen.context("the API has not come back; the rollout goes on without this command")?;
            let cause = last.refusal.as_deref().unwrap_or("see kubeplumb-controller.service on a control-plane node");
            bail!("release {release} is published, and the controller does not move it on: {cause}");
        }
        sleep(Duration::from_millis(150));
    }
}

/// Says nothing of a node that had nothing to do.
fn show(member: &Member, rollout: &Rollout, shown: &mut BTreeSet<String>, progress: Progress) {
    let name = &member.name;
    let doing = match (member.state_for(rollout.release), rollout.slots.get(name).map(|slot| &slot.step)) {
        (Some(State::Waiting { .. }), Some(Step::Draining(obstacle))) => &format!("draining: {obstacle}"),
        (Some(State::Waiting { .. }), None) => "waiting for its turn",
        (Some(State::Waiting { .. } | State::Applying), _) => "applying",
        (Some(state), _) => {
            if shown.remove(name) {
                let outcome = if *state == State::Current { "applied" } else { state.word() };
                progress(Event::NodeDone { name, outcome });
            }
            return;
        }
        (None, _) => return,
    };
    shown.insert(name.clone());
    progress(Event::Node { name, doing });
}

/// Returns the last verification, and what else is wrong with the nodes.
pub fn for_proof(
    plan: &Plan,
    Running { api, snapshot, proofs, .. }: &Running,
    spec: Option<&Spec>,
    started: &BTreeSet<String>,
    rollout: &mut Rollout,
    progress: Progress,
) -> Result<(Verification, Vec<String>)> {
    let has_network = spec.is_some_and(|spec| spec.network.plugin != Plugin::None);
    let (began, answered) = (Instant::now(), proofs);
    // With nothing done, the plan's own challenge is the proof.
    let mut seen = (plan.is_empty() && snapshot.ledger.rollout == *rollout && started.is_empty())
        .then(|| (snapshot.members.clone(), proofs.clone()));
    loop {
        let (members, proofs) = match seen.take() {
            Some(seen) => seen,
            None => retry(STARTUP, || {
                let proofs = api.challenge(&api.call(members)?)?;
                Ok((api.call(members)?, proofs))
            })?,
        };
        let verification = Verification::new(&plan.desired, spec, &members, &proofs);
        let trouble = |member: &Member| trouble(member, rollout, has_network);
        let unwell: Vec<&Member> = members
            .iter()
            .filter(|member| trouble(member).is_some() || !verification.passed_on(&member.name))
            .collect();
        let may_mend = |member: &&Member| {
            let is_stuck = member.state_for(rollout.release).is_some_and(|state| state.reason().is_some());
            let proof = proofs.get(&member.name);
            let is_slow = answered.contains_key(&member.name);
            match started.contains(&member.name) {
                _ if is_stuck || proof.is_some_and(|proof| !proof.drift.is_empty()) => false,
                true => began.elapsed() < STARTUP && (rollout.halt.is_none() || trouble(member).is_some()),
                false => began.elapsed() < STARTUP / 6 && rollout.halt.is_none() && (proof.is_some() || is_slow),
            }
        };
        if unwell.iter().any(may_mend) {
            unwell.iter().for_each(|member| progress(Event::Node { name: &member.name, doing: "proving" }));
            sleep(Duration::from_millis(400));
            *rollout = for_rollout(api, rollout.release, plan.desired.pace, progress)?;
            continue;
        }

        for member in members.iter().filter(|member| started.contains(&member.name) && !unwell.contains(member)) {
            progress(Event::NodeDone { name: &member.name, outcome: "proved" });
        }
        let problems = unwell.iter().filter_map(|member| Some(format!("{}: {}", member.name, trouble(member)?)));
        let mut problems: Vec<String> = problems.collect();
        problems.extend(rollout.quorum_warning.clone());
        if unwell.is_empty() && rollout.halt.is_none() && rollout.add_ons != plan.desired.version() {
            progress(Event::Step("upgrading kube-proxy and CoreDNS"));
            let upgraded = retry(STARTUP, || {
                let Rollout { add_ons, add_on_failure, .. } = api.call(Rollout::read)?;
                ensure!(add_ons == plan.desired.version(), add_on_failure.unwrap_or("the controller is silent".into()));
                Ok(())
            });
            problems.extend(upgraded.err().map(|cause| format!("kube-proxy and CoreDNS are not upgraded: {cause:#}")));
        }
        if unwell.is_empty() && !started.is_empty() && has_network && spec.is_some_and(|spec| spec.network.kube_proxy) {
            progress(Event::Step("waiting for kube-proxy and cluster DNS"));
            // They are not declared settings, and a spec's taints may leave them no node.
            if let Err(missing) = retry(STARTUP / 2, || api.call(add_ons_run)) {
                progress(Event::Step(&format!("warning: {missing:#}")));
            }
        }
        return Ok((verification, problems));
    }
}

fn trouble(member: &Member, rollout: &Rollout, has_network: bool) -> Option<String> {
    let is_quoted_already = rollout.halt.as_ref().is_some_and(|halt| halt.node == member.name);
    let renewal_failure = member.report.as_ref().and_then(|report| report.renewal_failure.as_ref());
    match member.state_for(rollout.release) {
        _ if is_quoted_already => None,
        Some(state) if state.reason().is_some() => Some(format!("{}: {}", state.word(), state.reason()?)),
        Some(State::Waiting { .. } | State::Applying) if rollout.halt.is_none() => {
            Some(format!("it has not taken release {}", rollout.release))
        }
        _ if renewal_failure.is_some() => Some(format!("its certificates were not renewed: {}", renewal_failure?)),
        _ if has_network && !member.ready => Some("it is not Ready".into()),
        _ if member.taints.iter().any(|taint| taint.key == UNPROVED_TAINT) => Some("it is not yet proved".into()),
        _ => member.cordoned_by_controller.then(|| "it is still cordoned".into()),
    }
}

async fn add_ons_run(client: &Client) -> Result<()> {
    let proxy = kube::Api::<DaemonSet>::namespaced(client.clone(), "kube-system").get("kube-proxy").await?;
    let (generation, proxy) = (proxy.metadata.generation, proxy.status.unwrap_or_default());
    let ready = proxy.number_ready.min(proxy.updated_number_scheduled.unwrap_or_default());
    ensure!(
        proxy.observed_generation == generation && ready >= proxy.desired_number_scheduled.max(1),
        "kube-proxy is not ready on every node"
    );
    let dns = kube::Api::<Deployment>::namespaced(client.clone(), "kube-system").get("coredns").await?;
    ensure!(dns.status.and_then(|status| status.ready_replicas) > Some(0), "no CoreDNS pod is ready");
    // No pod can be made before this exists.
    kube::Api::<ServiceAccount>::namespaced(client.clone(), "default").get("default").await?;
    Ok(())
}
