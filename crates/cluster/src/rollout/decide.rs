//! Who may change next. Touches nothing, so that a simulation can run it.

use std::collections::{BTreeMap, BTreeSet};

use kubeplumb_protocol::{BundleRef, Gates, RolloutStrategy, TrialOutcome};

use super::slots::{NO_QUORUM, control_plane_runs, control_plane_size, grant, grant_upkeep, is_waiting, keeps_quorum};
use super::{Halt, Rollout, Slot, Step};
use crate::store::KEPT_RELEASES;
use crate::{NodeInfo, State, jitter};

/// With it and a limit on slots, a rollout always fits in its ConfigMap.
const OBSTACLE_BYTES: usize = 700;
/// How long the other control-plane nodes have to recover from one's turn.
pub(super) const QUORUM_SECONDS: i64 = 45;
/// A node whose pods were broken already says nothing of a release. After this many, it is the cluster that is broken.
const MOST_FIRST_NODES: u8 = 3;

pub struct World<'a> {
    pub release: u64,
    pub kubernetes: &'a str,
    /// By group.
    pub bundles: &'a BTreeMap<String, BundleRef>,
    pub strategy: RolloutStrategy,
    pub gates: &'a Gates,
    /// The available pods of each checked workload that exists. It is read while a node waits.
    pub available: &'a BTreeMap<String, u64>,
    pub now: i64,
    pub nodes: &'a BTreeMap<String, NodeInfo>,
    /// For each node that is being drained: what is in the way, or `None` once it is empty.
    pub drains: &'a BTreeMap<String, Option<String>>,
    /// The control-plane nodes whose API server and etcd answer.
    pub serving: &'a BTreeSet<String>,
}

impl World<'_> {
    /// How long a Ready node's agent has to answer a release before it is skipped.
    pub(super) fn answer_seconds(&self) -> i64 {
        15 + jitter::exchange(self.nodes.len()).as_secs().cast_signed()
    }
}

pub fn decide(previous: &Rollout, world: &World) -> Rollout {
    let mut next = Rollout { quorum_warning: None, refusal: None, ..previous.clone() };
    if next.release != world.release {
        let Rollout { last_good, slots, mut failed, add_ons, outage, paused_by, .. } = next;
        failed.retain(|release| release.abs_diff(world.release) <= KEPT_RELEASES as u64);
        next = Rollout {
            release: world.release,
            last_good,
            good_before: last_good,
            failed,
            slots,
            add_ons,
            outage,
            paused_by,
            ..Rollout::default()
        };
        (next.began, next.moved) = (world.now, world.now);
    }
    next.best_trial = previous.best_trial_with(world.nodes.values());
    note_failures(&mut next, world);
    for (name, slot) in std::mem::take(&mut next.slots) {
        match world.nodes.get(&name).and_then(|node| follow(slot, node, &mut next, world)) {
            Some(slot) => drop(next.slots.insert(name, slot)),
            None => next.moved = world.now,
        }
    }
    grant_upkeep(&mut next, world);
    if let Some(node) = world.nodes.values().find(|node| is_waiting(node, world))
        && let Some(missing) = world.gates.workloads.iter().find(|name| !world.available.contains_key(*name))
    {
        let reason = format!("`rollout.checks` names {missing}, which does not exist; nothing was changed");
        next.halt.get_or_insert(Halt { node: node.name.clone(), reason });
    }
    if let Some(halt) = &next.halt {
        next.halted_at_reboot |= previous.slots.get(&halt.node).is_some_and(|slot| slot.reboots)
            || world.nodes.get(&halt.node).is_some_and(NodeInfo::waits_to_reboot);
        if !next.halted_at_reboot {
            next.failed.insert(world.release);
            next.last_good = next.good_before;
        }
        next.settled = next
            .slots
            .iter()
            .all(|(name, slot)| *name == halt.node && slot.release == world.release || is_overdue(slot, world));
        return next;
    }

    let has_put_off = grant(&mut next, world);
    let quiet_for = world.now - next.moved;
    let awaits_answers = world.nodes.values().any(|node| is_unheard(node, world)) && quiet_for < world.answer_seconds();
    let awaits_quorum = next.quorum_warning.is_some() && quiet_for < QUORUM_SECONDS;
    next.settled = next.slots.is_empty() && !has_put_off && !awaits_answers && !awaits_quorum;
    if next.settled && next.quorum_warning.is_none() && next.last_good != world.release && is_proved(world) {
        next.last_good = world.release;
    }
    next
}

/// New nodes get the last good release, so it must have run: its version on all of the control plane, and each
/// bundle on a node of its group.
fn is_proved(world: &World) -> bool {
    let (mut groups, mut proved) = (BTreeSet::new(), BTreeSet::new());
    for node in world.nodes.values() {
        if let Some((report, bundle)) = node.report.as_ref().zip(world.bundles.get(&node.group)) {
            groups.insert(&node.group);
            proved.extend((report.bundle == bundle.name()).then_some(&node.group));
        }
    }
    groups == proved && control_plane_runs(world.kubernetes, world.nodes)
}

