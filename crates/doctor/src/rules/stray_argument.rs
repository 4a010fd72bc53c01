use kubeplumb_catalog::Component;
use kubeplumb_model::Node;
use kubeplumb_model::launch::Launch;
use kubeplumb_model::systemd::UNKNOWN;
use kubeplumb_syntax::go;
use kubeplumb_syntax::pflag::{Argument, Form};

use super::not_expanded::shell_syntax;
use super::unit_continuation::is_directive;
use super::{Needs, Rule};
use crate::Findings;
use crate::redact::is_secret;
use crate::wording::{name_in, through};

pub const RULE: Rule = Rule {
    name: "stray-argument",
    summary: "A word is not a flag, or is taken for the wrong flag's value",
    explanation: "The components take no arguments other than flags. A switch takes its value only after `=`, so \
        `--anonymous-auth false` turns it on and leaves `false` over. Any other flag without `=` takes the \
        next word, even if that is a flag.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for launch in node.launches() {
        let program = launch.program();
        for flag in &launch.line.flags {
            let name = name_in(&flag.name);
            if flag.form == Form::MissingValue {
                found.error(
                    &flag.word.at,
                    format!("--{name} has no value, so {program} exits"),
                    format!("write `--{name}=VALUE`"),
                );
            } else if flag.form == Form::NextArgument && flag.value.starts_with("--") {
                let message = format!(
                    "--{name} has no value, so {program} takes the next flag, {}, for it",
                    name_in(&flag.value)
                );
                found.error(&flag.word.at, message, format!("write `--{name}=VALUE`"));
            }
        }
        // The first is the cause, and those after it mostly follow from it.
        let Some(word) =
            launch.line.operands.iter().find(|word| !word.text.contains(UNKNOWN) && is_refused(launch, word))
        else {
            continue;
        };
        let text = word.text.as_str();
        let has_own_rule = shell_syntax(text).is_some() || is_directive(text) || text.starts_with(['\\', '#', ' ']);
        if has_own_rule {
            continue;
        }
        let place = |word: &Argument| (word.at.line, word.at.column);
        let before =
            launch.line.flags.iter().rfind(|flag| flag.word.at.file == word.at.file && place(&flag.word) < place(word));
        let shown = if text.is_empty() {
            "an empty argument".into()
        } else if before.is_some_and(|flag| is_secret(&flag.name)) {
            "this word".into()
        } else {
            format!("`{}`", name_in(text))
        };
        let help = match before {
            Some(flag) if flag.form == Form::Alone && go::boolean(text).is_some() => {
                format!("write `--{}={text}`", flag.name)
            }
            _ if text.is_empty() => match &word.variable {
                Some(name) => format!("`${{{name}}}` is an argument even when it is empty: write `${name}`"),
                None => "take it out".into(),
            },
            _ if text.starts_with(['–', '—']) => "type two plain dashes in place of the typographic one".into(),
            _ if text.starts_with(['"', '\'', '“']) => "remove the quotes, which are passed on".into(),
            _ if text.starts_with(['>', '|', '&']) || text.starts_with("2>") => {
                "no shell runs this command: remove it".into()
            }
            Some(flag) => {
                format!("a flag starts with two dashes; if it belongs to --{}, remove the blank before it", flag.name)
            }
            None => "a flag starts with two dashes".into(),
        };
        found.error(&word.at, format!("{shown}{} is not a flag, so {program} exits", through(word)), help);
    }
}

/// The other components overlook an empty argument.
fn is_refused(launch: &Launch, word: &Argument) -> bool {
    !word.text.is_empty() || matches!(launch.component, Component::Kubelet | Component::Etcd)
}
