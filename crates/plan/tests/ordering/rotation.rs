//! A rotation that is cut short after any step finishes when run again, and no stage starts before its time.

use kubeplumb_plan::rotation::{Next, present};
use kubeplumb_plan::{Plan, RotationStep, Step};
use kubeplumb_protocol::rotation::{Keys, Rotation, Stage};

use crate::fake::{Fake, Goal};
use crate::{NEW, cloud, describe, hosts, running};

/// As `apply` would make it.
fn own_plan(cluster: &Fake, goal: &Goal) -> Plan {
    cluster.plan(&goal.at_stage(present(&cluster.snapshot()).as_ref()))
}

fn first_stage(keys: Keys) -> Rotation {
    let token_key = (keys != Keys::EncryptionKey).then(String::new);
    let encryption_key = (keys != Keys::ServiceAccountKey).then(String::new);
    Rotation { keys, stage: Stage::Add, digest: String::new(), authorities: [].into(), token_key, encryption_key }
}

/// The spec at the stage that `rotate` takes next, and whether that is the end.
fn next(cluster: &Fake, goal: &Goal, keys: Keys) -> (Goal, bool) {
    let own = own_plan(cluster, goal);
    let stage = match own.next_rotation(keys).unwrap() {
        Next::Begin => Some(first_stage(keys)),
        Next::Repeat => own.desired.rotation().cloned(),
        Next::Advance(stage) => {
            let signed = own.observed.snapshot.history.newest().unwrap();
            for node in cluster.nodes.values() {
                assert_eq!(node.report.as_ref().unwrap().bundle, signed.groups[&node.group].name());
            }
            stage
        }
    };
    (goal.at_stage(stage.as_ref()), stage.is_none())
}

/// Returns the steps that it took, and whether the rotation has ended.
fn rotate(cluster: &mut Fake, goal: &Goal, keys: Keys) -> (Vec<Step>, bool) {
    let mut taken = Vec::new();
    loop {
        let (staged, is_last) = next(cluster, goal, keys);
        taken.extend(cluster.apply(&staged, usize::MAX).unwrap());
        let has_failed =
            cluster.snapshot().history.rollout.halt.is_some() || cluster.nodes.values().any(|it| !it.ready);
        if has_failed || is_last {
            return (taken, !has_failed);
        }
    }
}

/// What each release had done for it, since the one before.
fn preparations(steps: &[Step]) -> Vec<String> {
    let is_wanted = |step: &&Step| matches!(step, Step::Rotate(_) | Step::RewriteSecrets | Step::Publish(_));
    let steps = Vec::from_iter(steps.iter().filter(is_wanted).cloned());
    let releases = steps.split_inclusive(|step| matches!(step, Step::Publish(_)));
    releases.map(|steps| describe(steps).replace("Rotate", "")).collect()
}

fn ready(goal: Goal) -> (Fake, Goal) {
    let goal = goal.encrypted();
    let mut cluster = running(&goal);
    cluster.nodes.clone().keys().for_each(|node| cluster.report(node).proved = true);
    (cluster, goal)
}

