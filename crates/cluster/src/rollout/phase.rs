use super::{Rollout, Step};
use crate::{NodeInfo, State};

impl NodeInfo {
    /// One word, for `status` and the metrics.
    pub fn phase(&self, rollout: &Rollout) -> &'static str {
        let step = rollout.slots.get(&self.name).map(|slot| &slot.step);
        match (&self.report, self.answer_to(rollout.release)) {
            (None, _) => "joining",
            _ if self.is_down() => "down",
            (_, None) if rollout.settled => "silent",
            (_, None) => "pending",
            (Some(report), Some(State::Current)) if !report.drift.is_empty() => "drifted",
            (Some(report), Some(State::Current)) if !report.proved => "unproved",
            (Some(report), Some(State::Current)) if report.held => "held",
            _ if matches!(step, Some(Step::Draining(_))) => "draining",
            (_, Some(state)) => state.word(),
        }
    }
}
