//! The agent's loop. An update only wakes it; each round starts from the node as it is.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kubeplumb_cluster::{Annotation, Challenge, Order, Proof, Report, State, Turn, is_ready, jitter};
use kubeplumb_node::live::NodeFeed;
use kubeplumb_protocol::encryption::Encryption;
use kubeplumb_protocol::{Bundle, EtcdHealth, ReleaseFormat, Verdict, version};
use tokio::runtime::Handle;

use super::goal::Goal;
use super::reporter::Reporter;
use super::{Host, Survey};
use crate::fetch;
use crate::runtime::log_once;

/// While it waits for its probation to end, and at least after an error.
const SOON: Duration = Duration::from_millis(500);

pub struct Agent<H> {
    host: H,
    runtime: Handle,
    reporter: Reporter,
    goal: Option<Goal>,
    report: Report,
    answered: Option<Challenge>,
    is_on_probation: bool,
}

impl<H: Host> Agent<H> {
    pub fn new(host: H, runtime: Handle, kubeconfig: &str) -> Self {
        let report = Report { bundle: host.applied().bundle.reference().name(), ..Report::default() };
        let reporter = Reporter::new(runtime.clone(), kubeconfig);
        Self { host, reporter, runtime, goal: None, report, answered: None, is_on_probation: false }
    }

    pub fn run(mut self, mut feed: NodeFeed) -> Result<Infallible> {
        let mut last_error = String::new();
        loop {
            if let Err(error) = self.host.maintain() {
                log_once(&mut last_error, &error);
            }
            let node = feed.borrow_and_update().clone();
            let pause = match node.as_ref().map_or(Ok(false), |node| self.round(node)) {
                Ok(true) => continue,
                Ok(false) if self.report.state == State::Applying => SOON,
                Ok(false) if !self.report.proved => H::ROUND / 2,
                Ok(false) => H::ROUND,
                // Starting again is how an open transaction is taken up.
                Err(error) if self.host.has_open_change() => return Err(error),
                Err(error) => {
                    log_once(&mut last_error, &error);
                    let nodes = node.as_ref().and_then(Order::on).unwrap_or_default().nodes;
                    jitter::pause(nodes, Duration::ZERO, &mut fastrand::Rng::new()).clamp(SOON, H::ROUND * 5)
                }
            };
            self.runtime.block_on(async { tokio::time::timeout(pause, feed.changed()).await }).unwrap_or(Ok(()))?;
        }
    }

    /// Returns whether it changed the node.
    fn round(&mut self, node: &Node) -> Result<bool> {
        let order = Order::on(node);
        let challenge = Challenge::on(node).filter(|challenge| self.answered.as_ref() != Some(challenge));
        let survey = self.host.survey(challenge.as_ref())?;
        // On probation it has not pinned the release that it read.
        if std::mem::replace(&mut self.is_on_probation, survey.is_on_probation) && !survey.is_on_probation {
            self.goal = None;
        }
        // Drift is reported even while a release cannot be fetched.
        let considered = order.map_or(Ok(()), |order| self.consider(order, &survey));
        self.update_report(node, &survey)?;

        let turn = order.and_then(|order| order.turn).filter(|turn| turn.number > self.report.ended_turn);
        if let Some(turn) = turn.filter(|_| considered.is_ok() && !survey.is_on_probation)
            && self.take(turn, node)?
        {
            return Ok(true);
        }

        self.reporter.post(node, &self.report)?;
        if let Some(goal) = self.goal.as_ref().filter(|_| order.is_some_and(|order| order.is_next)) {
            self.host.get_ready(goal);
        }
        if survey.is_on_probation && self.goal.is_some() {
            self.host.confirm()?;
        }
        if let Some(challenge) = challenge {
            let Survey { observations, drift, held, quota_obstacle, data_volume, mounted_configs, .. } = survey;
            let (nonce, bundle) = (challenge.nonce.clone(), self.report.bundle.clone());
            let proof =
                Proof { nonce, bundle, held, observations, drift, quota_obstacle, data_volume, mounted_configs };
            self.reporter.call(async |client| proof.post(client, &self.host.identity().name).await)?;
            self.answered = Some(challenge);
        }
        considered.map(|()| false)
    }

