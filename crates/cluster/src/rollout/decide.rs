//! Who may change next. Touches nothing, so that a simulation can run it.

use std::collections::{BTreeMap, BTreeSet};

use kubeplumb_bundle::{BundleRef, Gates, TrialOutcome};

use super::{Halt, Rollout, Slot, Step};
use crate::ledger::KEPT_RELEASES;
use crate::names::CONTROL_PLANE;
use crate::{Member, Pace, State, Turn, crowd};

/// With these two, a rollout always fits in its ConfigMap. A slot also holds the names of the checked workloads.
const MOST_SLOTS: usize = 500;
const OBSTACLE_BYTES: usize = 700;
/// How long the other control-plane nodes have to recover from one's turn.
const QUORUM_SECONDS: i64 = 45;
/// After an outage of the API, a kube-proxy can take this long to notice again that a pod is leaving.
const RECONNECT_SECONDS: i64 = 60;
/// A node whose pods were broken already says nothing of a release. After this many, it is the cluster that is broken.
const MOST_FIRST_NODES: u8 = 3;
const NO_QUORUM: &str = "too few control-plane nodes are healthy to restart another";

pub struct World<'a> {
    pub release: u64,
    pub kubernetes: &'a str,
    /// By group.
    pub bundles: &'a BTreeMap<String, BundleRef>,
    pub pace: Pace,
    pub gates: &'a Gates,
    /// The available pods of each checked workload that exists. It is read while a node waits.
    pub available: &'a BTreeMap<String, u64>,
    pub now: i64,
    pub nodes: &'a BTreeMap<String, Member>,
    /// For each node that is being drained: what is in the way, or `None` once it is empty.
    pub drains: &'a BTreeMap<String, Option<String>>,
    /// The control-plane nodes whose API server and etcd answer.
    pub serving: &'a BTreeSet<String>,
}

