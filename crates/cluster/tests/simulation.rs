//! Runs the real rollout decision against a seeded fleet whose agents, messages and leaders all misbehave.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use kubeplumb_cluster::rollout::{Rollout, World, decide};
use kubeplumb_cluster::{NodeInfo, Report, State};
use kubeplumb_protocol::{Budget, RolloutStrategy};

const GROUPS: [(&str, usize); 4] = [("control-plane", 3), ("large", 200), ("medium", 40), ("single", 1)];

#[derive(Default)]
struct Agent {
    /// The release that it is applying, and the turn that it does so in.
    applying: Option<(u64, u64)>,
    runs: u64,
    failed: u64,
    down: bool,
    report: Report,
}

struct Fleet {
    random: Rng,
    now: i64,
    release: u64,
    strategy: RolloutStrategy,
    /// The release that fails wherever it is tried.
    bad: Option<u64>,
    agents: BTreeMap<String, Agent>,
    /// The Nodes in the API, and the leader's older copies of them.
    nodes: BTreeMap<String, NodeInfo>,
    cache: BTreeMap<String, NodeInfo>,
    rollout: Rollout,
    /// How many nodes have begun each release.
    attempts: BTreeMap<u64, usize>,
    most_at_once: usize,
}

impl Fleet {
    fn new(seed: u64, max_unavailable: Budget) -> Self {
        let node = |group: &str, n| NodeInfo {
            name: format!("{group}-{n}"),
            group: group.into(),
            ready: true,
            ..NodeInfo::default()
        };
        let nodes = GROUPS.iter().flat_map(|&(group, size)| (0..size).map(move |n| node(group, n)));
        let nodes: BTreeMap<_, _> = nodes.map(|node| (node.name.clone(), node)).collect();
        let mut fleet = Self {
            random: Rng::with_seed(seed),
            now: 0,
            release: 0,
            strategy: RolloutStrategy { max_unavailable, timeout_seconds: 60 },
            bad: None,
            agents: nodes.keys().map(|name| (name.clone(), Agent::default())).collect(),
            cache: nodes.clone(),
            nodes,
            rollout: Rollout::default(),
            attempts: BTreeMap::new(),
            most_at_once: 0,
        };
        (0..10).for_each(|_| fleet.run_agents(0.0));
        fleet.cache = fleet.nodes.clone();
        fleet
    }

    /// `trouble` scales every kind of misfortune.
    fn second(&mut self, trouble: f64) {
        self.now += 1;
        self.run_agents(trouble);
        self.run_controller(trouble);
        self.check_budget();
    }

    fn run_agents(&mut self, trouble: f64) {
        for ((name, agent), node) in self.agents.iter_mut().zip(self.nodes.values_mut()) {
            let mut happens = |chance: f64| self.random.f64() < chance;
            if happens(if agent.down { 0.02 } else { trouble / 4000.0 }) {
                agent.down = !agent.down;
            }
            if agent.down {
                node.ready &= !happens(0.05);
                continue;
            }
            node.ready = true;
            agent.report.held = happens(trouble / 200.0);
            if let Some((release, turn)) = agent.applying {
                if !happens(0.5) {
                    continue;
                }
                let fails = self.bad == Some(release) || happens(trouble / 500.0);
                *(if fails { &mut agent.failed } else { &mut agent.runs }) = release;
                (agent.applying, agent.report.ended_turn) = (None, turn);
            }
            let order = node.order.unwrap_or_default();
            agent.report.release = order.release;
            agent.report.state = match order.release {
                release if release == agent.runs => State::Current,
                release if release == agent.failed => State::Failed(name.clone()),
                _ if agent.report.held => State::Held,
                release => State::Waiting { drain: release % 2 == 0 },
            };
            if let Some(turn) = order.turn.filter(|turn| turn.number > agent.report.ended_turn) {
                let is_fresh = turn.release == order.release && turn.release == self.release;
                if is_fresh && matches!(agent.report.state, State::Waiting { .. }) {
                    (agent.applying, agent.report.state) = (Some((turn.release, turn.number)), State::Applying);
                    *self.attempts.entry(turn.release).or_default() += 1;
                } else {
                    agent.report.ended_turn = turn.number;
                }
            }
            agent.report.saw_ready = true;
            if node.report.as_ref() != Some(&agent.report) && !happens(0.2) {
                node.report = Some(agent.report.clone());
            }
        }
    }

