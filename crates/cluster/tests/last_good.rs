//! Which release new nodes get, and that the rollout lets them join.

use std::collections::{BTreeMap, BTreeSet};

use kubeplumb_cluster::rollout::{Rollout, World, decide};
use kubeplumb_cluster::{NodeInfo, Report, State};
use kubeplumb_protocol::{BundleRef, RolloutStrategy};

fn bundle(group: &str, digest: &str) -> BundleRef {
    BundleRef { group: group.into(), digest: digest.into() }
}

/// Release 2 is for 1.34 and has the bundles `new`.
fn decided(before: &Rollout, nodes: &BTreeMap<String, NodeInfo>) -> Rollout {
    let world = World {
        release: 2,
        kubernetes: "1.34",
        bundles: &["control-plane", "web", "empty"].map(|group| (group.into(), bundle(group, "new"))).into(),
        strategy: RolloutStrategy::default(),
        gates: &Default::default(),
        available: &BTreeMap::new(),
        now: 0,
        nodes,
        drains: &BTreeMap::new(),
        serving: &BTreeSet::new(),
    };
    decide(before, &world)
}

/// Each node is a group, its version, and its bundle.
fn last_good(nodes: &[(&str, &str, &str)]) -> u64 {
    let member = |(number, &(group, kubernetes, digest)): (usize, &(&str, &str, &str))| {
        let state = if digest == "new" { State::Current } else { State::Held };
        let (kubernetes, bundle) = (kubernetes.into(), bundle(group, digest).name());
        let report = Some(Report { release: 2, state, kubernetes, bundle, ..Report::default() });
        let name = format!("{group}-{number}");
        (name.clone(), NodeInfo { name, group: group.into(), ready: true, report, ..NodeInfo::default() })
    };
    let next = decided(
        &Rollout { release: 1, last_good: 1, ..Rollout::default() },
        &nodes.iter().enumerate().map(member).collect(),
    );
    assert!(next.settled);
    next.last_good
}

const UPGRADED: (&str, &str, &str) = ("control-plane", "1.34", "new");

#[test]
fn one_node_of_each_group_that_has_any_makes_it_good() {
    assert_eq!(last_good(&[UPGRADED, ("web", "1.34", "new"), ("web", "1.33", "old")]), 2);
}

#[test]
fn it_is_not_good_while_a_control_plane_node_has_the_old_version() {
    assert_eq!(last_good(&[UPGRADED, ("control-plane", "1.33", "old")]), 1);
}

#[test]
fn it_is_not_good_while_no_node_of_a_group_has_run_it() {
    assert_eq!(last_good(&[UPGRADED, ("web", "1.34", "old")]), 1);
}

#[test]
fn a_node_that_a_restore_has_wiped_loses_its_turn() {
    let turn = r#"{"release": 2, "since": 0, "cordon": false, "step": {"turn": 1}}"#;
    let slots = [("wiped".into(), serde_json::from_str(turn).unwrap())].into();
    let wiped = NodeInfo { name: "wiped".into(), group: "control-plane".into(), ..NodeInfo::default() };
    let next = decided(&Rollout { release: 2, slots, ..Rollout::default() }, &[("wiped".into(), wiped)].into());
    assert!(next.slots.is_empty() && next.halt.is_none());
}