impl World<'_> {
    /// How long a Ready node's agent has to answer a release before it is skipped.
    fn answer_seconds(&self) -> i64 {
        15 + crowd::exchange(self.nodes.len()).as_secs().cast_signed()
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
    grant_renewal(&mut next, world);
    if let Some(node) = world.nodes.values().find(|node| is_waiting(node, world))
        && let Some(missing) = world.gates.workloads.iter().find(|name| !world.available.contains_key(*name))
    {
        let reason = format!("`rollout.checks` names {missing}, which does not exist; nothing was changed");
        next.halt.get_or_insert(Halt { node: node.name.clone(), reason });
    }
    if let Some(halt) = &next.halt {
        next.failed.insert(world.release);
        next.last_good = next.good_before;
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
fn follow(slot: Slot, node: &Member, next: &mut Rollout, world: &World) -> Option<Slot> {
    let superseded = slot.release != world.release;
    let state = node.state_for(world.release);
    let seconds = world.pace.timeout_seconds;
    let halt = |next: &mut Rollout, reason| {
        next.halt.get_or_insert(Halt { node: node.name.clone(), reason });
    };
    match &slot.step {
        Step::Draining(_) if superseded || next.halt.is_some() || next.paused_by.is_some() => None,
        Step::Draining(_) if !node.waits_for(world.release) => None,
        Step::Draining(known) => match world.drains.get(&node.name) {
            Some(None) => Some(Slot { since: world.now, step: Step::Turn(node.ended_turn() + 1), ..slot }),
            _ if is_overdue(&slot, world) => {
                halt(next, format!("it was not drained within {seconds} s, and was left unchanged: {known}"));
                None
            }
            Some(Some(obstacle)) => {
                let obstacle = &obstacle[..obstacle.floor_char_boundary(OBSTACLE_BYTES)];
                Some(Slot { step: Step::Draining(obstacle.into()), ..slot })
            }
            None => Some(slot),
        },
        Step::Turn(number) if node.ended_turn() >= *number => {
            if node.is_control_plane() && control_plane_size(world) < 3 {
                next.outage = Some(world.now);
            }
            if !superseded && state == Some(&State::Current) && !slot.follows {
                note_first_node(node, next);
            }
            None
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

fn note_first_node(node: &Member, next: &mut Rollout) {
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

/// A halted or paused rollout must not let certificates expire.
fn grant_renewal(next: &mut Rollout, world: &World) {
    let is_due =
        |node: &&Member| node.is_control_plane() && node.wants_renewal() && !next.slots.contains_key(&node.name);
    let due: Vec<&Member> = world.nodes.values().filter(is_due).collect();
    match due.iter().find(|node| keeps_quorum(node, world)) {
        Some(node) if next.slots.values().all(|slot| next.halt.is_some() && is_overdue(slot, world)) => {
            let step = Step::Turn(node.ended_turn() + 1);
            let (release, since, available) = (Turn::RENEWAL, world.now, BTreeMap::new());
            next.slots.insert(
                node.name.clone(),
                Slot { release, since, cordon: false, step, follows: true, soak_seconds: None, available },
            );
        }
        None if !due.is_empty() => next.quorum_warning = Some(NO_QUORUM.into()),
        _ => {}
    }
}

fn is_waiting(node: &Member, world: &World) -> bool {
    node.waits_for(world.release) && !node.is_down()
}

/// Returns whether it has put a turn off.
fn grant(next: &mut Rollout, world: &World) -> bool {
    let waiting = world.nodes.values().filter(|node| is_waiting(node, world) && !next.slots.contains_key(&node.name));
    let (control_plane, mut workers): (Vec<_>, Vec<_>) = waiting.partition(|node| node.is_control_plane());
    let doubts =
        |node: &Member| node.is_trying() && node.report.as_ref().is_some_and(|it| it.broken_by == Some(world.release));
    let awaits_verdict =
        world.now.abs_diff(next.moved) < world.pace.timeout_seconds && world.nodes.values().any(doubts);
    if next.paused_by.is_some() || awaits_verdict {
        return !control_plane.is_empty() || !workers.is_empty();
    }

    // No kubelet may be newer than an API server.
    if !control_plane_runs(world.kubernetes, world.nodes) {
        workers.retain(|node| node.runs(world.kubernetes));
    }

    let waiting = workers.len();
    if next.outage.is_some_and(|ended| (0..RECONNECT_SECONDS).contains(&(world.now - ended))) {
        workers.retain(|node| !must_drain(node, world));
    }
    let has_put_off = workers.len() < waiting;
    grant_among(&control_plane, workers, next, world);
    has_put_off
}

fn grant_among(control_plane: &[&Member], workers: Vec<&Member>, next: &mut Rollout, world: &World) {
    let safe = control_plane.iter().find(|node| keeps_quorum(node, world));
    if safe.is_none() && !control_plane.is_empty() {
        next.quorum_warning = Some(NO_QUORUM.into());
    }
    let control_plane_may_follow = next.quorum_warning.is_some() && world.now - next.moved < QUORUM_SECONDS
        || world.now - next.began < world.answer_seconds()
            && world.nodes.values().any(|node| node.is_control_plane() && is_unheard(node, world));
    if safe.is_none() && control_plane_may_follow && next.tried.iter().all(|group| group == CONTROL_PLANE) {
        return;
    }

    // A control-plane node, and the first of each group, change while no other node does.
    let goes_alone = |node: &Member| node.is_control_plane() || !next.tried.contains(&node.group);
    if let Some(node) = safe.copied().or(best_witness(workers.iter().copied().filter(|node| goes_alone(node)))) {
        if next.slots.is_empty() {
            give_slot(node, next, world);
        }
        return;
    }
    if next.slots.keys().any(|name| goes_alone(&world.nodes[name])) {
        return;
    }

    let mut room: BTreeMap<&str, usize> = BTreeMap::new();
    world.nodes.values().for_each(|node| *room.entry(&node.group).or_default() += 1);
    room.values_mut().for_each(|size| *size = world.pace.max_unavailable.among(*size));
    let mut take = |node: &Member| {
        let room = room.get_mut(node.group.as_str()).expect("every group was counted");
        room.checked_sub(1).map(|left| *room = left).is_some()
    };
    for name in next.slots.keys() {
        take(&world.nodes[name]);
    }
    let free = (MOST_SLOTS / (1 + world.available.len() / 3)).saturating_sub(next.slots.len());
    for node in workers.into_iter().filter(|node| take(node)).take(free) {
        give_slot(node, next, world);
    }
}

/// A node whose pods work shows most of what a release does to them.
fn best_witness<'a>(nodes: impl Iterator<Item = &'a Member>) -> Option<&'a Member> {
    nodes.min_by_key(|node| node.trial().is_some_and(|it| it != TrialOutcome::Passed))
}

/// The worker that will probably go alone next, with no drain before its turn.
pub fn next_in_line<'a>(rollout: &Rollout, world: &World<'a>) -> Option<&'a Member> {
    let is_untried = |node: &&Member| {
        !node.is_control_plane()
            && !rollout.tried.contains(&node.group)
            && rollout.slots.keys().all(|name| world.nodes[name].group != node.group)
    };
    let is_moving = !rollout.slots.is_empty() && rollout.halt.is_none() && rollout.paused_by.is_none();
    best_witness(world.nodes.values().filter(|node| is_moving && is_waiting(node, world)).filter(is_untried))
        .filter(|node| !must_drain(node, world))
}

pub fn control_plane_runs(version: &str, nodes: &BTreeMap<String, Member>) -> bool {
    nodes.values().filter(|node| node.is_control_plane() && node.report.is_some()).all(|node| node.runs(version))
}

fn must_drain(node: &Member, world: &World) -> bool {
    node.state_for(world.release) == Some(&State::Waiting { drain: true })
}

fn give_slot(node: &Member, next: &mut Rollout, world: &World) {
    let (cordon, follows) = (must_drain(node, world), next.tried.contains(&node.group));
    let step = if cordon { Step::Draining("it is being cordoned".into()) } else { Step::Turn(node.ended_turn() + 1) };
    let soak_seconds = Some(world.gates.soak_seconds).filter(|soak| *soak > 0 && !follows);
    let slot = Slot {
        release: world.release,
        since: world.now,
        cordon,
        step,
        follows,
        soak_seconds,
        available: world.available.clone(),
    };
    next.slots.insert(node.name.clone(), slot);
}

/// With one or two members no restart keeps quorum, and the most to ask is that all others are well.
fn keeps_quorum(node: &Member, world: &World) -> bool {
    let members = control_plane_size(world);
    let others = world.serving.iter().filter(|name| **name != node.name).count();
    others > members / 2 || others + 1 >= members
}

fn control_plane_size(world: &World) -> usize {
    world.nodes.values().filter(|node| node.is_control_plane() && node.report.is_some()).count()
}

fn is_unheard(node: &Member, world: &World) -> bool {
    !node.is_down() && node.state_for(world.release).is_none()
}

fn is_overdue(slot: &Slot, world: &World) -> bool {
    // A soak that a crash interrupts begins again, once.
    let soak = slot.soak_seconds.filter(|_| matches!(slot.step, Step::Turn(_))).unwrap_or(0);
    world.now.abs_diff(slot.since) > world.pace.timeout_seconds + 2 * soak
}
