use kubeplumb_model::Node;
use kubeplumb_model::containerd::Containerd;
use kubeplumb_model::document::{entry_in_any_case, leaves};
use kubeplumb_syntax::yaml::Entry;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::{list, short};

pub const RULE: Rule = Rule {
    name: "containerd-table",
    summary: "containerd ignores a plugin's table",
    explanation: "The names of the tables depend on the file's `version`: `plugins.cri` with none, \
        `plugins.\"io.containerd.grpc.v1.cri\"` with 2, and `io.containerd.cri.v1.runtime` and `.images` \
        with 3. Before containerd 2, an imported file also replaces a plugin's whole table, \
        and a runtime's table replaces the default one.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    let Some(containerd) = &node.containerd else { return };
    check_runtime_types(containerd, found);
    for (index, document) in containerd.documents.iter().enumerate() {
        let version = containerd.version_of(document);
        for table in document.entries(&["plugins"]).iter().take(100) {
            check_name(containerd, version, table, found);
            let later = containerd.documents[index + 1..]
                .iter()
                .rev()
                .find_map(|later| later.get(&["plugins"])?.entry(&table.key));
            let Some(later) = later.filter(|_| !containerd.modern) else { continue };
            let lost = leaves(&table.value)
                .into_iter()
                .take(1000)
                .filter(|(path, _)| entry_in_any_case(&later.value, path).is_none());
            let lost = list(lost.map(|(_, leaf)| short(&leaf.key)));
            if !lost.is_empty() {
                let message = format!(
                    "before containerd 2, imports replace a plugin's whole table, so {} discards {lost}",
                    later.key_at.file
                );
                found.warning(
                    &table.key_at,
                    message,
                    format!("keep all of `plugins.\"{}\"` in one file", short(&table.key)),
                );
            }
        }
    }
}

fn check_name(containerd: &Containerd, version: i64, table: &Entry, found: &mut Findings) {
    let (name, at) = (short(&table.key), &table.key_at);
    let held = list(leaves(&table.value).iter().map(|(_, leaf)| short(&leaf.key)));
    let is_full_name = name.starts_with("io.containerd.");
    let is_of_version_3 = name.starts_with("io.containerd.cri.v1.");
    if name == "io" {
        let message =
            format!("without quotes the dots in a plugin's name make tables, so containerd does not apply {held}");
        found.error(at, message, "write it as `plugins.\"io.containerd...\"`");
    } else if version >= 2 && !is_full_name {
        let outcome = if containerd.modern { "ignores" } else { "exits, and never applies" };
        let message =
            format!("`plugins.{name}` is a name from before `version = {version}`, so containerd {outcome} {held}");
        found.error(
            at,
            message,
            format!("use the plugin's full name, such as `plugins.\"{}\"`", Containerd::cri_table(version, "")),
        );
    } else if !containerd.modern && !held.is_empty() && (version < 2 && is_full_name || is_of_version_3) {
        let needed = if is_of_version_3 { 3 } else { 2 };
        let message =
            format!("`plugins.\"{name}\"` needs `version = {needed}`; without it, containerd 1 ignores {held}");
        let or_rename = format!(", or use `plugins.\"{}\"`", Containerd::cri_table(version, ""));
        found.warning(at, message, format!("put `version = {needed}` at the top of {}{or_rename}", containerd.path));
    }
}

fn check_runtime_types(containerd: &Containerd, found: &mut Findings) {
    let runtimes = containerd.cri(&["containerd", "runtimes"]).filter(|_| !containerd.modern);
    for runtime in runtimes.iter().flat_map(|runtimes| runtimes.value.entries()) {
        if runtime.value.get("runtime_type").and_then(|kind| kind.as_str()).is_none_or(str::is_empty) {
            let message = format!(
                "the runtime {} has no runtime_type, so containerd 1 cannot start pods with it",
                short(&runtime.key)
            );
            found.error(&runtime.key_at, message, "add `runtime_type = \"io.containerd.runc.v2\"` to its table");
        }
    }
}