    fn update_report(&mut self, node: &Node, survey: &Survey) -> Result<()> {
        let bundle = &self.host.applied().bundle;
        let mut own = bundle.settings.iter().filter(|(_, setting)| !setting.probe.is_set_by_controller());
        let running = survey.observations.get(Bundle::VERSION).and_then(|seen| seen.observed.as_str());
        let posted = Report::on(node).unwrap_or_default();
        self.report = Report {
            ended_turn: self.report.ended_turn.max(posted.ended_turn).max(survey.ended_turn),
            enveloped: self.goal.as_ref().map_or(posted.enveloped, |goal| goal.format == ReleaseFormat::Enveloped),
            proved: own.all(|(name, _)| survey.observations[name].verdict == Verdict::Holds),
            held: survey.held,
            saw_ready: is_ready(node),
            kubernetes: running.or(bundle.version()).unwrap_or_default().into(),
            kubeplumb: version::own().into(),
            drift: survey.drift.clone(),
            encryption: Encryption::of(bundle),
            safeguards: bundle.safeguards(),
            boot_id: self.host.boot_id(),
            reboots: self.goal.iter().flat_map(|goal| &goal.owed).any(|owed| owed.intent.reboot.is_some()),
            ..std::mem::take(&mut self.report)
        };
        if survey.is_on_probation {
            self.report.state = State::Applying;
        }
        self.host.describe(&mut self.report)?;
        self.report.defragment_due = self.report.defragment_due
            && (self.report.etcd.as_ref().is_some_and(EtcdHealth::is_nearly_full)
                || self.goal.as_ref().is_some_and(|goal| goal.maintenance.is_open(Timestamp::now())));
        Ok(())
    }

    fn consider(&mut self, order: Order, survey: &Survey) -> Result<()> {
        let is_stale = |goal: &Goal| {
            goal.release < order.release || goal.is_reboot_due != self.host.is_reboot_due(&goal.maintenance)
        };
        if self.goal.as_ref().is_none_or(is_stale)
            && let Err(refusal) = self.fetch()?
        {
            (self.report.release, self.report.state) = (order.release, State::Refused(refusal));
        }
        let Some(goal) = &self.goal else { return Ok(()) };
        self.report.release = goal.release;
        self.report.state = self.failed().unwrap_or_else(|| self.host.state(goal, survey));
        Ok(())
    }

    fn failed(&self) -> Option<State> {
        let failure = self.host.failure().filter(|failure| failure.release == self.report.release)?;
        Some(State::Failed(failure.reason.clone()))
    }

    fn fetch(&mut self) -> Result<Result<(), String>> {
        self.goal = None;
        let fetched = self.reporter.call(async |client| fetch::goal(client, &mut self.host).await)?;
        Ok(fetched.map(|goal| self.host.tidy(self.goal.insert(goal))))
    }

    /// Returns whether it used the turn. Either way it does not take it up again.
    fn take(&mut self, turn: Turn, node: &Node) -> Result<bool> {
        let is_due = self.report.renewal_due || self.report.defragment_due;
        let is_upkeep = turn.release == Turn::UPKEEP && is_due && !self.report.held;
        let mut goal = None;
        if turn.release == self.report.release && matches!(self.report.state, State::Waiting { .. }) {
            // The order may be old, and the release superseded.
            let _ = self.fetch()?;
            goal = self.goal.take().filter(|goal| goal.release == turn.release);
        }
        if !is_upkeep && goal.is_none() {
            self.report.ended_turn = turn.number;
            return Ok(false);
        }

        self.reporter.post(node, &Report { state: State::Applying, ..self.report.clone() })?;
        if self.host.take(turn, goal)? {
            self.report.ended_turn = turn.number;
            self.report.bundle = self.host.applied().bundle.reference().name();
            if let Some(failed) = self.failed() {
                self.report.state = failed;
            }
        }
        Ok(true)
    }
}
