use kubeplumb_catalog::overlay::{self, EVICTION_SIGNALS};
use kubeplumb_model::Node;
use kubeplumb_model::document::leaves;
use kubeplumb_model::kubelet::Kubelet;
use kubeplumb_model::systemd::UNKNOWN;
use kubeplumb_syntax::suggest::closest;
use kubeplumb_syntax::{Sourced, go};
use serde_json::Value;

use super::{MAX_FIELDS, Needs, Rule};
use crate::Findings;
use crate::values::text;
use crate::wording::{did_you_mean, list, short};

pub const RULE: Rule = Rule {
    name: "kubelet-value",
    summary: "The kubelet refuses a value, or replaces it",
    explanation: "These values have the right type, and the kubelet still exits on them: a name that is not among a \
        field's choices, an unknown eviction signal, a soft threshold with no grace period, or image \
        thresholds in the wrong order. A zero in `maxPods` stands for the default.",
    needs: Needs::File,
    check,
};

const MIB: f64 = 1_048_576.0;
const RESOURCES: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pid"];
const MAPS: [(&str, &[&str]); 6] = [
    ("evictionHard", EVICTION_SIGNALS),
    ("evictionSoft", EVICTION_SIGNALS),
    ("evictionSoftGracePeriod", EVICTION_SIGNALS),
    ("evictionMinimumReclaim", EVICTION_SIGNALS),
    ("kubeReserved", &RESOURCES),
    ("systemReserved", &RESOURCES),
];

fn check(node: &Node, found: &mut Findings) {
    for kubelet in &node.kubelets {
        check_choices(kubelet, found);
        MAPS.into_iter().for_each(|(field, keys)| check_map(kubelet, field, keys, found));
        if let Some(pods) =
            kubelet.field(&["maxPods"]).filter(|pods| pods.value == 0 && kubelet.launch.line.last("max-pods").is_none())
        {
            found.warning(
                &pods.at,
                "the kubelet takes `maxPods: 0` for its default, 110",
                "to keep pods off a node, cordon or taint it",
            );
        }
        if kubelet.has_known_defaults() {
            check_pairs(kubelet, found);
            check_reserved_memory(kubelet, found);
            check_reserved_kinds(kubelet, found);
        }
    }
}

/// Such a value was not written out, or has a rule of its own.
fn is_opaque(text: &str) -> bool {
    text.is_empty() || text.contains([UNKNOWN, '$', '"', '\'', ' '])
}

fn check_choices(kubelet: &Kubelet, found: &mut Findings) {
    let of_files =
        kubelet.documents().flat_map(|document| &document.root).flat_map(leaves).map(|(path, _)| path.join("."));
    let of_flags = kubelet.launch.line.flags.iter().filter_map(|flag| overlay::kubelet_field_for_flag(&flag.name));
    for field in of_files.chain(of_flags.map(str::to_owned)).take(MAX_FIELDS) {
        let Some(choices) = overlay::kubelet_field_choices(&field) else { continue };
        let Some(Sourced { value, at }) = kubelet.field(&field.split('.').collect::<Vec<_>>()) else { continue };
        let was_valid = |given: &str| given == "UnlimitedSwap" && kubelet.launch.minor.is_none_or(|minor| minor < 30);
        for given in value.as_array().cloned().unwrap_or(vec![value]).iter().filter_map(Value::as_str) {
            if !choices.contains(&given) && !is_opaque(given) && !was_valid(given) {
                let message = format!("{field} cannot be `{}`, so the kubelet exits", short(given));
                found.error(&at, message, format!("its choices are {}", list(choices)));
            }
        }
    }
}

fn check_map(kubelet: &Kubelet, field: &str, keys: &[&str], found: &mut Findings) {
    let Some(Sourced { value: Value::Object(entries), at }) = kubelet.field(&[field]) else { return };
    for (key, value) in entries.iter().filter(|(key, value)| !is_opaque(key) && !is_opaque(&text(value))).take(100) {
        let at = kubelet.field(&[field, key]).map_or(at.clone(), |entry| entry.at);
        let written = text(value);
        let (is_valid, wanted) = match field {
            "evictionSoftGracePeriod" => (go::duration(&written) >= Some(0.0), "a duration, such as 1m30s"),
            "kubeReserved" | "systemReserved" => {
                (go::quantity(&written) >= Some(0.0), "a quantity, such as 100m or 512Mi")
            }
            _ => (
                is_threshold(&written, field == "evictionMinimumReclaim"),
                "a quantity or a percentage, such as 500Mi or 10%",
            ),
        };
        if !keys.contains(&key.as_str()) {
            let help = did_you_mean(closest(key, keys.iter().copied()), &format!("its keys are {}", list(keys)));
            found.error(&at, format!("{field} cannot hold `{}`, so the kubelet exits", short(key)), help);
        } else if !is_valid {
            let message = format!("{key} in {field} cannot be `{}`, so the kubelet exits", short(&written));
            found.error(&at, message, format!("write {wanted}"));
        }
    }
}

