//! The agent's loop. An update only wakes it; each round starts from the node as it is.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kubeplumb_bundle::{Bundle, Drift, Verdict};
use kubeplumb_cluster::{Annotation, Challenge, Order, Proof, Report, State, is_ready};
use kubeplumb_node::change::{self, Failure};
use kubeplumb_node::disk::Tree;
use kubeplumb_node::live::{Live, LiveHost};
use kubeplumb_node::state::{self, Applied};
use kubeplumb_node::{boot, host, proof, quota, replacement};

use super::certificates::Upkeep;
use super::goal::Goal;
use super::reporter::Reporter;
use super::{feed, log_once};
use crate::version;

/// Drift shows within this, and the time that a round takes.
const ROUND: Duration = Duration::from_secs(2);

pub(super) struct Agent {
    pub disk: Tree,
    pub live: Live,
    pub reporter: Reporter,
    pub applied: Applied,
    pub goal: Option<Goal>,
    pub failure: Option<Failure>,
    pub certificates: Upkeep,
    pub report: Report,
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
        certificates: Upkeep::default(),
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
        agent.certificates.check(&agent.applied.bundle, &mut agent.live);
        let node = feed.borrow_and_update().clone();
        let pause = match node.map_or(Ok(false), |node| agent.round(&node)) {
            Ok(true) => Duration::ZERO,
            Ok(false) if agent.report.state == State::Applying => ROUND / 4,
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
        let is_on_trial = self.follow_replacement()?;
        // Drift is reported even while a release cannot be fetched.
        let considered = order.map_or(Ok(()), |order| self.consider(order, &drift, held));

        let mut own = self.applied.bundle.settings.iter().filter(|(_, setting)| !setting.probe.is_set_by_controller());
        let running = observations.get(Bundle::VERSION).and_then(|seen| seen.observed.as_str());
        self.report = Report {
            ended_turn: self.report.ended_turn.max(posted.map_or(0, |posted| posted.ended_turn)),
            bundle: self.applied.bundle.reference().name(),
            proved: own.all(|(name, _)| observations[name].verdict == Verdict::Holds),
            held,
            saw_ready: is_ready(node),
            kubernetes: running.or(self.applied.bundle.version()).unwrap_or_default().into(),
            kubeplumb: version::own().into(),
            certificates_expire: self.certificates.first_expiry(),
            renewal_due: self.certificates.is_due(),
            renewal_failure: self.certificates.failure(),
            drift: drift.clone(),
            trust: state::load(&self.disk)?,
            ..std::mem::take(&mut self.report)
        };
        if is_on_trial {
            self.report.state = State::Applying;
        }
        let turn = order.and_then(|order| order.turn).filter(|turn| turn.number > self.report.ended_turn);
        if let Some(turn) = turn.filter(|_| considered.is_ok() && !is_on_trial)
            && self.take(turn, node)?
        {
            return Ok(true);
        }

        self.reporter.post(node, &self.report)?;
        if is_on_trial && self.goal.is_some() {
            replacement::confirm(&self.disk)?;
        }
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
        self.report.state = match &self.failure {
            Some(failure) if failure.release == goal.release => State::Failed(failure.reason.clone()),
            _ => goal.state(&self.applied, drift, held),
        };
        Ok(())
    }
}
