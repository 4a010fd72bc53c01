//! The agent's loop. An update only wakes it; each round starts from the node as it is.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kubeplumb_bundle::{Drift, Verdict};
use kubeplumb_cluster::{Annotation, Challenge, Order, Proof, Report, State, is_ready};
use kubeplumb_node::change::{self, Failure, Plan, Target};
use kubeplumb_node::disk::Tree;
use kubeplumb_node::live::{Live, LiveHost};
use kubeplumb_node::state::{self, Applied};
use kubeplumb_node::{boot, certificates, host, proof, quota};

use super::goal::{self, Goal};
use super::reporter::Reporter;
use super::{feed, log_once};

/// Drift shows within this, and the time that a round takes.
const ROUND: Duration = Duration::from_secs(2);

struct Agent {
    disk: Tree,
    live: Live,
    reporter: Reporter,
    applied: Applied,
    goal: Option<Goal>,
    failure: Option<Failure>,
    report: Report,
    answered: Option<Challenge>,
}

pub fn run() -> Result<Infallible> {
    let disk = Tree::node();
    let interrupted = change::interrupted(&disk)?;
    boot::prepare(&disk, interrupted.as_ref())?;
    sd_notify::notify(&[sd_notify::NotifyState::Ready])?;

    let runtime = super::runtime()?;
    let identity: state::Identity = state::load(&disk)?;
    let mut feed = feed::start(runtime.handle(), identity.name.clone());
    let mut live = Live::new(identity, runtime.handle().clone(), feed.clone());
    if let Some(transaction) = interrupted {
        tracing::info!("finishing an interrupted change");
        transaction.finish(&mut LiveHost::new(&mut live))?;
    }
    let mut agent = Agent {
        live,
        reporter: Reporter::new(runtime.handle().clone()),
        applied: state::load(&disk)?,
        goal: None,
        failure: change::last_failure(&disk)?,
        report: Report::default(),
        answered: None,
        disk: Tree::node(),
    };
    let mut last_error = String::new();
    loop {
        // Also for a change that was rolled back, and while the API is away.
        if let Err(error) = quota::maintain(agent.applied.bundle.empty_dir_quota()) {
            log_once(&mut last_error, &error);
        }
        let node = feed.borrow_and_update().clone();
        let pause = match node.map_or(Ok(false), |node| agent.round(&node)) {
            Ok(true) => Duration::ZERO,
            Ok(false) => ROUND,
            // Starting again is how an open transaction is taken up.
            Err(error) if change::is_open(&disk) => return Err(error),
            Err(error) => {
                log_once(&mut last_error, &error);
                ROUND / 4
            }
        };
        let _ = runtime.block_on(async { tokio::time::timeout(pause, feed.changed()).await });
    }
}

impl Agent {
    /// Returns whether it changed the node.
    fn round(&mut self, node: &Node) -> Result<bool> {
        let posted = Report::on(node);
        let order = Order::on(node);
        let challenge = Challenge::on(node).filter(|challenge| self.answered.as_ref() != Some(challenge));
        if challenge.is_some() {
            self.live.forget();
        }
        let (observations, drift) = proof::survey(&mut self.live, &self.applied);
        let held = state::is_held(&self.disk);
        // Drift is reported even while a release cannot be fetched.
        let considered = order.map_or(Ok(()), |order| self.consider(order, &drift, held));

        let mut own = self.applied.bundle.settings.iter().filter(|(_, setting)| !setting.probe.is_set_by_controller());
        self.report = Report {
            ended_turn: self.report.ended_turn.max(posted.map_or(0, |posted| posted.ended_turn)),
            bundle: self.applied.bundle.reference().name(),
            proved: own.all(|(name, _)| observations[name].verdict == Verdict::Holds),
            held,
            saw_ready: is_ready(node),
            certificates_expire: certificates::first_expiry(&self.disk),
            drift: drift.clone(),
            trust: state::load(&self.disk)?,
            ..std::mem::take(&mut self.report)
        };
        let turn = order.and_then(|order| order.turn).filter(|turn| turn.number > self.report.ended_turn);
        if let Some(turn) = turn.filter(|_| considered.is_ok()) {
            let may_go = turn.release == self.report.release && matches!(self.report.state, State::Waiting { .. });
            let went = may_go && self.take_turn(node, turn.release)?;
            self.report.ended_turn = turn.number;
            if went {
                return Ok(true);
            }
        }

        self.reporter.post(node, &self.report)?;
        if let Some(challenge) = challenge {
            let proof = Proof {
                nonce: challenge.nonce.clone(),
                bundle: self.report.bundle.clone(),
                held,
                observations,
                drift,
                quota_obstacle: quota::obstacle(),
                data_volume: host::data_volume(),
            };
            self.reporter.call(async |client| proof.post(client, &self.live.identity.name).await)?;
            self.answered = Some(challenge);
        }
        considered.map(|()| false)
    }

    fn consider(&mut self, order: Order, drift: &[Drift], held: bool) -> Result<()> {
        if self.goal.as_ref().is_none_or(|goal| goal.release < order.release)
            && let Err(refusal) = self.fetch()?
        {
            (self.report.release, self.report.state) = (order.release, State::Refused(refusal));
        }
        let Some(goal) = &self.goal else { return Ok(()) };
        self.report.release = goal.release;
        self.report.state = match (&self.failure, &goal.owed) {
            (Some(failure), _) if failure.release == goal.release => State::Failed(failure.reason.clone()),
            (_, Some(owed)) => owed.state(&self.applied, drift, held),
            (_, None) => State::Current,
        };
        Ok(())
    }

    fn fetch(&mut self) -> Result<Result<(), String>> {
        self.goal = None;
        let fetched =
            self.reporter.call(async |client| goal::fetch(client, &self.live.identity, &self.applied).await)?;
        Ok(fetched.map(|goal| self.goal = Some(goal)))
    }

    fn take_turn(&mut self, node: &Node, release: u64) -> Result<bool> {
        // The order may be old, and the release superseded.
        let _ = self.fetch()?;
        let Some(goal) = self.goal.as_mut().filter(|goal| goal.release == release) else { return Ok(false) };
        let Some(owed) = &goal.owed else { return Ok(false) };
        self.reporter.post(node, &Report { state: State::Applying, ..self.report.clone() })?;

        tracing::info!("applying release {release}");
        let goal::Owed { bundle, secrets, repair, intent, timeout_seconds } = owed;
        let target = Target { release, bundle, secrets, repair, timeout_seconds: *timeout_seconds };
        self.failure = match Plan::new(&self.applied, &target, intent, &self.disk, &self.live) {
            Ok(plan) => change::execute(&plan, &self.disk, &mut LiveHost::new(&mut self.live))?,
            Err(error) => Some(Failure { release, reason: format!("{error:#}; nothing was changed") }),
        };
        match &self.failure {
            Some(failure) => tracing::error!("release {release} failed: {}", failure.reason),
            None => tracing::info!("release {release} is applied and proved"),
        }
        goal.owed = None;
        self.applied = state::load(&self.disk)?;
        self.live.forget();
        Ok(true)
    }
}
