use kubeplumb_model::Node;
use kubeplumb_model::document::Document;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "network-shadowed",
    summary: "Another network's file sorts before the cluster's",
    explanation: "The container runtime uses the first file of its CNI folder, by name. Podman, CRI-O and nerdctl each \
        leave a network of their own there, which does not reach other nodes.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    let Some((first, later)) = node.network.as_ref().and_then(|network| network.documents.split_first()) else {
        return;
    };
    let is_local = |document: &Document| {
        document.path.contains("nerdctl-")
            || matches!(document.text(&["name"]), Some("podman" | "crio" | "containerd-net" | "lo" | "loopback"))
            || document.text(&["type"]) == Some("loopback")
    };
    if let Some(own) = later.iter().find(|document| !is_local(document)).filter(|_| is_local(first)) {
        let name = short(first.text(&["name"]).unwrap_or_default());
        let message = format!("pods get the network `{name}`, because this file sorts before {}", own.path);
        found.warning(&first.start(), message, "move it out of the folder, and make the pods again");
    }
}