    fn run_controller(&mut self, trouble: f64) {
        // A new leader has only what is in the API, and lists it afresh.
        let new_leader = self.random.f64() < trouble / 20.0;
        for (node, cached) in self.nodes.values().zip(self.cache.values_mut()) {
            if (new_leader || self.random.f64() < 0.7) && cached != node {
                *cached = node.clone();
            }
        }
        let serves =
            |(name, agent): &(&String, &Agent)| name.starts_with("control") && !agent.down && agent.applying.is_none();
        let serving: BTreeSet<String> = self.agents.iter().filter(serves).map(|(name, _)| name.clone()).collect();
        let slots = self.rollout.slots.keys();
        let drains = slots.map(|name| (name.clone(), self.random.bool().then(|| "a pod".into()))).collect();
        let (release, strategy, now) = (self.release, self.strategy, self.now);
        let (nodes, bundles, drains) = (&self.cache, &BTreeMap::new(), &drains);
        let world = World {
            release,
            kubernetes: "",
            bundles,
            strategy,
            now,
            nodes,
            drains,
            serving: &serving,
            gates: &Default::default(),
            available: &BTreeMap::new(),
        };
        let next = decide(&self.rollout, &world);

        for name in next.slots.keys().filter(|name| !self.rollout.slots.contains_key(*name)) {
            assert_eq!(next.halt, None, "{name} got a slot after a halt");
            let others = serving.iter().filter(|other| *other != name).count();
            assert!(!name.starts_with("control") || others == 2, "{name} got a slot without quorum");
        }
        self.rollout = next;
        // The leader may die between recording a decision and telling every node.
        for node in self.nodes.values_mut().filter(|_| self.random.f64() >= trouble / 5.0) {
            node.order = Some(self.rollout.order_for(&node.name, 0));
        }
    }

    /// Counts from what the agents really do, and from the cordons.
    fn check_budget(&mut self) {
        let is_out = |(name, agent): &(&String, &Agent)| {
            let is_changing = agent.applying.is_some_and(|(release, _)| release == self.release || !agent.down);
            // One that died in an earlier release's turn counts as down once it is overdue.
            let was_given_up = agent.applying.is_some_and(|(release, _)| release != self.release)
                && !self.rollout.slots.contains_key(*name);
            is_changing && !was_given_up || self.rollout.slots.get(*name).is_some_and(|slot| slot.cordon)
        };
        let out: Vec<&String> = self.agents.iter().filter(is_out).map(|(name, _)| name).collect();
        for (group, size) in GROUPS {
            let count = out.iter().filter(|name| name.starts_with(group)).count();
            assert!(count <= self.strategy.max_unavailable.among(size), "{count} of {group} at second {}", self.now);
        }
        assert!(out.len() <= 1 || out.iter().all(|name| !name.starts_with("control")), "{out:?}");
        self.most_at_once = self.most_at_once.max(out.len());
    }

    fn settle(&mut self) {
        let deadline = self.now + 3000;
        self.second(0.0);
        while !self.rollout.settled || self.agents.values().any(|agent| agent.down || agent.applying.is_some()) {
            assert!(self.now < deadline, "it never settles: {:?}", self.rollout);
            self.second(0.0);
        }
    }
}

#[test]
fn no_misfortune_takes_a_rollout_past_its_budget() {
    for seed in 0..6 {
        let budget = [Budget::Percent(10), Budget::Count(7)][seed as usize % 2];
        let mut fleet = Fleet::new(seed, budget);
        for _ in 0..5 {
            fleet.release += 1;
            for _ in 0..fleet.random.u32(5..200) {
                fleet.second(1.0);
            }
        }
        fleet.settle();

        fleet.release += 1;
        fleet.settle();
        assert_eq!((&fleet.rollout.halt, fleet.rollout.last_good), (&None, fleet.release), "seed {seed}");
        assert!(fleet.agents.values().all(|agent| agent.runs == fleet.release), "seed {seed}");
        assert!(fleet.most_at_once >= budget.among(200), "batches use the budget");
    }
}

#[test]
fn a_bad_release_reaches_one_node_once() {
    for seed in 0..6 {
        let mut fleet = Fleet::new(seed, Budget::Percent(50));
        fleet.release = 1;
        fleet.settle();
        (fleet.release, fleet.bad) = (2, Some(2));
        (0..100).for_each(|_| fleet.second(0.5));
        assert_eq!((fleet.attempts[&2], fleet.rollout.last_good), (1, 1), "seed {seed}");
        assert!(fleet.rollout.halt.is_some());
    }
}

#[test]
fn a_node_that_falls_silent_in_its_turn_halts_the_rollout_and_keeps_its_slot() {
    let mut fleet = Fleet::new(1, Budget::Count(5));
    fleet.release = 1;
    while fleet.rollout.slots.is_empty() {
        fleet.second(0.0);
    }
    let silent = fleet.rollout.slots.keys().next().unwrap().clone();
    for _ in 0..70 {
        fleet.now += 1;
        fleet.run_controller(0.0);
    }
    assert_eq!(fleet.rollout.halt.unwrap().node, silent);
    assert_eq!(Vec::from_iter(fleet.rollout.slots.keys()), [&silent]);
}
