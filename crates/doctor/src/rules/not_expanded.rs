use kubeplumb_model::Node;
use kubeplumb_model::invocation::shell_script;
use kubeplumb_model::systemd::Service;

use super::{Needs, Rule};
use crate::Findings;
use crate::redact::{is_secret, mask};
use crate::wording::{name_in, short};

pub const RULE: Rule = Rule {
    name: "not-expanded",
    summary: "Shell syntax is passed on as plain text",
    explanation: "No shell runs a unit's or a container's command. systemd expands `$NAME` only as a whole word and \
        `${NAME}` only in that simple form, and it expands nothing inside a variable's value. The kubelet \
        expands only `$(NAME)`, from the container's own `env`.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for service in node.services.iter().filter(|service| service.script(node.files).is_none()) {
        check_command(service, found);
        for variable in service.environment.effective().filter(|variable| !is_secret(&variable.name)) {
            for word in variable.words() {
                let text = word.to_string();
                let Some(written) = shell_syntax(&text) else { continue };
                let flag = if text.starts_with("--") { format!(" in {}", name_in(&text)) } else { String::new() };
                let message = format!(
                    "systemd expands nothing in the value of {}, so `{written}`{flag} stays as it is",
                    variable.name
                );
                found.warning(&word.at(), message, "write the value itself");
            }
        }
    }
    let containers = node.manifests.iter().flat_map(|manifest| &manifest.pod).flat_map(|pod| &pod.containers);
    for container in
        containers.filter(|container| container.launch.is_some() && shell_script(&container.command).is_none())
    {
        for (word, written) in container.command.iter().zip(&container.written) {
            let Some(syntax) = shell_syntax(&written.replace("$$", "")).filter(|syntax| word.text.contains(syntax))
            else {
                continue;
            };
            let message =
                format!("the kubelet does not expand `{syntax}`, so {} gets it as plain text", name_in(written));
            found.warning(
                &word.at,
                message,
                "write the value itself, or `$(NAME)` for a variable in the container's `env`",
            );
        }
    }
}

fn check_command(service: &Service, found: &mut Findings) {
    for word in service.active_commands().filter(|command| command.expands).flat_map(|command| &command.words) {
        let text = word.to_string().replace("$$", "");
        let is_simple = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let mut rest = text.strip_prefix('$').filter(|name| is_simple(name)).map_or(text.as_str(), |_| "");
        let mut unexpanded = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            let end = after.split_once('}').filter(|(name, _)| is_simple(name));
            unexpanded.extend([before, if end.is_some() { "" } else { "${" }]);
            rest = end.map_or(after, |(_, rest)| rest);
        }
        let Some(written) = shell_syntax(&(unexpanded + rest)) else { continue };
        let name: String =
            written.trim_start_matches(['$', '{']).chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect();
        let help = match service.environment.get(&name) {
            Some(variable) => format!("write `${{{name}}}`, which gives the value from {}", variable.at),
            None if name.is_empty() => {
                "write the value itself, or have an earlier unit put it in an EnvironmentFile=".into()
            }
            None => format!("write `${{{name}}}`, and set the variable with Environment="),
        };
        let flag = if text.starts_with("--") { format!(" in {}", name_in(&text)) } else { String::new() };
        found.warning(&word.at(), format!("systemd does not expand `{written}`{flag}, which is shell syntax"), help);
    }
}

/// The first `$NAME`, `${...}`, `$(...)` or backquoted command. A password may hold any of these.
pub fn shell_syntax(text: &str) -> Option<String> {
    let is_start = |rest: &str| match rest.strip_prefix('$') {
        Some(name) => name.starts_with(|c: char| c.is_ascii_alphabetic() || "_{(".contains(c)),
        None => rest.len() > 1,
    };
    let (start, _) = text.match_indices(['$', '`']).find(|&(start, _)| is_start(&text[start..]))?;
    let rest = &text[start..];
    let end = match rest.as_bytes() {
        [b'$', b'{' | b'(', ..] | [b'`', ..] => rest.find(['}', ')']).map(|close| close + 1),
        _ => rest[1..].find(|c: char| !c.is_ascii_alphanumeric() && c != '_').map(|length| length + 1),
    };
    (mask(text) == text).then(|| short(&rest[..end.unwrap_or(rest.len())]))
}
