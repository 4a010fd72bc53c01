use kubeplumb_model::Node;

use super::{Needs, Rule};
use crate::Findings;

pub const RULE: Rule = Rule {
    name: "rancher-octal-mode",
    summary: "YAML turns a file mode into another number",
    explanation: "An unquoted number with a leading zero is octal in YAML. k3s and RKE2 pass it on in decimal and read \
        that as octal again, so `0644` becomes the mode 420.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    let entries =
        node.rancher.iter().flat_map(|rancher| rancher.entries().remove("write-kubeconfig-mode").unwrap_or_default());
    for entry in entries {
        if let Some((written, number)) =
            entry.value.as_str().zip(entry.value.as_i64()).filter(|(written, _)| written.starts_with('0'))
        {
            let message = format!("write-kubeconfig-mode is passed on as {number}, not as {written}");
            found.warning(&entry.value.at, message, format!("put it in quotes: \"{written}\""));
        }
    }
}
