use kubeplumb_model::Node;
use kubeplumb_model::program::Origin;
use kubeplumb_syntax::{Severity, Sourced};
use serde_json::Value;

use super::{Needs, Rule};
use crate::Findings;
use crate::values::text;
use crate::wording::list;

pub const RULE: Rule = Rule {
    name: "eviction-defaults-lost",
    summary: "Setting one eviction threshold turns the others off",
    explanation: "`evictionHard` in the config file, or `--eviction-hard`, replaces the kubelet's whole set of \
        defaults. With only a memory threshold, nothing is evicted when the disk fills. It is a note when \
        memory and the disk are both still watched.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    let is_rancher = node.programs.iter().any(|program| matches!(program.origin, Origin::Rancher(_)));
    for kubelet in node.kubelets.iter().filter(|kubelet| !kubelet.keeps_default_thresholds()) {
        let Some(Sourced { value: Value::Object(set), at }) = kubelet.field(&["evictionHard"]) else { continue };
        let Some(Value::Object(mut lost)) = kubelet.default(&["evictionHard"]) else { continue };
        let turns_eviction_off = set.values().all(|value| matches!(text(value).as_str(), "0" | "0%" | "100%" | ""));
        // k3s and RKE2 have only the two thresholds for disk space.
        lost.retain(|signal, _| !set.contains_key(signal) && (!is_rancher || signal.ends_with("fs.available")));
        if lost.is_empty() || turns_eviction_off {
            continue;
        }
        let is_lost = |signal: &str| lost.contains_key(signal);
        let matters = is_lost("memory.available")
            || is_lost("nodefs.available")
            || is_lost("imagefs.available") && is_lost("nodefs.inodesFree");
        let by_flag = kubelet.launch.line.last("eviction-hard").is_some();
        let setting = if by_flag { "--eviction-hard, like evictionHard," } else { "evictionHard" };
        let message =
            format!("{setting} replaces all the default thresholds, so there is none for {}", list(lost.keys()));
        let listed = list(lost.iter().map(|(signal, default)| format!("{signal} ({})", text(default))));
        let can_merge = !by_flag && kubelet.launch.minor.is_none_or(|minor| minor >= 33);
        let or_merge = if can_merge {
            ", or set `mergeDefaultEvictionSettings: true` in the file that --config names"
        } else {
            ""
        };
        found.add(
            if matters { Severity::Warning } else { Severity::Note },
            &at,
            message,
            format!("add {listed}{or_merge}"),
        );
    }
}
