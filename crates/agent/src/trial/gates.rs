//! Keeps a change open until a trial pod, the spec's checks and its soak have passed.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use kubeplumb_cluster::backoff::retry;
use kubeplumb_cluster::trial::Lead;
use kubeplumb_cluster::{Annotation, Order, Report, State, jitter};
use kubeplumb_node::change::Work;
use kubeplumb_node::live::{Baseline, Live, pod_capacity, without_secrets};
use kubeplumb_node::live_host::{Gatekeeper, LiveHost, time_limit};
use kubeplumb_node::trial_check::TrialCheck;
use kubeplumb_protocol::{Component, Reader, TrialOutcome, leaves_election};

use super::Trials;
use super::pod::{Prober, Timeouts, TrialPod};
use super::run::{Limits, run};

/// After an outage of the API, its clients' informers can back off for a minute, twice.
pub const START: Duration = Duration::from_secs(140);
const PATIENT: Timeouts = Timeouts { placing: START, starting: START };
pub const PLACING: Duration = Duration::from_secs(45);
/// How long new pods must fail before the change is blamed.
const GRACE: Duration = Duration::from_secs(10);
/// The kubelet and the workload's controller need about this long to report a pod that has failed.
const STATUS_DELAY: Duration = Duration::from_secs(3);
/// How long a check that has passed may fail.
const BLIP: Duration = Duration::from_secs(5);

impl Trials {
    fn limits(&self, work: &Work, goal: TrialOutcome, nodes: usize) -> Limits {
        // kube-proxy, cluster DNS and the pod network may first have to come back.
        let restarts_control_plane = work.restarts.iter().any(|reader| matches!(reader, Reader::StaticPod(_)));
        let grace = match work.upgrades || self.is_new && self.has_booted {
            true => time_limit(work),
            false if restarts_control_plane => GRACE * 3,
            false => GRACE,
        };
        // No workload gets a new pod while a bad scheduler or controller manager is given its time.
        let has_had_outage = self.is_new
            || work.upgrades
            || [Component::Etcd, Component::ApiServer].iter().any(|it| work.restarts.contains(&Reader::StaticPod(*it)));
        let timeouts = if has_had_outage || !restarts_control_plane {
            PATIENT
        } else {
            Timeouts { placing: PLACING + jitter::exchange(nodes), ..PATIENT }
        };
        Limits { goal, grace, timeouts, awaits_network: work.before.had_network }
    }

    /// How well the node is, with a trial if the change is to wait for one.
    pub fn baseline(&mut self, live: &mut Live, work: &Work, with_trial: bool) -> Baseline {
        let has_just_passed = self.has_just_passed(work.release);
        // One lost request must not excuse the change from everything.
        let measured = retry(GRACE, || Some(Baseline::measure(live)).filter(|it| it.had_api).context("no API"));
        let before = measured.unwrap_or_else(|_| Baseline::measure(live));
        if !with_trial {
            return before;
        }
        if has_just_passed && before.had_api {
            return Baseline { trial: Some(TrialOutcome::Passed), ..before };
        }
        // A repair must not wait long to see again that the node is broken.
        let time_limit = if self.last.is_none() || self.has_passed() { time_limit(work).min(START) } else { GRACE * 2 };
        let limits = Limits {
            goal: TrialOutcome::Full,
            grace: time_limit / 3,
            timeouts: Timeouts { placing: time_limit, starting: time_limit },
            awaits_network: false,
        };
        let trial = match Prober::of(live) {
            Ok(prober) if before.had_api => run(&prober, limits),
            Ok(_) => TrialOutcome::NoPod.because("a new pod could not be tried, since the API refuses the node"),
            Err(error) => TrialOutcome::NoPod.because(format!("{error:#}")),
        };
        Baseline { trial: Some(self.last.insert(trial).outcome), ..before }
    }

    fn try_pod(&mut self, host: &mut LiveHost, prober: &Prober, work: &Work) -> Result<()> {
        let goal = work.before.trial.map(TrialOutcome::owed_afterwards);
        let Some(goal) = goal.filter(|goal| *goal > TrialOutcome::NoNetwork) else { return Ok(()) };
        let trial = run(prober, self.limits(work, goal, prober.annotation::<Order>().unwrap_or_default().nodes));
        ensure!(trial.outcome >= goal, trial.detail);
        let capacity = host.live.node().as_ref().map_or(u32::MAX, pod_capacity);
        let has_filled = trial.outcome == TrialOutcome::Full && work.before.trial != Some(TrialOutcome::Full);
        ensure!(
            !has_filled || capacity >= work.before.pod_capacity,
            "a new pod did not start: the kubelet now takes only {capacity} pods, and has them already"
        );
        self.is_current = trial.outcome.is_pass();
        self.last = Some(trial);
        // Starting a pod can undo a setting: CNI plugins set sysctls.
        host.stays_well(work).context("once a new pod had started")
    }
}

