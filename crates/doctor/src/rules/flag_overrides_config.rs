use kubeplumb_catalog::overlay;
use kubeplumb_model::document::leaves;
use kubeplumb_model::kubelet::Kubelet;
use kubeplumb_model::rancher::Rancher;
use kubeplumb_model::{Node, SourceKind};
use kubeplumb_syntax::Severity;
use kubeplumb_syntax::pflag::Flag;
use kubeplumb_syntax::yaml::Entry;

use super::{MAX_FIELDS, Needs, Rule, is_packaged};
use crate::Findings;
use crate::values::{is_placeholder, same};
use crate::wording::{show, show_json};

pub const RULE: Rule = Rule {
    name: "flag-overrides-config",
    summary: "A flag beats a value in a config file",
    explanation: "The kubelet's flags beat its config file and drop-ins, and a map flag such as `--kube-reserved` \
        replaces the whole map. k3s and RKE2 likewise prefer their unit's flags to `config.yaml`, and before \
        1.32 pass the kubelet flags of their own.",
    needs: Needs::Node,
    check,
};

/// The fields for which k3s and RKE2 always passed a flag.
const SET_BY_RANCHER: [&str; 4] = ["evictionHard", "evictionMinimumReclaim", "failSwapOn", "readOnlyPort"];

fn check(node: &Node, found: &mut Findings) {
    for kubelet in &node.kubelets {
        let roots = kubelet.documents().filter_map(|document| document.root.as_ref());
        for (path, entry) in roots.flat_map(leaves).take(MAX_FIELDS) {
            check_field(kubelet, &path, entry, found);
        }
        if let Some(rancher) =
            node.rancher.as_ref().filter(|_| !kubelet.launch.complete && node.minor.is_some_and(|minor| minor < 32))
        {
            check_rancher_defaults(rancher, kubelet, found);
        }
    }
    node.rancher.iter().for_each(|rancher| check_rancher_flags(rancher, found));
}

fn check_field(kubelet: &Kubelet, path: &[&str], entry: &Entry, found: &mut Findings) {
    let Some(winner) = kubelet.field_sources(path).into_iter().next() else { return };
    let (value, field) = (entry.value.to_json(), path.join("."));
    let used = kubelet.field(path).map(|field| field.value);
    let is_same = used.as_ref().is_some_and(|used| same(used, &value) || value.is_array() && used.is_string());
    let is_off_on_purpose = matches!(field.as_str(), "readOnlyPort" | "resolvConf");
    if !matches!(winner.kind, SourceKind::Flag | SourceKind::ReplacedMap)
        || is_same
        || is_placeholder(&value) && !is_off_on_purpose
    {
        return;
    }
    let is_winner = |flag: &&Flag| {
        flag.word.at == winner.at
            && overlay::kubelet_field_for_flag(&flag.name).is_some_and(|set| field.starts_with(set))
    };
    let flag = kubelet.launch.line.flags.iter().rfind(is_winner).map_or("", |flag| &flag.name);
    let outcome = match used {
        Some(used) => format!("so the kubelet uses {} and not {}", show_json(&field, &used), show_json(&field, &value)),
        None => "which replaces the whole map".into(),
    };
    // Older kubeadm wrote out every default, and kubeplumb's flags are meant to beat kubeadm's file.
    let overrides_default =
        kubelet.default(path).is_some_and(|default| same(&default, &value)) && !is_packaged(&winner.at.file);
    let is_managed = winner.at.file.ends_with("-kubeplumb.conf") && !entry.key_at.file.ends_with(".conf");
    let severity = if overrides_default || is_managed { Severity::Note } else { Severity::Warning };
    let message = format!("{field} is beaten by --{flag} at {}, {outcome}", winner.at);
    found.add(severity, &entry.key_at, message, "take the flag out, or set the value there");
}

fn check_rancher_defaults(rancher: &Rancher, kubelet: &Kubelet, found: &mut Findings) {
    for field in SET_BY_RANCHER {
        let flag = overlay::kubelet_flag_for_field(field).unwrap_or_default();
        let set = kubelet.field(&[field]).filter(|set| set.value != false && set.value != 0);
        if let Some(set) = set.filter(|_| kubelet.launch.line.last(flag).is_none()) {
            let message =
                format!("{field} has no effect, because {} passes the kubelet its own --{flag}", rancher.product());
            found.warning(&set.at, message, format!("add `{flag}=...` to kubelet-arg in {} instead", rancher.path));
        }
    }
}

fn check_rancher_flags(rancher: &Rancher, found: &mut Findings) {
    for (key, entries) in rancher.entries().into_iter().filter(|(key, _)| !rancher.is_list(key)) {
        let Some((entry, flag)) = entries.last().zip(rancher.line.last(key)) else { continue };
        if entry.value.as_str().is_some_and(|value| value.trim_start_matches('0') != flag.value.trim_start_matches('0'))
        {
            let (at, used) = (&flag.word.at, show(key, &flag.value));
            let message = format!("{key} is beaten by --{key} at {at}, so {} uses {used}", rancher.role);
            found.warning(&entry.key_at, message, "take the flag out of the unit, or set the value there");
        }
    }
}
