//! Keeps the node's last trial true, by running another beside the agent's loop whenever it may not be.

mod gates;
mod pod;
mod policy;
mod run;

pub use run::check_in_pod;

use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Node;
use kubeplumb_cluster::{Annotation, Challenge, Order, Report, is_ready, jitter};
use kubeplumb_node::live::{Live, sysctl};
use kubeplumb_node::network_policy::running_enforcer;
use kubeplumb_node::trial_check::Resolver;
use kubeplumb_protocol::network_policy::Forbidden;
use kubeplumb_protocol::{Drift, Reader, Trial, TrialOutcome};
use tokio::sync::watch::Sender;

use self::pod::{Prober, Timeouts};
use self::run::Limits;

/// Outside a turn nothing is rolled back, so a verdict can come sooner.
const TERMS: Limits = Limits {
    goal: TrialOutcome::Full,
    grace: Duration::from_secs(4),
    timeouts: Timeouts { placing: gates::PLACING, starting: gates::START },
    awaits_network: false,
};
/// Shorter than any turn that restarts an API server, after which pods may fail for a while.
const FRESH: Duration = Duration::from_secs(6);
const RETRY: Duration = Duration::from_secs(5);
const LOOK: Duration = Duration::from_secs(3);

/// What is cheap to look at, and differs once pods may have started or stopped working.
#[derive(PartialEq)]
struct Signs {
    /// Of the kubelet and containerd.
    pids: [Option<i32>; 2],
    is_ready: bool,
    has_network: bool,
    forwarding: Option<String>,
    /// The newest container's ID, and whether it runs.
    kube_proxy: Option<(String, bool)>,
    /// The ID of the container that enforces NetworkPolicy.
    enforcer: Option<String>,
    drift: Vec<Drift>,
}

/// A trial that runs during another node's turn, in place of the one before this node's own. Only a pass counts,
/// since that other turn may take the API away.
#[derive(PartialEq)]
enum Ahead {
    Running,
    Passed(Instant),
    Void,
}

pub struct Trials {
    last: Option<Trial>,
    /// Neither a change nor a challenge has come since the last one began.
    is_current: bool,
    running: Option<(Receiver<Trial>, Prober)>,
    /// With the release that it is for.
    ahead: (u64, Ahead),
    ended: Instant,
    /// How long a failed one stands before the next. It grows while they fail.
    rest: Duration,
    /// `None` where they are to be taken as they next are.
    signs: Option<Signs>,
    /// How many queries in a row cluster DNS has not answered.
    dns_misses: u8,
    looked: Instant,
    image: Option<String>,
    /// The release whose turn has ended without a trial, after one that passed.
    suspect: Option<u64>,
    /// The agent has not had a round yet.
    is_new: bool,
    /// It started with the machine.
    has_booted: bool,
    wakes_agent: Sender<Option<Node>>,
}

impl Trials {
    pub fn new(wakes_agent: Sender<Option<Node>>, has_booted: bool) -> Self {
        let now = Instant::now();
        Self {
            last: None,
            is_current: false,
            running: None,
            ahead: (0, Ahead::Void),
            ended: now,
            rest: RETRY,
            signs: None,
            dns_misses: 0,
            looked: now,
            image: None,
            suspect: None,
            is_new: true,
            has_booted,
            wakes_agent,
        }
    }

    /// For each round of the agent's.
    pub fn follow(&mut self, live: &mut Live, drift: &[Drift], challenge: Option<&Challenge>) {
        self.collect(Duration::ZERO);
        let Ok(node) = live.node() else { return };
        if std::mem::take(&mut self.is_new) {
            self.suspect = Report::on(&node).and_then(|report| report.broken_by);
        }
        let nodes = Order::on(&node).unwrap_or_default().nodes;
        let spread = jitter::spread(nodes);
        let is_in_doubt = || !self.has_passed() || self.owes_a_denial(live);
        let is_asked = challenge.is_some_and(|it| it.trial || self.is_current && is_in_doubt());
        // A node on which something restarts again and again must still come to a verdict, so a trial is let end.
        if self.running.is_some() && !is_asked {
            return;
        }
        self.call_off();
        let signs = Signs::of(live, &node, drift);
        self.is_current &= !is_asked && self.signs.as_ref().is_none_or(|known| *known == signs);
        self.signs = Some(signs);
        let mut is_due = !self.is_current || !self.has_passed() && self.ended.elapsed() > self.rest + spread * 10;
        if self.looked.elapsed() > LOOK.max(spread) {
            let resolver = live.kubelet_config().map(Resolver::of_kubelet).unwrap_or_default();
            let answers = resolver.resolve("kubernetes.default", Duration::from_millis(300)).is_ok();
            // One miss is common while a DNS pod's kubelet restarts.
            is_due |= if self.has_passed() { !answers && self.dns_misses == 1 } else { answers && self.dns_misses > 0 };
            self.dns_misses = if answers { 0 } else { self.dns_misses.saturating_add(1) };
            self.looked = Instant::now();
        }
        if is_due {
            self.begin(live, nodes);
        }
    }

