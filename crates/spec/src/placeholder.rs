//! What `import` writes in place of a value that it cannot know.

use kubeplumb_syntax::yaml::Node;

use crate::findings::Findings;
use crate::tree::dotted;

pub const PLACEHOLDER: &str = "<FILL IN>";

/// Whether there is one. The other checks then wait, since they would blame the keys around it.
pub fn report(node: &Node, name: &str, findings: &mut Findings) -> bool {
    let mut found = node.as_str() == Some(PLACEHOLDER);
    if found {
        let message = format!("`{name}` is a placeholder that has not been filled in");
        findings.error("placeholder", &node.at, message, format!("replace `{PLACEHOLDER}` with the value"));
    }
    for entry in node.entries() {
        found |= report(&entry.value, &dotted(name, &entry.key), findings);
    }
    for (index, item) in node.items().iter().enumerate() {
        found |= report(item, &format!("{name}[{index}]"), findings);
    }
    found
}