#[test]
fn each_rotation_finishes_after_a_cut_at_any_step() {
    let (cluster, goal) = ready(hosts(NEW, "c1, c2, c3", "a: {hosts: [w1]}"));
    for (keys, expected) in [
        (Keys::EncryptionKey, "(SendKeys) Publish(2); Publish(3); RewriteSecrets Publish(4); Publish(5)"),
        (
            Keys::ServiceAccountKey,
            "(SendKeys) Publish(2); Publish(3); (ReissueTokens) Publish(4); (AwaitTokenReload) Publish(5); Publish(6)",
        ),
        (
            Keys::Ca,
            "(SendKeys) Publish(2); (ShareAuthority) Publish(3); (ShareAuthority) (ReissueTokens) Publish(4); \
             (ShareAuthority) RewriteSecrets (AwaitTokenReload) Publish(5); (ShareAuthority) (RevokeJoinTokens) Publish(6)",
        ),
    ] {
        let (mut cluster, mut taken, mut has_ended) = (cluster.clone(), Vec::new(), false);
        while !has_ended {
            let ((staged, is_last), before) = (next(&cluster, &goal, keys), cluster.clone());
            let steps = cluster.apply(&staged, usize::MAX).unwrap();
            // From the end of its rollout on, a run that is cut short leaves what a whole one does.
            for most in 0..=steps.iter().position(|step| matches!(step, Step::AwaitRollout(_))).unwrap() {
                let mut cut = before.clone();
                assert_eq!(cut.apply(&staged, most), None);
                let again = cut.apply(&next(&cut, &goal, keys).0, usize::MAX).unwrap();
                let is_published = steps[..most].iter().any(|step| matches!(step, Step::Publish(_)));
                assert_eq!(preparations(&again), if is_published { Vec::new() } else { preparations(&steps) });
                assert!(cut.nodes.values().map(|it| &it.report).eq(cluster.nodes.values().map(|it| &it.report)));
            }
            taken.extend(steps);
            has_ended = is_last;
        }
        assert_eq!(preparations(&taken).join("; "), expected);
        assert!(own_plan(&cluster, &goal).is_empty());
    }
}

#[test]
fn no_stage_starts_while_a_node_lacks_the_one_before() {
    let (mut cluster, goal) = ready(hosts(NEW, "c1", "a: {hosts: [w1, w2]}"));
    let stage = |cluster: &Fake| present(&cluster.snapshot()).map(|rotation| rotation.stage);
    let mut with_one_down = cluster.clone();
    with_one_down.nodes.get_mut("w2").unwrap().ready = false;
    let refusal = own_plan(&with_one_down, &goal).next_rotation(Keys::Ca).unwrap_err();
    assert!(refusal.to_string().contains("w2 is down"));

    cluster.nodes.get_mut("w2").unwrap().ready = false;
    cluster.apply(&goal.at_stage(Some(&first_stage(Keys::Ca))), usize::MAX);
    rotate(&mut cluster, &goal, Keys::Ca);
    assert_eq!(stage(&cluster), Some(Stage::Add));
    let larger = hosts(NEW, "c1, c2", "a: {hosts: [w1, w2]}").encrypted();
    assert!(own_plan(&cluster, &larger).check_feasible().unwrap_err().to_string().contains("must wait"));

    let smaller = hosts(NEW, "c1", "a: {hosts: [w1]}").encrypted();
    assert!(own_plan(&cluster, &smaller).next_rotation(Keys::Ca).is_err());
    cluster.apply(&smaller.at_stage(present(&cluster.snapshot()).as_ref()), usize::MAX);
    assert!(rotate(&mut cluster, &smaller, Keys::Ca).1);
}

#[test]
fn a_halted_stage_is_tried_again_and_only_a_first_one_is_given_up() {
    let (mut cluster, goal) = ready(hosts(NEW, "c1", "a: {hosts: [w1]}"));
    cluster.halts = true;
    assert!(!rotate(&mut cluster, &goal, Keys::Ca).1);
    assert_eq!(present(&cluster.snapshot()), None);
    cluster.apply(&goal.at_stage(Some(&first_stage(Keys::Ca))), usize::MAX);
    cluster.halts = true;
    assert!(!rotate(&mut cluster, &goal, Keys::Ca).1);
    assert_eq!(present(&cluster.snapshot()).unwrap().stage, Stage::Switch);
    assert!(rotate(&mut cluster, &goal, Keys::Ca).1);
}

#[test]
fn a_clouds_new_workers_are_told_of_an_authority_before_it_is_used() {
    let (mut cluster, goal) = ready(cloud(1, "a: {count: 1}"));
    let steps = rotate(&mut cluster, &goal, Keys::Ca).0;
    let shared = steps.iter().position(|step| *step == Step::Rotate(RotationStep::ShareAuthority)).unwrap();
    assert_eq!(steps[shared + 1..][..2], [Step::EnsureGroups, Step::Publish(3)]);
}
