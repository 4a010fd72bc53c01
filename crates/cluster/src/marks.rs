//! Keeps a Node's labels and taints in step with a bundle, and leaves everyone else's alone.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Taint;
use kubeplumb_bundle::Bundle;
use serde_json::{Value, json};

use crate::Member;
use crate::names::{MARKS_LABEL, UNPROVED_TAINT};

pub fn taints(bundle: &Bundle) -> impl Iterator<Item = Taint> {
    let taints = bundle.taints.iter().cloned();
    taints.map(|taint| Taint {
        key: taint.key,
        value: taint.value.filter(|value| !value.is_empty()),
        effect: taint.effect,
        time_added: None,
    })
}

/// A merge patch, or `None` where the Node is right. `old` is the bundle that its marks came from.
pub fn patch(node: &Member, old: &Bundle, (name, new): (&str, &Bundle)) -> Option<Value> {
    let mut labels: BTreeMap<&str, Option<&str>> = old.labels.keys().map(|key| (key.as_str(), None)).collect();
    labels.extend(new.labels.iter().map(|(key, value)| (key.as_str(), Some(value.as_str()))));
    labels.insert(MARKS_LABEL, Some(name));
    labels.retain(|key, wanted| node.labels.get(*key).map(String::as_str) != *wanted);

    let same_place = |a: &Taint, b: &Taint| a.key == b.key && a.effect == b.effect;
    let same = |a: &Taint, b: &Taint| same_place(a, b) && a.value == b.value;
    let proved = node.report.as_ref().is_some_and(|report| report.proved);
    let mut wanted = node.taints.clone();
    wanted.retain(|taint| {
        let is_ours = taints(old).chain(taints(new)).any(|ours| same_place(&ours, taint));
        if is_ours { taints(new).any(|ours| same(&ours, taint)) } else { !(proved && taint.key == UNPROVED_TAINT) }
    });
    wanted.extend(taints(new).filter(|ours| !node.taints.iter().any(|taint| same(ours, taint))));

    // The list is replaced whole, so the patch must not land on a Node that has changed meanwhile.
    (!labels.is_empty() || wanted != node.taints).then(|| {
        json!({"metadata": {"resourceVersion": node.resource_version, "labels": labels}, "spec": {"taints": wanted}})
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bundle(label: &str, taint: &str) -> Bundle {
        let taints = vec![kubeplumb_bundle::Taint { key: taint.into(), value: None, effect: "NoSchedule".into() }];
        Bundle { labels: [(label.into(), "x".into())].into(), taints, ..Bundle::default() }
    }

    #[test]
    fn only_its_own_marks_are_removed() {
        let (old, new, foreign) = (bundle("old", "old"), bundle("new", "new"), bundle("foreign", "foreign"));
        let mut node = Member { taints: taints(&old).chain(taints(&foreign)).collect(), ..Member::default() };
        node.labels.extend(old.labels.clone().into_iter().chain(foreign.labels.clone()));

        let patch = patch(&node, &old, ("b", &new)).unwrap();
        assert_eq!(patch["metadata"]["labels"], json!({"old": null, "new": "x", MARKS_LABEL: "b"}));
        assert_eq!(patch["spec"]["taints"], json!(taints(&foreign).chain(taints(&new)).collect::<Vec<_>>()));
    }

    #[test]
    fn a_node_stays_tainted_until_it_is_proved() {
        let none = Bundle::default();
        let mut node = Member { taints: taints(&bundle("", UNPROVED_TAINT)).collect(), ..Member::default() };
        node.labels.insert(MARKS_LABEL.into(), "b".into());
        assert_eq!(patch(&node, &none, ("b", &none)), None);
        node.report = Some(crate::Report { proved: true, ..Default::default() });
        assert_eq!(patch(&node, &none, ("b", &none)).unwrap()["spec"]["taints"], json!([]));
    }
}
