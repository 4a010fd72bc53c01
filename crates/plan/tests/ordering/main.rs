//! The order of a plan's steps, and that an `apply` which is cut short after any of them finishes when run again.

mod fake;
mod rotation;

use fake::{Fake, Goal};
use kubeplumb_cluster::names::UNPROVED_TAINT;
use kubeplumb_plan::Step;
use kubeplumb_protocol::cloud::{CONTROLLER_ADD_ON, DRIVER_ADD_ON};

const OLD: &str = "1.33.5";
const NEW: &str = "1.34.3";

fn hosts(version: &str, control_plane: &str, groups: &str) -> Goal {
    let control_plane = format!("{{endpoint: 'api:6443', hosts: [{control_plane}]}}");
    Goal::new(version, &format!("provider: {{ssh: {{}}}}, controlPlane: {control_plane}, nodeGroups: {{{groups}}}"))
}

fn cloud(control_plane: u8, groups: &str) -> Goal {
    let provider = "provider: {openstack: {}}, defaults: {machine: {type: t, image: i}}";
    Goal::new(NEW, &format!("{provider}, controlPlane: {{count: {control_plane}}}, nodeGroups: {{{groups}}}"))
}

fn running(goal: &Goal) -> Fake {
    let mut cluster = Fake::default();
    cluster.apply(goal, usize::MAX);
    cluster
}

fn describe(steps: &[Step]) -> String {
    let described =
        steps.iter().filter(|step| !matches!(step, Step::ShareState | Step::SpreadDns)).map(|step| match step {
            Step::Retire { node, .. } => format!("Retire({node})"),
            Step::DeleteMachine { node, .. } => format!("Delete({node})"),
            Step::UploadArtifacts { .. } => "UploadArtifacts".into(),
            other => format!("{other:?}").replace(['"', '[', ']', ' '], ""),
        });
    Vec::from_iter(described).join(" ")
}

/// Returns the steps of a run that is not cut short.
fn reach(cluster: &Fake, goal: &Goal) -> String {
    let mut whole = cluster.clone();
    let steps = whole.apply(goal, usize::MAX).unwrap();
    let outcome = |it: &Fake| {
        let nodes = it.nodes.values().map(|node| (node.group.clone(), node.report.clone()));
        (Vec::from_iter(nodes), it.machines.len(), it.etcd.clone(), it.recorded.clone())
    };
    for most in 0..steps.len() {
        let (mut cluster, cut) = (cluster.clone(), describe(&steps[..most]));
        assert_eq!(cluster.apply(goal, most), None);
        cluster.apply(goal, usize::MAX);
        assert_eq!(outcome(&cluster), outcome(&whole), "cut short after {cut}");
        let left = cluster.plan(goal);
        assert!(left.is_empty(), "cut short after {cut}, it leaves {}", describe(&left.steps));
    }
    describe(&steps)
}

fn halted(mut cluster: Fake, goal: &Goal) -> (String, Fake) {
    cluster.halts = true;
    (describe(&cluster.apply(goal, usize::MAX).unwrap()), cluster)
}

fn of_0_2_0(goal: &Goal) -> Fake {
    let mut cluster = Fake::default();
    cluster.is_old = true;
    cluster.apply(goal, usize::MAX);
    cluster.is_old = false;
    cluster.nodes.clone().keys().for_each(|node| cluster.report(node).kubeplumb = "0.2.0".into());
    cluster
}

#[test]
fn a_new_cluster_starts_with_one_node_and_then_has_nothing_to_do() {
    let goal = hosts(NEW, "c1, c2, c3", "a: {hosts: [w1]}");
    assert_eq!(reach(&Fake::default(), &goal), "Init PlanAgain AwaitRollout(1) Join(c2,c3,w1) Verify");
    let idle = running(&goal).plan(&goal).steps;
    assert_eq!(idle, [Step::AwaitRollout(1), Step::Verify]);
    assert!(!idle.iter().any(Step::needs_lock));
}

#[test]
fn a_new_clusters_plan_shows_the_backups_that_are_not_the_default() {
    let goal = Goal::new(NEW, "provider: local, backups: {keep: 3}");
    let mut changes = Fake::default().plan(&goal).changes;
    changes.retain(|change| change.setting.starts_with("backups."));
    assert!(matches!(&changes[..], [only] if only.setting == "backups.keep" && only.from.is_null() && only.to == 3));
    let without = Fake::default().plan(&Goal::new(NEW, "provider: local, backups: false")).changes;
    assert!(without.iter().any(|change| change.setting == "backups.every" && change.to.is_null()));
}

#[test]
fn new_hosts_join_before_old_ones_leave() {
    let cluster = running(&hosts(NEW, "c1", "a: {hosts: [w1]}"));
    assert_eq!(
        reach(&cluster, &hosts(NEW, "c2", "a: {hosts: [w2]}")),
        "AwaitRollout(1) Join(c2,w2) Retire(w1) Delete(w1) Retire(c1) Delete(c1) Verify"
    );
}