    pub fn try_ahead(&mut self, live: &mut Live, release: u64) {
        if self.ahead.0 != release && self.running.is_none() && self.is_current && self.has_passed() {
            self.begin(live, 0);
            self.ahead = (release, if self.running.is_some() { Ahead::Running } else { Ahead::Void });
        }
    }

    /// Each pass counts once.
    fn has_just_passed(&mut self, release: u64) -> bool {
        if self.ahead == (release, Ahead::Running) {
            self.collect(Duration::from_secs(2));
        }
        self.call_off();
        let ahead = std::mem::replace(&mut self.ahead.1, Ahead::Void);
        self.ahead.0 == release && self.is_current && matches!(ahead, Ahead::Passed(at) if at.elapsed() < FRESH)
    }

    fn collect(&mut self, wait: Duration) {
        let Some(trial) = self.running.as_ref().and_then(|(result, _)| result.recv_timeout(wait).ok()) else { return };
        self.running = None;
        if self.ahead.1 == Ahead::Running {
            let has_passed = trial.outcome == TrialOutcome::Passed;
            self.ahead.1 = if has_passed { Ahead::Passed(Instant::now()) } else { Ahead::Void };
            return;
        }
        self.ahead.1 = Ahead::Void;
        self.rest = if self.is_current { (self.rest * 2).min(Duration::from_mins(5)) } else { RETRY };
        if trial.outcome.is_pass() {
            // Whatever changed while it ran has not stopped it.
            self.signs = None;
        }
        // The DNS pods may be moving from a node that is being drained.
        self.suspect = self.suspect.filter(|_| !trial.outcome.is_pass() && trial.outcome != TrialOutcome::NoDns);
        (self.last, self.is_current, self.ended) = (Some(trial), true, Instant::now());
    }

    pub fn describe(&self, report: &mut Report) {
        report.trial.clone_from(&self.last);
        report.is_trying = !self.is_current;
        report.sandbox_image.clone_from(&self.image);
        let has_doubts = self.running.as_ref().is_some_and(|(_, prober)| prober.has_doubts.load(Ordering::Relaxed));
        report.broken_by = self.suspect.filter(|_| self.is_current || has_doubts);
    }

    /// For when a turn has ended that may have touched pods. `was_tried` if it came through a trial.
    pub fn note_turn(&mut self, kept: Option<u64>, was_tried: bool) {
        self.suspect = kept.filter(|_| !was_tried && self.has_passed());
        self.is_current &= was_tried && kept.is_some();
        self.signs = None;
    }

    fn owes_a_denial(&self, live: &Live) -> bool {
        matches!(self.last.as_ref().and_then(|trial| trial.forbidden), None | Some(Forbidden::Allowed))
            && running_enforcer(&live.cri).is_ok_and(|found| found.is_some())
    }

    fn has_passed(&self) -> bool {
        self.last.as_ref().is_some_and(|trial| trial.outcome.is_pass())
    }

    fn begin(&mut self, live: &mut Live, nodes: usize) {
        let prober = match Prober::of(live) {
            Ok(prober) => prober,
            Err(error) => {
                self.last = Some(TrialOutcome::NoPod.because(format!("{error:#}")));
                (self.is_current, self.ended) = (true, Instant::now());
                return;
            }
        };
        let ((sender, result), wakes_agent) = (channel(), self.wakes_agent.clone());
        // Every node may be asking for a pod at once, and a suspect's verdict halts a rollout.
        let (queue, Timeouts { placing, starting }) = (jitter::exchange(nodes) * 3, TERMS.timeouts);
        let timeouts = Timeouts { placing: placing + queue, starting: starting + queue };
        let limits = Limits { grace: TERMS.grace * if self.suspect.is_some() { 5 } else { 1 }, timeouts, ..TERMS };
        (self.running, self.image) = (Some((result, prober.clone())), Some(prober.image.clone()));
        std::thread::spawn(move || {
            let trial = run::run(&prober, limits);
            prober.await_removal();
            let _ = sender.send(trial);
            wakes_agent.send_modify(|_| {});
        });
    }

    /// Waits for its thread, since a node has one request at a time.
    fn call_off(&mut self) {
        if let Some((result, prober)) = self.running.take() {
            prober.cancelled.store(true, Ordering::Relaxed);
            let _ = result.recv();
            self.ahead.1 = Ahead::Void;
        }
    }
}

impl Signs {
    fn of(live: &mut Live, node: &Node, drift: &[Drift]) -> Self {
        let kube_proxy = live.cri.kube_proxy().unwrap_or_default();
        Self {
            pids: [Reader::Kubelet, Reader::Containerd].map(|reader| Some(live.process(&reader).ok()?.pid)),
            is_ready: is_ready(node),
            has_network: live.cri.status().is_ok_and(|status| status.network_ready),
            forwarding: sysctl::read("net.ipv4.ip_forward").ok(),
            kube_proxy: kube_proxy.first().map(|container| (container.id.clone(), container.is_running())),
            enforcer: running_enforcer(&live.cri).ok().flatten().map(|container| container.id),
            drift: drift.to_vec(),
        }
    }
}
