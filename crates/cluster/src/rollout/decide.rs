//! Who may change next. Touches nothing, so that a simulation can run it.

use std::collections::{BTreeMap, BTreeSet};

use kubeplumb_bundle::BundleRef;

use super::{Halt, Rollout, Slot, Step};
use crate::ledger::KEPT_RELEASES;
use crate::names::CONTROL_PLANE;
use crate::{Member, Pace, State, Turn, crowd};

/// With these two, a rollout always fits in its ConfigMap.
const MOST_SLOTS: usize = 500;
const OBSTACLE_BYTES: usize = 700;
/// How long the other control-plane nodes have to recover from one's turn.
const QUORUM_SECONDS: i64 = 45;
/// After an outage of the API, a kube-proxy can take this long to notice again that a pod is leaving.
const RECONNECT_SECONDS: i64 = 60;
const NO_QUORUM: &str = "too few control-plane nodes are healthy to restart another";

pub struct World<'a> {
    pub release: u64,
    pub kubernetes: &'a str,
    /// By group.
    pub bundles: &'a BTreeMap<String, BundleRef>,
    pub pace: Pace,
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
        let Rollout { last_good, slots, mut failed, add_ons, outage, .. } = next;
        failed.retain(|release| release.abs_diff(world.release) <= KEPT_RELEASES as u64);
        next = Rollout {
            release: world.release,
            last_good,
            good_before: last_good,
            failed,
            slots,
            add_ons,
            outage,
            ..Rollout::default()
        };
        (next.began, next.moved) = (world.now, world.now);
    }
    note_failures(&mut next, world);
    for (name, slot) in std::mem::take(&mut next.slots) {
        match world.nodes.get(&name).and_then(|node| follow(slot, node, &mut next, world)) {
            Some(slot) => drop(next.slots.insert(name, slot)),
            None => next.moved = world.now,
        }
    }
    grant_renewal(&mut next, world);
    if let Some(halt) = &next.halt {
        next.failed.insert(world.release);
        next.last_good = next.good_before;
        next.settled = next
            .slots
            .iter()
            .all(|(name, slot)| *name == halt.node && slot.release == world.release || is_overdue(slot, world));
        return next;
    }

    let awaits_calm = grant(&mut next, world);
    let quiet_for = world.now - next.moved;
    let awaits_answers = world.nodes.values().any(|node| is_unheard(node, world)) && quiet_for < world.answer_seconds();
    let awaits_quorum = next.quorum_warning.is_some() && quiet_for < QUORUM_SECONDS;
    next.settled = next.slots.is_empty() && !awaits_calm && !awaits_answers && !awaits_quorum;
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
        Step::Draining(_) if superseded || next.halt.is_some() || !matches!(state, Some(State::Waiting { .. })) => None,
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
            if !superseded && state == Some(&State::Current) {
                next.tried.insert(node.group.clone());
            }
            None
        }
        // To the newer release it is a node that was already down.
        Step::Turn(_) if superseded && is_overdue(&slot, world) => None,
        Step::Turn(_) => {
            if is_overdue(&slot, world) {
                halt(next, format!("it did not finish its turn within {seconds} s; see its kubeplumb-agent.service"));
            }
            Some(slot)
        }
    }
}

/// A halted rollout must not let certificates expire.
fn grant_renewal(next: &mut Rollout, world: &World) {
    let is_due =
        |node: &&Member| node.is_control_plane() && node.wants_renewal() && !next.slots.contains_key(&node.name);
    let due: Vec<&Member> = world.nodes.values().filter(is_due).collect();
    match due.iter().find(|node| keeps_quorum(node, world)) {
        Some(node) if next.slots.values().all(|slot| next.halt.is_some() && is_overdue(slot, world)) => {
            let step = Step::Turn(node.ended_turn() + 1);
            next.slots
                .insert(node.name.clone(), Slot { release: Turn::RENEWAL, since: world.now, cordon: false, step });
        }
        None if !due.is_empty() => next.quorum_warning = Some(NO_QUORUM.into()),
        _ => {}
    }
}

/// Returns whether it has put a drain off.
fn grant(next: &mut Rollout, world: &World) -> bool {
    let is_waiting = |node: &&Member| {
        matches!(node.state_for(world.release), Some(State::Waiting { .. }))
            && !node.is_down()
            && !next.slots.contains_key(&node.name)
    };
    let (control_plane, mut workers): (Vec<_>, Vec<_>) =
        world.nodes.values().filter(is_waiting).partition(|node| node.is_control_plane());

    // No kubelet may be newer than an API server.
    if !control_plane_runs(world.kubernetes, world.nodes) {
        workers.retain(|node| node.runs(world.kubernetes));
    }

    let waiting = workers.len();
    if next.outage.is_some_and(|ended| (0..RECONNECT_SECONDS).contains(&(world.now - ended))) {
        workers.retain(|node| !slot_for(node, world).cordon);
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
    if let Some(node) = safe.or(workers.iter().find(|node| goes_alone(node))) {
        if next.slots.is_empty() {
            next.slots.insert(node.name.clone(), slot_for(node, world));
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
    let free = MOST_SLOTS.saturating_sub(next.slots.len());
    for node in workers.into_iter().filter(|node| take(node)).take(free) {
        next.slots.insert(node.name.clone(), slot_for(node, world));
    }
}

pub fn control_plane_runs(version: &str, nodes: &BTreeMap<String, Member>) -> bool {
    nodes.values().filter(|node| node.is_control_plane() && node.report.is_some()).all(|node| node.runs(version))
}

fn slot_for(node: &Member, world: &World) -> Slot {
    let cordon = node.state_for(world.release) == Some(&State::Waiting { drain: true });
    let step = if cordon { Step::Draining("it is being cordoned".into()) } else { Step::Turn(node.ended_turn() + 1) };
    Slot { release: world.release, since: world.now, cordon, step }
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
    world.now.abs_diff(slot.since) > world.pace.timeout_seconds
}
