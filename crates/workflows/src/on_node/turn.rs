//! What the agent does with a turn: replace kubeplumb, apply a bundle, or renew certificates.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Node;
use kubeplumb_cluster::{Program, Report, State, Turn};
use kubeplumb_node::change::{self, Failure, Plan, Target};
use kubeplumb_node::live::LiveHost;
use kubeplumb_node::replacement::{self, Replacement};
use kubeplumb_node::{bootstrap, programs, state};

use super::agent::Agent;
use super::goal::{self, Goal, Owed};

impl Agent {
    pub fn fetch(&mut self) -> Result<Result<(), String>> {
        self.goal = None;
        let fetched =
            self.reporter.call(async |client| goal::fetch(client, &self.live.identity, &self.applied).await)?;
        Ok(fetched.map(|goal| self.goal = Some(goal)))
    }

    /// Returns whether it used the turn. Either way it does not take it up again.
    pub fn take(&mut self, turn: Turn, node: &Node) -> Result<bool> {
        let is_renewal = turn.release == Turn::RENEWAL && self.report.renewal_due && !self.report.held;
        let mut goal = None;
        if turn.release == self.report.release && matches!(self.report.state, State::Waiting { .. }) {
            // The order may be old, and the release superseded.
            let _ = self.fetch()?;
            goal = self.goal.take().filter(|goal| goal.release == turn.release);
        }
        if !is_renewal && goal.is_none() {
            self.report.ended_turn = turn.number;
            return Ok(false);
        }

        self.reporter.post(node, &Report { state: State::Applying, ..self.report.clone() })?;
        match goal {
            None => self.certificates.renew(&self.applied.bundle, &mut self.live),
            Some(Goal { release, kubeplumb: Some(program), .. }) => {
                tracing::info!("replacing kubeplumb with {}", program.version);
                match verified(&program)
                    .and_then(|staged| replacement::begin(&self.disk, &staged, release, turn.number))
                {
                    Ok(()) => return Ok(true),
                    Err(error) => self.failure = Some(not_begun(release, &error)),
                }
            }
            Some(Goal { release, owed: Some(owed), .. }) => self.apply(release, &owed)?,
            Some(Goal { owed: None, .. }) => {}
        }
        self.report.ended_turn = turn.number;
        if let Some(failure) = self.failure.as_ref().filter(|failure| failure.release == self.report.release) {
            self.report.state = State::Failed(failure.reason.clone());
        }
        self.live.forget();
        Ok(true)
    }

    fn apply(&mut self, release: u64, owed: &Owed) -> Result<()> {
        tracing::info!("applying release {release}");
        let _lock = bootstrap::lock()?;
        let Owed { bundle, secrets, repair, intent, programs, timeout_seconds } = owed;
        let staged: Result<BTreeMap<_, _>> =
            programs.iter().map(|(name, it)| Ok((name.clone(), verified(it)?))).collect();
        let plan = staged.and_then(|programs| {
            let target =
                Target { release, bundle, secrets, repair, programs: &programs, timeout_seconds: *timeout_seconds };
            Plan::new(&self.applied, &target, intent, &self.disk, &self.live.identity)
        });
        self.failure = match plan {
            Ok(plan) => change::execute(&plan, &self.disk, &mut LiveHost::new(&mut self.live))?,
            Err(error) => Some(not_begun(release, &error)),
        };
        match &self.failure {
            Some(failure) => tracing::error!("release {release} failed: {}", failure.reason),
            None => tracing::info!("release {release} is applied and proved"),
        }
        for staged in programs.values().filter_map(|program| programs::find(&program.digests)) {
            let _ = fs_err::remove_file(staged);
        }
        self.certificates.look_again();
        self.applied = state::load(&self.disk)?;
        Ok(())
    }

    /// Returns whether this program is on trial. The turn that began a replacement ends with it.
    pub fn follow_replacement(&mut self) -> Result<bool> {
        if replacement::is_open(&self.disk) {
            return replacement::resume().map(|()| true);
        }
        if let Some(Replacement { release, turn, failure }) = replacement::latest(&self.disk) {
            self.report.ended_turn = self.report.ended_turn.max(turn);
            if self.failure.as_ref().is_none_or(|known| known.release < release) {
                self.failure = failure.map(|reason| Failure { release, reason });
            }
        }
        Ok(false)
    }
}

fn verified(program: &Program) -> Result<PathBuf> {
    let staged = programs::find(&program.digests).context("a staged program is gone")?;
    programs::verify(&staged).inspect_err(|_| drop(fs_err::remove_file(&staged)))?;
    Ok(staged)
}

fn not_begun(release: u64, error: &anyhow::Error) -> Failure {
    Failure { release, reason: format!("{error:#}; nothing was changed") }
}
