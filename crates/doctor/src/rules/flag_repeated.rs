use kubeplumb_model::Node;
use kubeplumb_syntax::Severity;
use serde_json::Value;

use super::{Needs, Rule, is_packaged};
use crate::Findings;
use crate::values::same;
use crate::wording::{show_json, through};

pub const RULE: Rule = Rule {
    name: "flag-repeated",
    summary: "A flag is given twice, and only the last counts",
    explanation: "Lists add up and maps merge, but a flag with a single value keeps only its last. Overriding one that \
        kubeadm generated is a note, since that is what `KUBELET_EXTRA_ARGS` is for.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for launch in node.launches() {
        let flags = &launch.line.flags;
        for (index, flag) in flags.iter().enumerate().filter(|(_, flag)| launch.flag_type(&flag.name).is_some()) {
            let Some(winner) = flags[index + 1..].iter().rfind(|later| later.name == flag.name) else { continue };
            let (mut name, mut lost, mut kept) =
                (format!("--{}", flag.name), launch.value_of(flag), launch.value_of(winner));
            if let (Value::Object(earlier), Value::Object(later)) = (lost.clone(), kept.clone()) {
                let changed =
                    earlier.into_iter().find(|(key, value)| later.get(key).is_some_and(|new| !same(new, value)));
                let Some((key, value)) = changed else { continue };
                (kept, lost, name) = (later[&key].clone(), value, format!("{key} in {name}"));
            }
            if lost.is_array() || same(&lost, &kept) {
                continue;
            }
            let (from, to) = (&flag.word.at.file, &winner.word.at.file);
            let overrides_default = from != to && is_packaged(from) && !is_packaged(to);
            let message = format!(
                "{name}{} is given again at {}{}, so {} uses {} and not {}",
                through(&flag.word),
                winner.word.at,
                through(&winner.word),
                launch.program(),
                show_json(&flag.name, &kept),
                show_json(&flag.name, &lost),
            );
            let severity = if overrides_default { Severity::Note } else { Severity::Warning };
            found.add(
                severity,
                &flag.word.at,
                message,
                "keep one of them, with commas between the values if it takes several",
            );
        }
    }
}