#[test]
fn a_dead_member_leaves_etcd_before_its_successor_joins() {
    let mut cluster = running(&hosts(NEW, "c1, c2, c3", ""));
    cluster.nodes.get_mut("c2").unwrap().ready = false;
    assert_eq!(reach(&cluster, &hosts(NEW, "c1, c3, c4", "")), "AwaitRollout(1) Retire(c2) Delete(c2) Join(c4) Verify");
}

#[test]
fn a_host_that_changes_its_group_leaves_first() {
    let cluster = running(&hosts(NEW, "c1", "a: {hosts: [w1, w2]}"));
    assert_eq!(
        reach(&cluster, &hosts(NEW, "c1", "a: {hosts: [w1]}, b: {hosts: [w2]}")),
        "Publish(2) AwaitRollout(2) Retire(w2) Delete(w2) Join(w2) Verify"
    );
}

#[test]
fn an_upgrade_is_rehearsed_and_backed_up_before_it_is_published() {
    let cluster = running(&hosts(OLD, "c1", "a: {hosts: [w1]}"));
    assert_eq!(
        reach(&cluster, &hosts(NEW, "c1", "a: {hosts: [w1, w2]}")),
        "RehearseUpgrade(c1,w1) Backup Publish(2) AwaitRollout(2) RecordVersion Join(w2) Verify"
    );
}

#[test]
fn an_upgrade_that_has_reached_the_control_plane_keeps_its_backup() {
    let (mut cluster, goal) = (running(&hosts(OLD, "c1", "a: {hosts: [w1]}")), hosts(NEW, "c1", "a: {hosts: [w1]}"));
    cluster.nodes.get_mut("w1").unwrap().ready = false;
    cluster.apply(&goal, usize::MAX);
    cluster.nodes.get_mut("w1").unwrap().ready = true;
    assert_eq!(reach(&cluster, &goal), "RehearseUpgrade(w1) Publish(3) AwaitRollout(3) Verify");
}

#[test]
fn after_a_halt_no_host_leaves_and_new_ones_get_the_last_good_release() {
    let cluster = running(&hosts(OLD, "c1", "a: {hosts: [w1]}"));
    let goal = hosts(NEW, "c1", "a: {hosts: [w2]}, b: {hosts: [w3]}");
    let (steps, cluster) = halted(cluster, &goal);
    assert_eq!(steps, "RehearseUpgrade(c1) Backup Publish(2) AwaitRollout(2) Join(w2,w3) Verify");
    assert_eq!(
        Vec::from_iter(cluster.nodes.keys()),
        ["c1", "w1", "w2"],
        "the new group has no release that c1 could serve"
    );
    assert!(cluster.nodes["w2"].runs(OLD));
    assert!(reach(&cluster, &goal).ends_with("RecordVersion Join(w3) Retire(w1) Delete(w1) Verify"));
}

#[test]
fn old_agents_are_replaced_before_a_release_that_they_could_not_read() {
    let goal = hosts(NEW, "c1", "a: {hosts: [w1]}");
    assert_eq!(reach(&of_0_2_0(&goal), &goal), "UpgradeAgents(c1,w1) Publish(4) AwaitRollout(4) Verify");
    let (steps, cluster) = halted(of_0_2_0(&goal), &hosts(NEW, "c1", "a: {hosts: [w2]}"));
    assert_eq!(steps, "UpgradeAgents(c1) Verify");
    assert!(reach(&cluster, &goal).starts_with("ReplaceAgents(c1,w1) Publish(4)"));
}

#[test]
fn a_cloud_makes_its_machines_first_and_its_workers_join_by_themselves() {
    let steps = reach(&Fake::default(), &cloud(3, "a: {count: 2}"));
    assert_eq!(
        steps.replace("c-control-plane-", ""),
        "EnsureInfra Init PlanAgain ShareCloudFacts UploadArtifacts AwaitRollout(1) CreateMachines(2,3) Join(2,3) \
         UploadArtifacts EnsureGroups AwaitWorkers EnsureGroups PruneArtifacts Verify"
    );
}

#[test]
fn a_clouds_group_is_emptied_only_once_its_successor_has_nodes() {
    let steps = reach(&running(&cloud(1, "a: {count: 1}")), &cloud(1, "b: {count: 1}"));
    assert!(steps.contains("EnsureGroups AwaitWorkers Retire(c-a-1) Delete(c-a-1) EnsureGroups"), "{steps}");
}

#[test]
fn a_lost_cloud_machine_leaves_etcd_before_the_rollout() {
    let (goal, lost) = (cloud(3, ""), "c-control-plane-2");
    let mut cluster = running(&goal);
    cluster.machines.retain(|(name, _)| name != lost);
    cluster.nodes.remove(lost);
    let steps = reach(&cluster, &goal).replace(lost, "2");
    assert!(steps.contains("Retire(2) Delete(2) AwaitRollout(1) CreateMachines(2) Join(2)"), "{steps}");
}

