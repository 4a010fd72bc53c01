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

/// Returns the steps that it took, and whether the rotation has ended.
fn rotate(cluster: &mut Fake, goal: &Goal, keys: Keys, most: usize) -> (Vec<Step>, bool) {
    let mut taken = Vec::new();
    loop {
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
        let staged = goal.at_stage(stage.as_ref());
        let planned = cluster.plan(&staged).steps;
        let Some(steps) = cluster.apply(&staged, most - taken.len()) else {
            taken.extend_from_slice(&planned[..most - taken.len()]);
            return (taken, false);
        };
        taken.extend(steps);
        let has_failed =
            cluster.snapshot().history.rollout.halt.is_some() || cluster.nodes.values().any(|it| !it.ready);
        if has_failed || stage.is_none() {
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
        let (whole, has_ended) = rotate(&mut cluster.clone(), &goal, keys, usize::MAX);
        assert!(has_ended);
        assert_eq!(preparations(&whole).join("; "), expected);
        // Once the last rollout is through, the rotation has ended.
        let last = whole.iter().rposition(|step| matches!(step, Step::AwaitRollout(_))).unwrap();
        for most in 0..=last {
            let mut cluster = cluster.clone();
            let (before, has_ended) = rotate(&mut cluster, &goal, keys, most);
            let (after, ends) = rotate(&mut cluster, &goal, keys, usize::MAX);
            assert!(!has_ended && ends && own_plan(&cluster, &goal).is_empty());
            let published = preparations(&before).into_iter().filter(|release| release.contains("Publish"));
            let all = Vec::from_iter(published.chain(preparations(&after)));
            assert_eq!(all.join("; "), expected, "cut short after {}", describe(&before));
        }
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
    rotate(&mut cluster, &goal, Keys::Ca, usize::MAX);
    assert_eq!(stage(&cluster), Some(Stage::Add));
    let larger = hosts(NEW, "c1, c2", "a: {hosts: [w1, w2]}").encrypted();
    assert!(own_plan(&cluster, &larger).check_feasible().unwrap_err().to_string().contains("must wait"));

    let smaller = hosts(NEW, "c1", "a: {hosts: [w1]}").encrypted();
    assert!(own_plan(&cluster, &smaller).next_rotation(Keys::Ca).is_err());
    cluster.apply(&smaller.at_stage(present(&cluster.snapshot()).as_ref()), usize::MAX);
    assert!(rotate(&mut cluster, &smaller, Keys::Ca, usize::MAX).1);
}

#[test]
fn a_halted_stage_is_tried_again_and_only_a_first_one_is_given_up() {
    let (mut cluster, goal) = ready(hosts(NEW, "c1", "a: {hosts: [w1]}"));
    cluster.halts = true;
    assert!(!rotate(&mut cluster, &goal, Keys::Ca, usize::MAX).1);
    assert_eq!(present(&cluster.snapshot()), None);
    cluster.apply(&goal.at_stage(Some(&first_stage(Keys::Ca))), usize::MAX);
    cluster.halts = true;
    assert!(!rotate(&mut cluster, &goal, Keys::Ca, usize::MAX).1);
    assert_eq!(present(&cluster.snapshot()).unwrap().stage, Stage::Switch);
    assert!(rotate(&mut cluster, &goal, Keys::Ca, usize::MAX).1);
}

#[test]
fn a_clouds_new_workers_are_told_of_an_authority_before_it_is_used() {
    let (mut cluster, goal) = ready(cloud(1, "a: {count: 1}"));
    let steps = rotate(&mut cluster, &goal, Keys::Ca, usize::MAX).0;
    let shared = steps.iter().position(|step| *step == Step::Rotate(RotationStep::ShareAuthority)).unwrap();
    assert_eq!(steps[shared + 1..][..2], [Step::EnsureGroups, Step::Publish(3)]);
}
