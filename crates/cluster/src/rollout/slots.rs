//! Gives out slots: the control plane and each group's first node alone, and the rest within the budget.

use std::collections::BTreeMap;

use kubeplumb_protocol::TrialOutcome;

use super::decide::{QUORUM_SECONDS, World, is_overdue, is_unheard};
use super::{Rollout, Slot, Step};
use crate::names::CONTROL_PLANE;
use crate::{NodeInfo, State, Turn};

/// So that a rollout fits in its ConfigMap. A slot also holds the names of the checked workloads.
const MOST_SLOTS: usize = 500;
/// After an outage of the API, a kube-proxy can take this long to notice again that a pod is leaving.
const RECONNECT_SECONDS: i64 = 60;
pub(super) const NO_QUORUM: &str = "too few control-plane nodes are healthy to restart another";

/// A halted or paused rollout must not let certificates expire, nor a halted one let etcd fill up.
pub(super) fn grant_upkeep(next: &mut Rollout, world: &World) {
    let is_paused = next.paused_by.is_some();
    let is_due = |node: &&NodeInfo| {
        node.is_control_plane() && node.wants_upkeep(is_paused) && !next.slots.contains_key(&node.name)
    };
    let due: Vec<&NodeInfo> = world.nodes.values().filter(is_due).collect();
    match due.iter().find(|node| keeps_quorum(node, world)) {
        Some(node) if next.slots.values().all(|slot| next.halt.is_some() && is_overdue(slot, world)) => {
            let step = Step::Turn(node.ended_turn() + 1);
            let (release, since, available) = (Turn::UPKEEP, world.now, BTreeMap::new());
            next.slots.insert(
                node.name.clone(),
                Slot {
                    release,
                    since,
                    cordon: false,
                    step,
                    follows: true,
                    reboots: false,
                    soak_seconds: None,
                    available,
                },
            );
        }
        None if !due.is_empty() => next.quorum_warning = Some(NO_QUORUM.into()),
        _ => {}
    }
}

pub(super) fn is_waiting(node: &NodeInfo, world: &World) -> bool {
    node.waits_for(world.release) && !node.is_down()
}

/// Returns whether it has put a turn off.
pub(super) fn grant(next: &mut Rollout, world: &World) -> bool {
    let waiting = world.nodes.values().filter(|node| is_waiting(node, world) && !next.slots.contains_key(&node.name));
    let (control_plane, mut workers): (Vec<_>, Vec<_>) = waiting.partition(|node| node.is_control_plane());
    let doubts = |node: &NodeInfo| {
        node.is_trying() && node.report.as_ref().is_some_and(|it| it.broken_by == Some(world.release))
    };
    let awaits_verdict =
        world.now.abs_diff(next.moved) < world.strategy.timeout_seconds && world.nodes.values().any(doubts);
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

fn grant_among(control_plane: &[&NodeInfo], workers: Vec<&NodeInfo>, next: &mut Rollout, world: &World) {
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
    let goes_alone = |node: &NodeInfo| node.is_control_plane() || !next.tried.contains(&node.group);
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
    room.values_mut().for_each(|size| *size = world.strategy.max_unavailable.among(*size));
    let mut take = |node: &NodeInfo| {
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
fn best_witness<'a>(nodes: impl Iterator<Item = &'a NodeInfo>) -> Option<&'a NodeInfo> {
    nodes.min_by_key(|node| node.trial().is_some_and(|it| it != TrialOutcome::Passed))
}

/// The worker that will probably go alone next, with no drain before its turn.
pub fn next_in_line<'a>(rollout: &Rollout, world: &World<'a>) -> Option<&'a NodeInfo> {
    let is_untried = |node: &&NodeInfo| {
        !node.is_control_plane()
            && !rollout.tried.contains(&node.group)
            && rollout.slots.keys().all(|name| world.nodes[name].group != node.group)
    };
    let is_moving = !rollout.slots.is_empty() && rollout.halt.is_none() && rollout.paused_by.is_none();
    best_witness(world.nodes.values().filter(|node| is_moving && is_waiting(node, world)).filter(is_untried))
        .filter(|node| !must_drain(node, world))
}

pub fn control_plane_runs(version: &str, nodes: &BTreeMap<String, NodeInfo>) -> bool {
    nodes.values().filter(|node| node.is_control_plane() && node.report.is_some()).all(|node| node.runs(version))
}

fn must_drain(node: &NodeInfo, world: &World) -> bool {
    node.state_for(world.release) == Some(&State::Waiting { drain: true })
}

fn give_slot(node: &NodeInfo, next: &mut Rollout, world: &World) {
    let (cordon, follows) = (must_drain(node, world), next.tried.contains(&node.group));
    let step = if cordon { Step::Draining("it is being cordoned".into()) } else { Step::Turn(node.ended_turn() + 1) };
    let soak_seconds = Some(world.gates.soak_seconds).filter(|soak| *soak > 0 && !follows);
    let slot = Slot {
        release: world.release,
        since: world.now,
        cordon,
        step,
        follows,
        reboots: node.waits_to_reboot(),
        soak_seconds,
        available: world.available.clone(),
    };
    next.slots.insert(node.name.clone(), slot);
}

/// With one or two members no restart keeps quorum, and the most to ask is that all others are well.
pub(super) fn keeps_quorum(node: &NodeInfo, world: &World) -> bool {
    let members = control_plane_size(world);
    let others = world.serving.iter().filter(|name| **name != node.name).count();
    others > members / 2 || others + 1 >= members
}

pub(super) fn control_plane_size(world: &World) -> usize {
    world.nodes.values().filter(|node| node.is_control_plane() && node.report.is_some()).count()
}
