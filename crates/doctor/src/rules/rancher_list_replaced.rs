use std::collections::HashSet;

use kubeplumb_model::Node;
use kubeplumb_model::document::one_or_many;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::{list, name_in};

pub const RULE: Rule = Rule {
    name: "rancher-list-replaced",
    summary: "A k3s or RKE2 fragment replaces an earlier list",
    explanation: "Fragments in `config.yaml.d` apply in the order of their names, and a key replaces all earlier \
        values of it. Only a key that ends in `+` adds to them.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    let Some(rancher) = &node.rancher else { return };
    for (key, entries) in rancher.entries().into_iter().filter(|(key, _)| rancher.is_list(key)) {
        let Some(last) = entries.iter().rposition(|entry| !entry.key.ends_with('+')) else { continue };
        let winner = entries[last];
        let kept: HashSet<String> = rancher.values(key).iter().map(|value| name_in(&value.text)).collect();
        // These have one value for each address family, so a fragment means to replace them.
        let is_address = key.ends_with("-ip") || key.ends_with("-cidr") || key.ends_with("-dns") || key == "cni";
        for earlier in entries[..last].iter().filter(|entry| entry.key_at.file != winner.key_at.file && !is_address) {
            let names = one_or_many(&earlier.value).iter().filter_map(|item| item.as_str()).map(name_in);
            let lost = list(names.filter(|name| !kept.contains(name)));
            if !lost.is_empty() {
                let message = format!(
                    "this {key} replaces the one at {}, so {} starts without {lost}",
                    earlier.key_at, rancher.role
                );
                found.warning(&winner.key_at, message, format!("write `{key}+:` to add to it"));
            }
        }
    }
}
