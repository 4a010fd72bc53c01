use kubeplumb_model::Node;
use kubeplumb_model::shape::slip_for;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::{did_you_mean, name_in};

pub const RULE: Rule = Rule {
    name: "variable-unset",
    summary: "The command uses a variable that nothing sets",
    explanation: "systemd replaces `${NAME}` with nothing when the variable is not set, which leaves a flag with an \
        empty value. An unset `$NAME` on its own just vanishes, and is how units leave room for extra flags.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for service in node.services.iter().filter(|service| service.script(node.files).is_none()) {
        let Some(command) = service.command() else { continue };
        let environment = &service.environment;
        let may_come_later = environment.files.iter().any(|file| file.contents.is_none())
            || service.setting("PassEnvironment").is_some();
        let arguments = service.arguments();
        let references = command.references();
        let unset =
            references.iter().filter(|reference| reference.braced && environment.get(&reference.name).is_none());
        for reference in unset.take(100) {
            let name = &reference.name;
            let meant = slip_for(name, environment.effective().map(|variable| variable.name.as_str()).take(1000));
            let meant = meant.filter(|meant| references.iter().all(|other| other.name != *meant));
            let word = arguments.iter().find(|word| word.at == reference.at).map_or("", |word| &word.text);
            if word.starts_with('-') && (meant.is_some() || !may_come_later) {
                let message = format!("nothing sets {name}, so {} gets {} without it", service.name, name_in(word));
                found.warning(
                    &reference.at,
                    message,
                    did_you_mean(meant, "set it with Environment=, or in an EnvironmentFile="),
                );
            }
        }
    }
}
