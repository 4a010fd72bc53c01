use kubeplumb_model::Node;
use kubeplumb_syntax::gcfg::Problem;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "cloud-config-syntax",
    summary: "The cloud provider cannot read its config file",
    explanation: "These files look like INI, and are read by gcfg, which gives up at the first error. Every key must \
        be in a section, names have dashes and never underscores, and a backslash is allowed only inside \
        double quotes, doubled.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for cloud in &node.clouds {
        let Some((problem, at)) = &cloud.parsed.error else { continue };
        // A line that is not a key may be a piece of a password.
        let key = |name: &str| match cloud
            .shape
            .find(&name.replace(['_', '.'], "-"))
            .or(cloud.shape.find(&name.replace("project", "tenant").replace('_', "-")))
        {
            Some(_) => format!("`{}`", short(name)),
            None => "this key".into(),
        };
        let (fault, help) = match problem {
            Problem::ByteOrderMark => ("the file starts with a byte order mark (BOM)".into(), "save it as UTF-8 without one".into()),
            Problem::NotText => ("the file holds bytes that are not UTF-8 text".into(), "save it as UTF-8".into()),
            Problem::BadHeader => (
                "this is not a valid section header".into(),
                "write `[Name]` or `[Name \"subsection\"]` alone on the line, with letters, digits and dashes in the name".into(),
            ),
            Problem::OutsideSection(name) => (format!("{} comes before any section header", key(name)), "put `[Global]` above it".into()),
            Problem::BadName(name) if name.is_empty() => ("this line is neither a key nor a section header".into(), "start a comment with `#`".into()),
            Problem::BadName(name) => (format!("{} has a character that names cannot have", key(name)), match key(name).as_str() {
                "this key" => "use dashes in place of underscores and dots".into(),
                _ => format!("write `{}`", name.replace(['_', '.'], "-").replace("project", "tenant")),
            }),
            Problem::NoEqualsSign(name) => (format!("{} is not followed by `=`", key(name)), "write `key = value`".into()),
            Problem::UnclosedQuote(name) => (format!("a quote in the value of {} is not closed", key(name)), QUOTING.into()),
            Problem::Backslash(name) => (format!("the value of {} has a backslash that is not a valid escape", key(name)), QUOTING.to_owned()),
        };
        found.error(at, format!("{fault}, so the cloud provider refuses {} and does not start", cloud.path), help);
    }
}

pub const QUOTING: &str = "put the whole value in double quotes, with `\\\"` for a quote and `\\\\` for a backslash";
