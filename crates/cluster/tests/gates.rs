//! How trials, a soak and a pause bear on who changes next.

use std::collections::{BTreeMap, BTreeSet};

use kubeplumb_cluster::rollout::{Rollout, World, decide, next_in_line};
use kubeplumb_cluster::{NodeInfo, Report, State};
use kubeplumb_protocol::TrialOutcome::{self, NoService, Passed};
use kubeplumb_protocol::{Budget, Gates, RolloutStrategy};

/// Six workers of one group that wait for release 2, and may all change at once.
struct Group {
    nodes: BTreeMap<String, NodeInfo>,
    gates: Gates,
    rollout: Rollout,
    next: Option<String>,
}

impl Group {
    fn new() -> Self {
        let report = Report { release: 2, state: State::Waiting { drain: false }, ..Report::default() };
        let node = |n| NodeInfo {
            name: format!("w{n}"),
            group: "w".into(),
            report: Some(report.clone()),
            ..NodeInfo::default()
        };
        let nodes = (1..=6).map(node).map(|node| (node.name.clone(), node)).collect();
        Self { nodes, gates: Gates::default(), rollout: Rollout::default(), next: None }
    }

    /// Returns how many nodes have a slot.
    fn decide(&mut self, now: i64) -> usize {
        let world = World {
            release: 2,
            kubernetes: "",
            bundles: &BTreeMap::new(),
            strategy: RolloutStrategy { max_unavailable: Budget::Percent(100), timeout_seconds: 60 },
            gates: &self.gates,
            available: &BTreeMap::new(),
            now,
            nodes: &self.nodes,
            drains: &BTreeMap::new(),
            serving: &BTreeSet::new(),
        };
        self.rollout = decide(&self.rollout, &world);
        self.next = next_in_line(&self.rollout, &world).map(|node| node.name.clone());
        self.rollout.slots.len()
    }

    fn finish(&mut self, outcome: TrialOutcome) -> &mut Report {
        let report = self.nodes.get_mut(self.rollout.slots.keys().next().unwrap()).unwrap().report.as_mut().unwrap();
        (report.state, report.ended_turn, report.trial) = (State::Current, 1, Some(outcome.because("the cause")));
        report
    }
}

#[test]
fn a_group_follows_a_node_whose_trial_passed_or_three_whose_trials_could_not() {
    for (outcomes, followers) in [(&[Passed][..], 5), (&[NoService, Passed], 4), (&[NoService; 3], 3)] {
        let mut group = Group::new();
        for &outcome in outcomes {
            assert_eq!(group.decide(0), 1);
            group.finish(outcome);
        }
        assert_eq!(group.decide(0), followers);
        assert!(group.rollout.slots.values().all(|slot| slot.follows));
    }
}

#[test]
fn a_later_node_in_doubt_holds_the_rest_up_and_then_halts_them() {
    let mut group = Group::new();
    group.decide(0);
    group.finish(Passed);
    group.decide(0);
    let name = group.rollout.slots.keys().next().unwrap().clone();
    let report = group.finish(NoService);
    (report.broken_by, report.is_trying) = (Some(2), true);
    group.rollout.slots.clear();
    assert_eq!((group.decide(0), group.rollout.settled, group.rollout.halt.is_some()), (0, false, false));
    group.nodes.get_mut(&name).unwrap().report.as_mut().unwrap().is_trying = false;
    group.decide(0);
    assert!(group.rollout.halt.unwrap().reason.starts_with("the cause; the node keeps the change"));
}

#[test]
fn a_soak_adds_to_the_first_nodes_time() {
    let mut group = Group::new();
    group.gates.soak_seconds = 100;
    for (now, is_overdue) in [(0, false), (260, false), (261, true)] {
        group.decide(now);
        // The slot keeps its soak, as it must when a release without one supersedes it.
        group.gates.soak_seconds = 0;
        assert_eq!(group.rollout.halt.is_some(), is_overdue);
    }
}

#[test]
fn a_pause_outlasts_its_release_and_keeps_the_rollout_open() {
    let mut group = Group::new();
    group.rollout = Rollout { release: 1, paused_by: Some("someone".into()), ..Rollout::default() };
    assert_eq!((group.decide(0), group.decide(1000), group.rollout.settled), (0, 0, false));
    group.rollout.paused_by = None;
    assert_eq!(group.decide(1000), 1);
}

#[test]
fn only_the_next_groups_first_node_is_told_to_get_ready() {
    let mut group = Group::new();
    assert_eq!((group.decide(0), &group.next), (1, &None));
    ["w5", "w6"].iter().for_each(|name| group.nodes.get_mut(*name).unwrap().group = "x".into());
    assert_eq!((group.decide(0), group.next.as_deref()), (1, Some("w5")));
    group.finish(Passed);
    assert_eq!((group.decide(0), &group.next), (1, &None));
    assert!(group.rollout.slots.contains_key("w5"));
}
