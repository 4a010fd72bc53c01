use kubeplumb_model::Node;
use kubeplumb_model::config::Format;
use kubeplumb_model::shape::{Fault, Shape, dotted};

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::{name_in, short};

pub const RULE: Rule = Rule {
    name: "value-type",
    summary: "A value in a config file has the wrong type",
    explanation: "The reader refuses the whole file when one value has the wrong type. YAML decides the type from the \
        spelling: `\"50\"` is a string, `1` is a number, and `key: value` in a list is a map.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for config in &node.configs {
        for mismatch in config.mismatches() {
            let Fault::WrongType(wanted) = mismatch.fault else { continue };
            let value = mismatch.value;
            let name = if mismatch.path.is_empty() {
                "the file".into()
            } else {
                format!("`{}`", short(&dotted(&mismatch.path)))
            };
            let first_key = value.entries().first().map(|entry| name_in(&entry.key));
            let outcome = if matches!(config.format, Format::Rancher(_)) { "misreads it" } else { "refuses the file" };
            let message = format!(
                "{name} holds {}{} where it needs {}, so {} {outcome}",
                value.kind(),
                first_key.as_ref().map(|key| format!(" ({key})")).unwrap_or_default(),
                wanted.describe(),
                config.format.reader(),
            );
            let help = match (wanted, first_key) {
                (Shape::Text, None) if value.as_str().is_some() => "put it in quotes".into(),
                (Shape::Text | Shape::Scalar | Shape::Scalars, Some(key)) => {
                    format!("write each as a list item, `- \"{key}=VALUE\"`")
                }
                (Shape::Bool | Shape::Int | Shape::Float, _) if value.kind() == "a string" => {
                    format!("write {} with no quotes", wanted.describe())
                }
                (Shape::List(_) | Shape::Map(_), _) if name.ends_with("Args`") && config.format == Format::Kubeadm => {
                    "v1beta3 takes a map, and v1beta4 a list with a `name` and a `value` in each item".into()
                }
                (Shape::List(_), _) => "write it as a list, even of one item: `[\"VALUE\"]`".into(),
                _ => format!("write {}", wanted.describe()),
            };
            found.error(mismatch.at, message, help);
        }
    }
}
