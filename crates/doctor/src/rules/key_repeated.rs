use kubeplumb_model::Node;
use kubeplumb_model::config::Format;
use kubeplumb_model::shape::{Fault, dotted};

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::{list, name_in, short};

pub const RULE: Rule = Rule {
    name: "key-repeated",
    summary: "A config file sets a key twice",
    explanation: "Of two equal keys the later one wins whole, so a second `featureGates` or `kubelet-arg` discards the \
        first. In a kubelet drop-in, a repeated key stops the kubelet.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for config in &node.configs {
        for mismatch in config.mismatches() {
            let Fault::Repeated(again) = mismatch.fault else { continue };
            let (key, line) = (short(&dotted(&mismatch.path)), again.line);
            let items =
                mismatch.value.items().iter().filter_map(|item| item.as_str()).filter(|item| item.contains('='));
            let held = list(mismatch.value.entries().iter().map(|entry| entry.key.as_str()).chain(items).map(name_in));
            let with = if held.is_empty() { String::new() } else { format!(" with {held}") };
            let help = "merge them into one";
            match config.format {
                Format::KubeletDropIn => {
                    found.error(mismatch.at, format!("`{key}` is set again on line {line}, so the kubelet exits"), help)
                }
                format => {
                    let message =
                        format!("`{key}` is set again on line {line}, so {} ignores this one{with}", format.reader());
                    found.warning(mismatch.at, message, help);
                }
            }
        }
    }
}
