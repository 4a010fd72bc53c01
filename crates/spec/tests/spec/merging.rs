use std::collections::BTreeMap;

use kubeplumb_spec::FileSource;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{check, clean};

const LAYERED: &str = "defaults:
  kubelet:
    maxPods: 50
    podsPerCore: 5
    evictionHard: {memory.available: 1Gi, nodefs.available: 5%}
    allowedUnsafeSysctls: [a, b]
  taints: [x=1:NoSchedule, y=1:NoSchedule]
  files:
    /a: {content: one, mode: 0600}
    /b: {content: two}
nodeGroups:
  a:
    kubelet:
      maxPods: 60
      podsPerCore: null
      evictionHard: {memory.available: 2Gi}
      allowedUnsafeSysctls: [c]
    taints: [x=2:NoSchedule]
    files:
      /a: {secretFrom: {file: key}}
      /b: ~
";

#[test]
fn maps_merge_lists_replace_and_null_removes() {
    let spec = clean(LAYERED);
    let (control_plane, group) = (&spec.groups[0], &spec.groups[1]);
    let thresholds = json!({"memory.available": "2Gi", "nodefs.available": "5%"});
    assert_eq!(
        Value::from(group.kubelet.clone()),
        json!({"maxPods": 60, "evictionHard": thresholds, "allowedUnsafeSysctls": ["c"]})
    );
    assert_eq!(group.taints.len(), 1);
    assert_eq!(group.files.keys().collect::<Vec<_>>(), ["/a"]);
    assert_eq!(group.files["/a"].source, FileSource::SecretFile("/specs/key".into()));
    assert_eq!(control_plane.kubelet["maxPods"], 50);
    assert_eq!((control_plane.taints.len(), control_plane.files.len()), (2, 2));
}

#[test]
fn each_setting_knows_its_line_and_what_it_overrode() {
    let spec = clean(LAYERED);
    let origins: Vec<_> = (spec.groups[1].origins.iter())
        .map(|(name, origin)| {
            (name.as_str(), origin.at.line, origin.overrode.as_ref().map(|old| (old.value.as_str(), old.at.line)))
        })
        .collect();
    assert_eq!(
        origins,
        [
            ("files./a", 24, Some(("3 bytes, mode 0600", 13))),
            ("kubelet.allowedUnsafeSysctls", 21, Some((r#"["a","b"]"#, 10))),
            ("kubelet.evictionHard.memory.available", 20, Some(("1Gi", 9))),
            ("kubelet.evictionHard.nodefs.available", 9, None),
            ("kubelet.maxPods", 18, Some(("50", 7))),
            ("taints.x:NoSchedule", 22, Some(("x=1:NoSchedule", 11))),
        ]
    );
}

#[test]
fn a_null_that_removes_nothing_is_noted() {
    let checked = check("defaults: {labels: {tier: a}}\ncontrolPlane: {labels: {teir: null}}");
    assert_eq!(checked.findings[0].help, "did you mean `tier`?");
    assert_eq!(checked.spec.unwrap().groups[0].labels["tier"], "a");
}

#[test]
fn a_fault_under_defaults_is_reported_once() {
    let groups: String = (0..500).map(|n| format!("  g{n}: {{count: 0, kubelet: {{podsPerCore: {n}}}}}\n")).collect();
    assert_eq!(check(&format!("defaults: {{kubelet: {{maxPods: 0}}}}\nnodeGroups:\n{groups}")).findings.len(), 1);
    assert_eq!(clean(&format!("nodeGroups:\n{groups}")).groups.len(), 501);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_group_wins_key_by_key(
        defaults in prop::collection::btree_map("[a-e]", "[a-z0-9]{0,4}", 0..5),
        own in prop::collection::btree_map("[a-e]", prop::option::of("[a-z0-9]{0,4}"), 0..5),
    ) {
        let body = format!("defaults: {}\ncontrolPlane: {}", json!({"labels": defaults}), json!({"labels": own}));
        let group = check(&body).spec.unwrap().groups.remove(0);
        let mut expected: BTreeMap<_, _> = defaults.clone();
        expected.retain(|key, _| !own.contains_key(key));
        expected.extend(own.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
        prop_assert_eq!(&group.labels, &expected);
        for key in expected.keys() {
            let overrode = group.origins[&format!("labels.{key}")].overrode.as_ref().map(|old| &old.value);
            prop_assert_eq!(overrode, defaults.get(key).filter(|_| own.contains_key(key)));
        }
    }
}
