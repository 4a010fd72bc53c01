//! A trial: new pods, one after another, until one passes or their failures have lasted long enough to be believed.

use std::sync::atomic::Ordering;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use kubeplumb_cluster::trial::Surroundings;
use kubeplumb_node::live::without_secrets;
use kubeplumb_node::trial_check::{Resolver, TrialCheck};
use kubeplumb_protocol::Trial;
use kubeplumb_protocol::TrialOutcome::{self, Full, NoDns, NoNetwork, NoPod, NoService, Passed};

use super::pod::{Prober, Stalled, Timeouts, TrialPod};

#[derive(Clone, Copy)]
pub struct Limits {
    /// The outcome that is good enough.
    pub goal: TrialOutcome,
    /// How long failures must last.
    pub grace: Duration,
    pub timeouts: Timeouts,
    /// The node has had a pod network, so one that is missing may be about to return.
    pub awaits_network: bool,
}

pub fn run(prober: &Prober, limits: Limits) -> Trial {
    let mut first_failure = None;
    loop {
        let (trial, is_final) = attempt(prober, limits);
        // The grace begins with the first failure, so that one pod's error is never enough.
        let has_lasted = first_failure.is_some_and(|first: Instant| first.elapsed() > limits.grace);
        if trial.outcome >= limits.goal || is_final || has_lasted || prober.is_cancelled() {
            return Trial { detail: without_secrets(trial.detail), ..trial };
        }
        prober.has_doubts.store(true, Ordering::Relaxed);
        let pause = Instant::now()
            + (first_failure.get_or_insert_with(Instant::now).elapsed() / 4).max(Duration::from_millis(300));
        while Instant::now() < pause && !prober.is_cancelled() {
            sleep(Duration::from_millis(50));
        }
    }
}

/// Also returns whether another pod would be pointless.
fn attempt(prober: &Prober, limits: Limits) -> (Trial, bool) {
    if prober.cri.status().is_ok_and(|status| !status.network_ready) {
        return (NoNetwork.because("the node has no pod network yet, so no pod was tried"), !limits.awaits_network);
    }
    let pod = match TrialPod::start(prober, limits.timeouts) {
        Ok(pod) => pod,
        Err(error) => return (NoPod.because(format!("a new pod did not start: {error:#}")), error.is::<Stalled>()),
    };
    let Surroundings { service, peers, peers_refuse, .. } = pod.surroundings.clone();
    let Some(service) = service else {
        return (NoDns.because("a new pod started, and cluster DNS has no pod that is ready"), false);
    };
    let trial_check = TrialCheck::Reach { service: service.clone(), peers: peers.clone(), peers_refuse };
    let began = Instant::now();
    loop {
        match pod.run(&trial_check).map(|reached| reached.and_then(|()| kube_proxy_runs(prober))) {
            Err(error) => return (NoPod.because(format!("a new pod did not run a program: {error:#}")), false),
            Ok(Ok(())) => break,
            Ok(Err(error)) if began.elapsed().as_secs() >= 3 || limits.goal < Full || prober.is_cancelled() => {
                return (NoService.because(format!("a new pod started, and Services do not work: {error:#}")), false);
            }
            Ok(Err(_)) => sleep(Duration::from_millis(200)),
        }
    }
    let reached =
        format!("resolved and reached {service}{}", if peers.is_empty() { "" } else { ", and a pod on another node" });
    let trial = match pod.is_borrowed() {
        true => Full.because(format!("the node runs its `maxPods`, so the network of one of those {reached}")),
        false => Passed.because(format!("a new pod {reached}")),
    };
    (Trial { forbidden: super::policy::try_forbidden(prober, &pod), ..trial }, true)
}

/// Its old rules keep old Services working long after it has stopped.
fn kube_proxy_runs(prober: &Prober) -> Result<()> {
    let containers = prober.cri.kube_proxy()?;
    let Some(newest) = containers.first() else { return Ok(()) };
    if newest.has_exited() {
        bail!("kube-proxy exited: {}", prober.cri.details(newest)?.error_line());
    }
    let has_lasted = newest.attempt() == 0 || newest.created() + Duration::from_secs(2) < SystemTime::now();
    ensure!(newest.is_running() && has_lasted, "kube-proxy is starting again");
    Ok(())
}

/// Runs inside the trial pod. Returns what went wrong, if anything.
pub fn check_in_pod(check: &str) -> Result<Option<String>> {
    const TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";
    fs_err::read(TOKEN).context("it lacks its service account's token")?;
    let outcome = serde_json::from_str::<TrialCheck>(check)?.run(&Resolver::of_this_pod()?);
    Ok(outcome.err().map(|error| format!("{error:#}")))
}
