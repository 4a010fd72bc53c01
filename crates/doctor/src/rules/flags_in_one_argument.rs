use kubeplumb_model::Node;
use kubeplumb_model::launch::Launch;
use kubeplumb_model::program::Origin;
use kubeplumb_syntax::pflag::{Flag, Form};

use super::{Needs, Rule};
use crate::Findings;
use crate::redact::is_secret;
use crate::wording::{flags_in, list, name_in};

pub const RULE: Rule = Rule {
    name: "flags-in-one-argument",
    summary: "Several words reach the program as one argument",
    explanation: "An item of a manifest's list is one argument, blanks and all. So is `${NAME}` with braces in \
        `ExecStart=`, where `$NAME` would be split into words. The program then sees one unknown flag, or \
        one flag with the others in its value.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for program in &node.programs {
        let launch = &program.launch;
        let padded = launch
            .line
            .operands
            .iter()
            .filter(|word| word.text.trim_start().starts_with("--") && word.text.starts_with(' '));
        let joined = launch.line.flags.iter().filter(|flag| holds_more(launch, flag)).map(|flag| &flag.word);
        for word in joined.chain(padded) {
            let first = name_in(&word.text);
            let others = flags_in(&word.text.replace("--", " --")).into_iter().skip(1);
            let others = Some(list(others.filter(|_| !is_secret(&first)))).filter(|others| !others.is_empty());
            let what = format!("{first} and {}", others.unwrap_or_else(|| "what follows it".into()));
            let service = if let Origin::Unit(name) = &program.origin { node.service(name) } else { None };
            let variable =
                service.zip(word.variable.as_ref()).and_then(|(service, name)| service.environment.get(name));
            let help = match (variable, &program.origin) {
                (Some(variable), _) if is_braced(node, &variable.name) => {
                    format!(
                        "write `${0}` in place of `${{{0}}}`, so that systemd splits the value from {1}",
                        variable.name, variable.at
                    )
                }
                (Some(variable), _) => format!("check the blanks and quotes in the value of {}", variable.name),
                (None, Origin::Unit(_)) => "check the blanks and quotes between them".into(),
                (None, _) => "give each flag an item of its own, with `=` between its name and its value".into(),
            };
            found.error(&word.at, format!("{} gets {what} as one argument", launch.program()), help);
        }
    }
}

fn is_braced(node: &Node, name: &str) -> bool {
    let commands = node.services.iter().filter_map(|service| service.command());
    commands.flat_map(|command| command.references()).any(|reference| reference.braced && reference.name == name)
}

pub fn holds_more(launch: &Launch, flag: &Flag) -> bool {
    let is_flag = |rest: &str| launch.flag_type(rest.split(['=', ' ']).next().unwrap_or_default()).is_some();
    let is_pair = |word: &str| word.contains('=') && is_flag(word);
    if flag.form == Form::NextArgument && flag.value.starts_with("--") {
        return false;
    }
    flag.name.contains(char::is_whitespace)
        || flag.value.contains(" --")
        || flag.value.split("--").skip(1).any(is_pair)
        // k3s takes its flags without dashes.
        || !launch.complete && flag.value.split([' ', ',']).skip(1).any(is_pair) && flag.name != "node-labels"
}
