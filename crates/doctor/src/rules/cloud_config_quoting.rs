use kubeplumb_model::Node;
use kubeplumb_syntax::gcfg::Variable;

use super::cloud_config_syntax::QUOTING;
use super::{Needs, Rule};
use crate::Findings;
use crate::redact::is_secret;
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "cloud-config-quoting",
    summary: "The cloud provider reads a value other than the one written",
    explanation: "In gcfg an unquoted `#` or `;` starts a comment even in the middle of a word, single quotes are part \
        of the value, and double quotes inside a value vanish. A generated password can hold any of these.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for (_, Variable { name, at, written, touches_comment, .. }) in
        node.clouds.iter().flat_map(|cloud| cloud.variables())
    {
        let bare = written.replace("\\\\", "").replace("\\\"", "");
        let is_quoted =
            bare.len() > 1 && bare.starts_with('"') && bare.ends_with('"') && bare.matches('"').count() == 2;
        let fault = if is_quoted {
            continue;
        } else if *touches_comment && (!written.is_empty() || is_secret(name)) {
            "an unquoted `#` or `;` starts a comment, so the provider gets only what is before it"
        } else if bare.starts_with('\'') && bare.ends_with('\'') || bare.starts_with(['“', '‘']) {
            "only plain double quotes are removed, so the provider gets these as part of the value"
        } else if bare.starts_with('[') && bare.ends_with(']') {
            "there is no syntax for lists, so the provider gets one item with the brackets in it; repeat the key instead"
        } else if bare.contains('"') {
            "double quotes inside a value are removed, so the provider gets it without them"
        } else {
            continue;
        };
        found.warning(at, format!("in the value of `{}`, {fault}", short(name)), QUOTING);
    }
}