/// A threshold is turned off by `0%` and not by `0`, and a minimum to reclaim the other way round.
fn is_threshold(text: &str, is_reclaim: bool) -> bool {
    match (text.strip_suffix('%').map(str::parse::<f64>), is_reclaim) {
        (Some(percent), true) => percent.is_ok_and(|percent| percent > 0.0),
        (Some(percent), false) => percent.is_ok_and(|percent| (0.0..=100.0).contains(&percent)),
        (None, true) => go::quantity(text) >= Some(0.0),
        (None, false) => go::quantity(text) > Some(0.0),
    }
}

/// A threshold in percent depends on the machine, so then nothing is said.
fn check_reserved_memory(kubelet: &Kubelet, found: &mut Findings) -> Option<()> {
    kubelet.field(&["memoryManagerPolicy"]).filter(|policy| policy.value == "Static")?;
    let Sourced { value, at } = kubelet.field(&["reservedMemory"])?;
    let bytes = |value: &Value| if value.is_null() { Some(0.0) } else { go::quantity(&text(value)) };
    let of = |path: [&str; 2], default| kubelet.field(&path).map_or(Some(default), |field| bytes(&field.value));
    let by_node = value.as_array()?.iter().map(|node| node["limits"].as_object().and(bytes(&node["limits"]["memory"])));
    let reserved: f64 = by_node.sum::<Option<_>>()?;
    let threshold =
        of(["evictionHard", "memory.available"], if kubelet.keeps_default_thresholds() { 100.0 * MIB } else { 0.0 })?;
    let wanted = of(["kubeReserved", "memory"], 0.0)? + of(["systemReserved", "memory"], 0.0)? + threshold;
    if (reserved - wanted).abs() >= 1.0 {
        let message = format!(
            "reservedMemory adds up to {}Mi, and kubeReserved, systemReserved and evictionHard to {}Mi, \
            so the kubelet exits",
            reserved / MIB,
            wanted / MIB
        );
        found.error(&at, message, "make the two sums equal");
    }
    Some(())
}

/// The static policy wants the same huge pages in kubeReserved or systemReserved, which cannot hold any.
fn check_reserved_kinds(kubelet: &Kubelet, found: &mut Findings) -> Option<()> {
    let Sourced { value, at } = kubelet.field(&["reservedMemory"])?;
    let is_static = kubelet.field(&["memoryManagerPolicy"]).is_some_and(|policy| policy.value == "Static");
    let mut kinds = value.as_array()?.iter().filter_map(|node| node["limits"].as_object()).flat_map(|it| it.keys());
    let kind = kinds.find(|it| *it != "memory" && !is_opaque(it) && (is_static || !it.starts_with("hugepages-")))?;
    let message = format!("reservedMemory cannot set `{}` aside, so the kubelet exits", short(kind));
    found.error(&at, message, "reserve only `memory` there");
    Some(())
}

fn check_pairs(kubelet: &Kubelet, found: &mut Findings) {
    if let Some(Sourced { value: Value::Object(soft), at }) = kubelet.field(&["evictionSoft"]) {
        let lacking = soft.keys().take(100).filter(|key| EVICTION_SIGNALS.contains(&key.as_str()));
        for signal in lacking.filter(|signal| kubelet.field(&["evictionSoftGracePeriod", signal]).is_none()) {
            let message =
                format!("evictionSoft has {signal} and evictionSoftGracePeriod does not, so the kubelet exits");
            found.error(&at, message, "give each soft threshold a grace period");
        }
    }
    let [high, low] = ["imageGCHighThresholdPercent", "imageGCLowThresholdPercent"];
    let percent = |field| kubelet.field(&[field]).map(|set| set.value).or(kubelet.default(&[field]))?.as_i64();
    if let (Some(upper), Some(lower), Some(set)) =
        (percent(high), percent(low), kubelet.field(&[high]).or(kubelet.field(&[low])))
        && lower >= upper
        && kubelet.launch.minor.is_none_or(|minor| minor >= 12)
    {
        let message = format!("{low} is {lower} and {high} is {upper}, so the kubelet exits");
        found.error(&set.at, message, "set both, with the low one below the high one");
    }
}
