use kubeplumb_model::Node;
use kubeplumb_model::document::items;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::{list, short};

pub const RULE: Rule = Rule {
    name: "encryption-off",
    summary: "Encryption is configured, and what is written stays plain",
    explanation: "The API server writes with the first provider of each list, and uses the others only to read. \
        `identity` belongs first only while a new key is being spread, or while everything is being \
        decrypted.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    let configs = node.configs.iter().filter(|config| config.format.is("EncryptionConfiguration"));
    for entry in configs.flat_map(|config| config.document.items(&["resources"])) {
        if let [first, _, ..] = items(entry, &["providers"])
            && first.entry("identity").is_some()
        {
            let resources = list(items(entry, &["resources"]).iter().filter_map(|it| it.as_str()).map(short));
            let message = format!("identity is the first provider, so new {resources} are stored in the clear");
            found.warning(&first.at, message, "move it to the end, once every API server has the key");
        }
    }
}
