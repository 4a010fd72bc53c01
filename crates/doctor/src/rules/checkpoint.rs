use kubeplumb_model::document::Document;
use kubeplumb_model::{Node, host};

use super::{Needs, Rule};
use crate::Findings;
use crate::values::text;
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "checkpoint",
    summary: "A policy has changed, and the kubelet's checkpoint has the old one",
    explanation: "The CPU and memory managers keep their policy's name in a file. The kubelet exits when it is started \
        with another.",
    needs: Needs::Node,
    check,
};

const MANAGERS: [(&str, &str, &str); 2] =
    [("cpuManagerPolicy", "cpu_manager_state", "none"), ("memoryManagerPolicy", "memory_manager_state", "None")];

fn check(node: &Node, found: &mut Findings) {
    for kubelet in node.kubelets.iter().filter(|kubelet| kubelet.is_fully_known()) {
        let root = kubelet.launch.line.given("root-dir").map_or("/var/lib/kubelet", |flag| &flag.value);
        for (field, file, default) in MANAGERS.into_iter().filter(|(_, file, _)| !host::units_run(node, file)) {
            let policy = kubelet.field(&[field]).map(|set| text(&set.value)).filter(|policy| !policy.is_empty());
            let (policy, path) = (policy.unwrap_or(default.into()), format!("{root}/{file}"));
            let Some(document) = Document::load(node.files, &path) else { continue };
            if let Some(kept) = document.text(&["policyName"]).filter(|kept| *kept != policy) {
                let message = format!(
                    "{field} is `{}` and this checkpoint is of `{}`, so the kubelet exits",
                    short(&policy),
                    short(kept)
                );
                found.error(&document.start(), message, format!("drain the node, stop the kubelet, and remove {path}"));
            }
        }
    }
}
