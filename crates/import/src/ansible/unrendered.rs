//! Tells a template of an inventory from an inventory.

use std::collections::BTreeSet;

use kubeplumb_syntax::Location;

use crate::data::{Data, Kind};
use crate::secrets::is_secret_name;
use crate::{Refusal, Result};

const RULE: &str = "unrendered-placeholder";
const HELP: &str = "import the inventory that was made from this template, or fill it in";
/// The shell on the user's own machine fills these.
const OF_THE_SHELL: [&str; 5] = ["HOME", "USER", "PWD", "PATH", "HOSTNAME"];

/// For text where Ansible expands nothing: the names of hosts, groups and variables.
pub fn refuse_in_syntax(text: &str, at: &Location) -> Result<()> {
    if pattern!(r"\{\{|\{%|\$[{(A-Za-z]|<%|<[\w -]+>|^<[A-Za-z]|%[({]|^\}\}").is_match(text) {
        let help = format!("{HELP}; after a host, a Jinja reference with spaces needs quotes");
        return Err(Refusal::new(RULE, at, "this line has a placeholder that was never filled in", help));
    }
    Ok(())
}

/// An undefined `{{ name }}` may be a role's or a vault's variable, but `{{ NAME }}` and `${NAME}` are a script's.
pub fn refuse_in_values(definitions: &[Data]) -> Result<()> {
    let defined: BTreeSet<&str> = definitions.iter().map(|data| &*data.origin.name).collect();
    let mut waiting: Vec<&Data> = definitions.iter().collect();
    let mut errors = Vec::new();
    while let Some(data) = waiting.pop().filter(|_| errors.len() < 100) {
        if is_secret_name(&data.origin.name) {
            continue;
        }
        waiting.extend(data.children());
        let Kind::Text(text) = &data.kind else { continue };
        let jinja = pattern!(r"\{\{\s*([A-Z][A-Z0-9_]*)\s*\}\}").captures_iter(text);
        let shell = pattern!(r"^\S*\$\{([A-Z][A-Z0-9_]*)\}\S*$").captures(text);
        // `${component}` is the installer's own, but never a whole value.
        let shell = shell.or_else(|| pattern!(r"^\$\{([\w.-]+)\}$").captures(text));
        let shell = shell.filter(|found| defined.contains(&*data.origin.name) && !OF_THE_SHELL.contains(&&found[1]));
        let mut unfilled = jinja.filter(|found| !defined.contains(&found[1])).chain(shell);
        if let Some(found) = unfilled.find(|found| !is_secret_name(&found[1])) {
            let message = format!("{} has the placeholder `{}`, which was never filled in", data.origin, &found[1]);
            errors.extend(Refusal::new(RULE, &data.origin.at(), message, HELP).0);
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(Refusal(errors)) }
}
