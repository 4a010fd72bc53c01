//! Keeps a Node's labels and taints in step with a bundle, and leaves everyone else's alone.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Taint;
use kubeplumb_protocol::{Bundle, Probe, TrialOutcome};
use serde_json::{Value, json};

use crate::NodeInfo;
use crate::names::{BUNDLE_LABEL, UNPROVED_TAINT};
use crate::trial::Awaited;

pub fn taints(bundle: &Bundle) -> impl Iterator<Item = Taint> {
    let taints = bundle.taints.iter().cloned();
    taints.map(|taint| Taint {
        key: taint.key,
        value: taint.value.filter(|value| !value.is_empty()),
        effect: taint.effect,
        time_added: None,
    })
}

/// Taints that others put on the Node, and that the bundle takes off.
fn lifted(bundle: &Bundle) -> impl Iterator<Item = Taint> {
    bundle.settings.values().filter_map(|setting| match &setting.probe {
        Probe::Taint { key, effect } if setting.declared == kubeplumb_protocol::Taint::ABSENT => {
            Some(Taint { key: key.clone(), effect: effect.clone(), ..Taint::default() })
        }
        _ => None,
    })
}

/// Whether its startup taint may go. A cluster that has no DNS pod needs nodes for one to run on.
pub fn is_fit(node: &NodeInfo, awaited: Awaited) -> bool {
    let has_passed = match node.trial() {
        Some(outcome) => outcome.is_pass() || outcome == TrialOutcome::NoDns || awaited.explains(outcome),
        None => !node.is_trying(),
    };
    has_passed && node.report.as_ref().is_some_and(|report| report.proved)
}

/// A merge patch, or `None` where the Node is right. `old` is the bundle that its labels and taints came from.
pub fn patch(node: &NodeInfo, old: &Bundle, (name, new): (&str, &Bundle), is_fit: bool) -> Option<Value> {
    let mut labels: BTreeMap<&str, Option<&str>> = old.labels.keys().map(|key| (key.as_str(), None)).collect();
    labels.extend(new.labels.iter().map(|(key, value)| (key.as_str(), Some(value.as_str()))));
    labels.insert(BUNDLE_LABEL, Some(name));
    labels.retain(|key, wanted| node.labels.get(*key).map(String::as_str) != *wanted);

    let same_place = |a: &Taint, b: &Taint| a.key == b.key && a.effect == b.effect;
    let same = |a: &Taint, b: &Taint| same_place(a, b) && a.value == b.value;
    let mut wanted = node.taints.clone();
    wanted.retain(|taint| {
        let is_ours = taints(old).chain(taints(new)).chain(lifted(new)).any(|ours| same_place(&ours, taint));
        if is_ours { taints(new).any(|ours| same(&ours, taint)) } else { !(is_fit && taint.key == UNPROVED_TAINT) }
    });
    wanted.extend(taints(new).filter(|ours| !node.taints.iter().any(|taint| same(ours, taint))));
    for taint in lifted(old) {
        if !lifted(new).chain(wanted.clone()).any(|other| same_place(&other, &taint)) {
            wanted.push(taint);
        }
    }

    // The list is replaced whole, so the patch must not land on a Node that has changed meanwhile.
    (!labels.is_empty() || wanted != node.taints).then(|| {
        json!({"metadata": {"resourceVersion": node.resource_version, "labels": labels}, "spec": {"taints": wanted}})
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bundle(label: &str, taint: &str) -> Bundle {
        let taints = vec![kubeplumb_protocol::Taint { key: taint.into(), value: None, effect: "NoSchedule".into() }];
        Bundle { labels: [(label.into(), "x".into())].into(), taints, ..Bundle::default() }
    }

    #[test]
    fn only_its_own_labels_and_taints_are_removed() {
        let (old, new, foreign) = (bundle("old", "old"), bundle("new", "new"), bundle("foreign", "foreign"));
        let mut node = NodeInfo { taints: taints(&old).chain(taints(&foreign)).collect(), ..NodeInfo::default() };
        node.labels.extend(old.labels.clone().into_iter().chain(foreign.labels.clone()));

        let patch = patch(&node, &old, ("b", &new), false).unwrap();
        assert_eq!(patch["metadata"]["labels"], json!({"old": null, "new": "x", BUNDLE_LABEL: "b"}));
        assert_eq!(patch["spec"]["taints"], json!(taints(&foreign).chain(taints(&new)).collect::<Vec<_>>()));
    }

    #[test]
    fn a_node_stays_tainted_until_it_is_proved() {
        let none = Bundle::default();
        let mut node = NodeInfo { taints: taints(&bundle("", UNPROVED_TAINT)).collect(), ..NodeInfo::default() };
        node.labels.insert(BUNDLE_LABEL.into(), "b".into());
        assert_eq!(patch(&node, &none, ("b", &none), false), None);
        assert_eq!(patch(&node, &none, ("b", &none), true).unwrap()["spec"]["taints"], json!([]));
    }

    #[test]
    fn a_failed_trial_keeps_the_taint_unless_the_cluster_needs_the_node_to_pass_one() {
        use TrialOutcome::*;
        let node = |outcome: TrialOutcome, proved, is_trying| NodeInfo {
            report: Some(crate::Report { proved, is_trying, trial: Some(outcome.because("")), ..Default::default() }),
            ..NodeInfo::default()
        };
        let fit = |network, services| {
            let outcomes = [NoNetwork, NoPod, NoDns, NoService, Passed];
            outcomes.map(|outcome| is_fit(&node(outcome, true, false), Awaited { network, services }))
        };
        assert_eq!(fit(false, false), [false, false, true, false, true]);
        assert_eq!(fit(true, true), [true, false, true, true, true]);
        for unproved in [node(Passed, false, false), node(Passed, true, true)] {
            assert!(!is_fit(&unproved, Awaited::default()));
        }
    }
}