fn note_failures(next: &mut Rollout, world: &World) {
    for node in world.nodes.values() {
        // A node's own account is better than the note that it was overdue.
        if let Some(State::Failed(reason)) = node.state_for(world.release)
            && next.halt.as_ref().is_none_or(|halt| halt.node == node.name)
        {
            next.halt = Some(Halt { node: node.name.clone(), reason: reason.clone() });
        }
        if let Some(report) =
            node.report.as_ref().filter(|report| report.broken_by == Some(world.release) && !report.is_trying)
            && let Some(trial) = report.trial.as_ref().filter(|_| !next.inconclusive.contains_key(&node.group))
        {
            let reason = format!("{}; the node keeps the change", trial.detail);
            next.halt.get_or_insert(Halt { node: node.name.clone(), reason });
        }
    }
}

/// Returns the slot if the node keeps it.
fn follow(slot: Slot, node: &NodeInfo, next: &mut Rollout, world: &World) -> Option<Slot> {
    let superseded = slot.release != world.release;
    let state = node.state_for(world.release);
    let seconds = world.strategy.timeout_seconds;
    let halt = |next: &mut Rollout, reason| {
        next.halt.get_or_insert(Halt { node: node.name.clone(), reason });
    };
    match &slot.step {
        // A backup may hold the turn of a node that its restore has wiped, and that joins again only after the rollout.
        _ if node.report.is_none() && !node.ready => None,
        Step::Draining(_) if superseded || next.halt.is_some() || next.paused_by.is_some() => None,
        Step::Draining(_) if !node.waits_for(world.release) => None,
        Step::Draining(known) => match world.drains.get(&node.name) {
            // Another member may have gone while this node was drained.
            Some(None) if node.is_control_plane() && !keeps_quorum(node, world) && !is_overdue(&slot, world) => {
                Some(Slot { step: Step::Draining(NO_QUORUM.into()), ..slot })
            }
            Some(None) if !node.is_control_plane() || keeps_quorum(node, world) => {
                Some(Slot { since: world.now, step: Step::Turn(node.ended_turn() + 1), ..slot })
            }
            _ if is_overdue(&slot, world) => {
                halt(next, format!("it was not drained within {seconds} s, and was left unchanged: {known}"));
                None
            }
            Some(Some(obstacle)) => {
                let obstacle = &obstacle[..obstacle.floor_char_boundary(OBSTACLE_BYTES)];
                Some(Slot { step: Step::Draining(obstacle.into()), ..slot })
            }
            _ => Some(slot),
        },
        // Nothing undoes a reboot, so a node that has failed after one stays cordoned.
        Step::Turn(_) if slot.reboots && !superseded && matches!(state, Some(State::Failed(_))) => Some(slot),
        Step::Turn(number) if node.ended_turn() >= *number => {
            if node.is_control_plane() && control_plane_size(world) < 3 {
                next.outage = Some(world.now);
            }
            if !superseded && state == Some(&State::Current) && !slot.follows {
                note_first_node(node, next);
            }
            None
        }
        // A release that comes while the node is away must not let the next one go.
        Step::Turn(_)
            if slot.reboots && is_overdue(&slot, world) && next.began - slot.since <= seconds.cast_signed() =>
        {
            halt(next, format!("it was not back from its reboot, and proved, within {seconds} s"));
            Some(slot)
        }
        // An older release's overdue slot is freed, so that it cannot block this one.
        Step::Turn(_) if superseded && is_overdue(&slot, world) => None,
        Step::Turn(_) => {
            if is_overdue(&slot, world) {
                halt(next, format!("it did not finish its turn within {seconds} s; see its kubeplumb-agent.service"));
            }
            Some(slot)
        }
    }
}

fn note_first_node(node: &NodeInfo, next: &mut Rollout) {
    if node.is_trying() || node.trial().is_some_and(|outcome| outcome != TrialOutcome::Passed) {
        let count = next.inconclusive.entry(node.group.clone()).or_default();
        *count += 1;
        if *count < MOST_FIRST_NODES {
            return;
        }
    } else {
        next.inconclusive.remove(&node.group);
    }
    next.tried.insert(node.group.clone());
}

pub(super) fn is_unheard(node: &NodeInfo, world: &World) -> bool {
    !node.is_down() && node.state_for(world.release).is_none()
}

pub(super) fn is_overdue(slot: &Slot, world: &World) -> bool {
    // A soak that a crash interrupts begins again, once.
    let soak = slot.soak_seconds.filter(|_| matches!(slot.step, Step::Turn(_))).unwrap_or(0);
    world.now.abs_diff(slot.since) > world.strategy.timeout_seconds + 2 * soak
}