fn outdated(goal: &Goal) -> Fake {
    let mut cluster = running(goal);
    cluster.outdated = cluster.nodes.keys().cloned().collect();
    cluster
}

#[test]
fn outdated_machines_are_replaced_one_by_one_and_workers_first() {
    let goal = cloud(1, "a: {count: 2}");
    let steps = reach(&outdated(&goal), &goal).replace("c-control-plane-", "");
    let is_of_machines = |step: &&str| ["Add", "Join", "Prove", "Retire"].iter().any(|it| step.starts_with(it));
    assert_eq!(
        Vec::from_iter(steps.split(' ').filter(is_of_machines)).join(" "),
        "AddSuccessor(a) ProveSuccessors Retire(c-a-1) AddSuccessor(a) ProveSuccessors Retire(c-a-2) \
         Join(2) ProveSuccessors Retire(1)"
    );
}

#[test]
fn a_bad_image_costs_one_machine_however_often_it_is_applied() {
    let goal = cloud(3, "a: {count: 2}");
    let mut cluster = outdated(&goal);
    cluster.has_bad_image = true;
    for _ in 0..3 {
        cluster.apply(&goal, usize::MAX);
        assert_eq!((cluster.machines.len(), cluster.outdated.len(), cluster.nodes.len()), (6, 5, 6));
    }
    // The spec has its earlier image back.
    (cluster.outdated, cluster.has_bad_image) = (["c-a-3".to_owned()].into(), false);
    assert!(reach(&cluster, &goal).contains("ProveSuccessors Retire(c-a-3)"));
}

#[test]
fn an_outdated_worker_that_never_joined_is_not_waited_for() {
    let goal = cloud(1, "a: {count: 1}");
    let mut cluster = running(&goal);
    cluster.nodes.remove("c-a-1");
    cluster.outdated.insert("c-a-1".into());
    assert!(reach(&cluster, &goal).contains("Retire(c-a-1) Delete(c-a-1) UploadArtifacts EnsureGroups AwaitWorkers"));
}

#[test]
fn outdated_workers_whose_nodes_were_deleted_come_back_and_are_replaced_one_by_one() {
    let goal = cloud(1, "a: {count: 2}");
    let mut cluster = running(&goal);
    cluster.outdated = ["c-a-1", "c-a-2"].map(String::from).into();
    cluster.once_joined = cluster.outdated.clone();
    cluster.nodes.retain(|_, node| node.is_control_plane());
    let steps = reach(&cluster, &goal);
    for old in &cluster.outdated {
        assert!(steps.contains(&format!("AddSuccessor(a) AwaitWorkers ProveSuccessors Retire({old})")), "{steps}");
    }
}

#[test]
fn a_replacement_that_is_cut_short_leaves_an_autoscaled_group_its_size() {
    let goal = cloud(1, "a: {count: 2, autoscale: {min: 1, max: 9}}");
    assert_eq!(reach(&outdated(&goal), &goal).matches("AddSuccessor(a)").count(), 2);
}

#[test]
fn a_bad_image_costs_an_autoscaled_group_one_machine_too() {
    let goal = cloud(1, "a: {count: 2, autoscale: {min: 2, max: 9}}");
    let mut cluster = outdated(&goal);
    cluster.has_bad_image = true;
    for _ in 0..3 {
        cluster.apply(&goal, usize::MAX);
        assert_eq!(cluster.machines.len(), 4);
    }
    // The spec has a third image.
    cluster.outdated.insert("c-a-3".into());
    let taint = k8s_openapi::api::core::v1::Taint { key: UNPROVED_TAINT.into(), ..Default::default() };
    cluster.nodes.get_mut("c-a-3").unwrap().taints.push(taint);
    assert!(!cluster.plan(&goal).keeps("c-a-3"));
}

#[test]
fn the_clouds_controller_follows_the_control_plane_and_precedes_the_workers() {
    let goal = cloud(3, "a: {count: 1}").with_add_ons(&[CONTROLLER_ADD_ON, DRIVER_ADD_ON]);
    let mut steps = running(&cloud(1, "")).plan(&goal).steps;
    steps.retain(|step| matches!(step, Step::Join(_) | Step::ApplyAddOns(_) | Step::AwaitWorkers));
    assert_eq!(describe(&steps[1..]), "ApplyAddOns(cloud.controller) AwaitWorkers ApplyAddOns(cloud.volume-driver)");
}

#[test]
fn a_rollback_leaves_the_clouds_add_ons_to_0_2_0s_controller() {
    let goal = cloud(1, "").with_add_ons(&[CONTROLLER_ADD_ON]);
    for (cluster, is_left) in [(of_0_2_0(&cloud(1, "")), true), (running(&cloud(1, "")), false)] {
        let kubeplumb_plan::Plan { desired, mut observed, .. } = cluster.plan(&goal);
        (observed.machines, observed.cloud) = (None, None);
        assert_eq!(kubeplumb_plan::plan(None, desired, observed).unwrap().desired.add_ons.is_empty(), is_left);
    }
}
