//! How a node's reboot bears on the others, and on the release.

use std::collections::{BTreeMap, BTreeSet};

use kubeplumb_cluster::rollout::{Rollout, World, decide};
use kubeplumb_cluster::{NodeInfo, Report, State};
use kubeplumb_protocol::{Gates, RolloutStrategy};

const TIMEOUT: i64 = 300;

/// Two workers that ask for a reboot under release 2, which is good. The first has been drained, and has its turn.
struct Workers {
    nodes: BTreeMap<String, NodeInfo>,
    rollout: Rollout,
    serving: BTreeSet<String>,
}

impl Workers {
    fn new() -> Self {
        let report = Report { release: 2, state: State::Waiting { drain: true }, reboots: true, ..Report::default() };
        let node = |name: &str| NodeInfo {
            name: name.into(),
            group: "w".into(),
            report: Some(report.clone()),
            ..NodeInfo::default()
        };
        let rollout = Rollout { release: 2, last_good: 2, good_before: 1, ..Rollout::default() };
        let mut workers = Self {
            nodes: ["w1", "w2"].map(|name| (name.into(), node(name))).into(),
            rollout,
            serving: BTreeSet::new(),
        };
        workers.decide(2, 0);
        assert_eq!(workers.decide(2, 0), ["w1"]);
        workers.report("w1").state = State::Applying;
        workers
    }

    fn report(&mut self, name: &str) -> &mut Report {
        self.nodes.get_mut(name).unwrap().report.as_mut().unwrap()
    }

    /// Returns the nodes that are cordoned.
    fn decide(&mut self, release: u64, now: i64) -> Vec<&str> {
        let world = World {
            release,
            kubernetes: "",
            bundles: &BTreeMap::new(),
            strategy: RolloutStrategy::default(),
            gates: &Gates::default(),
            available: &BTreeMap::new(),
            now,
            nodes: &self.nodes,
            drains: &self.nodes.keys().map(|name| (name.clone(), None)).collect(),
            serving: &self.serving,
        };
        self.rollout = decide(&self.rollout, &world);
        self.rollout.slots.iter().filter(|(_, slot)| slot.cordon).map(|(name, _)| &**name).collect()
    }
}

#[test]
fn a_node_that_fails_after_its_reboot_stays_cordoned_and_the_release_stays_good() {
    let mut workers = Workers::new();
    let report = workers.report("w1");
    (report.state, report.ended_turn, report.reboots) = (State::Failed("no pod starts".into()), 1, false);
    for now in [10, 20, TIMEOUT * 2] {
        assert_eq!(workers.decide(2, now), ["w1"]);
        let Rollout { halt, last_good, failed, settled, .. } = &workers.rollout;
        assert_eq!(
            (&*halt.as_ref().unwrap().reason, *last_good, failed.len(), *settled),
            ("no pod starts", 2, 0, true)
        );
    }
    workers.report("w2").release = 3;
    assert_eq!(workers.decide(3, TIMEOUT * 3), ["w2"]);
}

#[test]
fn a_node_that_stays_away_halts_the_rest_also_under_a_release_that_came_meanwhile() {
    for release in [2, 3] {
        let mut workers = Workers::new();
        workers.report("w2").release = release;
        for now in [10, TIMEOUT + 1, TIMEOUT + 2] {
            assert_eq!(workers.decide(release, now), ["w1"]);
            assert_eq!(workers.rollout.halt.is_some(), now > TIMEOUT);
        }
        workers.report("w2").release = 4;
        assert_eq!(workers.decide(4, TIMEOUT + 3), ["w2"], "the operator has seen the halt, and goes on");
    }
}

#[test]
fn a_drained_control_plane_node_waits_if_another_has_gone_meanwhile() {
    let (mut cluster, names) = (Workers::new(), ["cp1", "cp2", "cp3"].map(String::from));
    let node =
        |name: &String| NodeInfo { name: name.clone(), group: "control-plane".into(), ..cluster.nodes["w2"].clone() };
    cluster.nodes = names.iter().map(|name| (name.clone(), node(name))).collect();
    cluster.serving = names.into();
    assert_eq!(cluster.decide(2, 0), ["cp1"]);
    let mut has_turn = |serving: &[&str]| {
        cluster.serving = serving.iter().map(|&name| name.into()).collect();
        cluster.decide(2, 1);
        cluster.rollout.order_for("cp1", 3).turn.is_some()
    };
    assert!(!has_turn(&["cp1", "cp3"]) && has_turn(&["cp1", "cp2", "cp3"]));
}
