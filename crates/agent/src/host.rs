//! What the agent needs of the machine that it runs on. Thousands of agents can be run on made-up ones.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use kubeplumb_cluster::{Challenge, Report, State, Turn};
use kubeplumb_node::change::Failure;
use kubeplumb_node::state::Applied;
use kubeplumb_protocol::upkeep::Maintenance;
use kubeplumb_protocol::{Drift, Envelope, Identity, Observation, Signed};

use super::Goal;

#[derive(Default)]
pub struct Survey {
    pub observations: BTreeMap<String, Observation>,
    pub drift: Vec<Drift>,
    pub held: bool,
    /// This program has replaced another, and has yet to show that it works.
    pub is_on_probation: bool,
    /// The last turn that the machine has a record of.
    pub ended_turn: u64,
    /// These three are looked at only afresh.
    pub quota_obstacle: Option<String>,
    pub data_volume: Option<String>,
    pub mounted_configs: BTreeMap<String, String>,
}

pub trait Host {
    /// Drift shows within this, and the time that a round takes.
    const ROUND: Duration;

    fn identity(&self) -> &Identity;
    fn applied(&self) -> &Applied;
    fn failure(&self) -> Option<&Failure>;
    /// With a challenge, nothing that it remembers counts.
    fn survey(&mut self, challenge: Option<&Challenge>) -> Result<Survey>;
    /// Adds its signers, its certificates and its last trial.
    fn describe(&self, report: &mut Report) -> Result<()>;
    /// An inner `Err` is a refusal.
    fn accept(&mut self, signed: &Signed) -> Result<Result<Envelope, String>>;
    /// Whether the goal could be reached now.
    fn state(&self, goal: &Goal, survey: &Survey) -> State;
    /// With no goal it renews its certificates, or else defragments etcd. Returns whether the turn is over.
    fn take(&mut self, turn: Turn, goal: Option<Goal>) -> Result<bool>;

    fn boot_id(&self) -> Option<String> {
        None
    }

    /// Whether the machine asks for a reboot that the release allows now.
    fn is_reboot_due(&self, _terms: &Maintenance) -> bool {
        false
    }

    /// What goes on in each round, even while the API is away.
    fn maintain(&mut self) -> Result<()> {
        Ok(())
    }

    /// For each release that it has read.
    fn tidy(&self, _goal: &Goal) {}

    /// For each round in which its turn for that release is the next.
    fn get_ready(&mut self, _goal: &Goal) {}

    /// Ends its probation.
    fn confirm(&self) -> Result<()> {
        Ok(())
    }

    fn has_open_change(&self) -> bool {
        false
    }
}