/// A new minor version must not lead while older API servers remain.
fn lead(live: &mut Live, work: &Work) -> Result<Option<Lead>> {
    let mut leases = Vec::new();
    for &component in work.before.elected.iter().filter(|_| work.is_first && !work.upgrades) {
        let reader = Reader::StaticPod(component);
        if work.restarts.contains(&reader) && !live.process(&reader)?.arguments()?.iter().any(|it| leaves_election(it))
        {
            leases.push(component.program().into());
        }
    }
    let host = nix::unistd::gethostname()?.to_string_lossy().into();
    Ok((!leases.is_empty()).then_some(Lead { host, leases }))
}

impl Gatekeeper for Trials {
    fn admit(&mut self, host: &mut LiveHost, work: &Work) -> Result<()> {
        if work.before.trial.is_none() && work.gates.is_empty() {
            return Ok(());
        }
        let mut prober = Prober::of(host.live)?;
        prober.lead = lead(host.live, work)?;
        self.try_pod(host, &prober, work)?;
        prober.lead = None;
        let prober = &prober;
        let soak = Duration::from_secs(if work.is_first { work.gates.soak_seconds } else { 0 });
        let mut watch = soak;
        if work.gates.has_checks() {
            announce(prober, "`rollout.checks` to pass".into());
            let reaction = check(prober, work, time_limit(work))?;
            if !work.gates.workloads.is_empty() {
                watch = watch.max(STATUS_DELAY + if work.is_first { reaction } else { Duration::ZERO });
            }
        }
        if !soak.is_zero() {
            announce(prober, format!("its soak, until {}", (Timestamp::now() + watch).strftime("%F %T UTC")));
        }

        let (end, interval) =
            (Instant::now() + watch, (watch / 10).clamp(Duration::from_secs(3), Duration::from_secs(30)));
        while Instant::now() < end {
            let next = end.min(Instant::now() + interval);
            while Instant::now() < next {
                let newer = prober.annotation::<Order>().map(|order| order.release).filter(|it| *it > work.release);
                newer.map_or(Ok(()), |newer| Err(anyhow!("release {newer} came before its soak had ended")))?;
                sleep(Duration::from_millis(200));
            }
            host.stays_well(work)?;
            if !soak.is_zero() {
                self.try_pod(host, prober, work).context("during its soak")?;
            }
            if work.gates.has_checks() {
                // Beside a later node, another's drain may be what takes a pod away.
                check(prober, work, if work.is_first { BLIP } else { time_limit(work) })?;
            }
        }
        Ok(())
    }
}

/// `status` shows it, and the controller lifts the node's cordon.
fn announce(prober: &Prober, awaited: String) {
    let _ = retry(Duration::from_secs(10), || {
        let posted: Report = prober.annotation().context("the Node has no report")?;
        let report = Report { state: State::Applying, awaits: Some(awaited.clone()), ..posted };
        prober.call(async |client| report.post(client, &prober.node).await)
    });
}

/// Returns how long the workloads' probes can take to notice a fault.
fn check(prober: &Prober, work: &Work, grace: Duration) -> Result<Duration> {
    let once = || {
        let pod = TrialPod::start(prober, PATIENT).context("a check failed, since a new pod did not start")?;
        if let Some(shortfall) = &pod.surroundings.shortfall {
            bail!("a check failed: {shortfall}");
        }
        for url in &work.gates.urls {
            pod.run(&TrialCheck::Get { url: url.clone() })
                .flatten()
                .with_context(|| format!("the check of {url} failed"))?;
        }
        Ok(Duration::from_secs(pod.surroundings.reaction_seconds))
    };
    let passed = once().or_else(|_| retry(grace, || once().inspect_err(|_| sleep(Duration::from_secs(1)))));
    passed.map_err(|error| anyhow!(without_secrets(format!("{error:#}"))))
}
