use std::collections::HashSet;

use kubeplumb_model::Node;
use kubeplumb_model::systemd::{Service, Variable};
use kubeplumb_syntax::suggest::closest;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::{flags_in, list};

pub const RULE: Rule = Rule {
    name: "variable-unused",
    summary: "A variable holds flags, and the command never uses it",
    explanation: "Kubernetes components do not read flags from their environment. A variable reaches the command line \
        only where `ExecStart=` names it.",
    needs: Needs::Node,
    check,
};

/// Old packages keep these in one file for all components, of which each uses only some.
const SHARED: [&str; 5] = ["KUBE_ALLOW_PRIV", "KUBE_ETCD_SERVERS", "KUBE_LOG_LEVEL", "KUBE_LOGTOSTDERR", "KUBE_MASTER"];

fn check(node: &Node, found: &mut Findings) {
    for service in &node.services {
        let runs_directly = service.launch(node.minor).is_none_or(|launch| launch.is_visible());
        let Some(command) = service.command().filter(|_| runs_directly) else { continue };
        let arguments: HashSet<String> = service.arguments().into_iter().map(|word| word.text).collect();
        for variable in service.environment.effective().filter(|variable| variable.holds_flags()) {
            if found.is_full() {
                return;
            }
            let arrives = variable.arguments().iter().all(|word| arguments.contains(&word.text));
            let mut holders =
                node.services.iter().filter(|other| other.environment.get(&variable.name) == Some(variable));
            if arrives
                || SHARED.contains(&variable.name.as_str())
                || holders.any(|other| mentions(node, other, variable))
            {
                continue;
            }
            let message = format!(
                "the ExecStart= at {} does not use {}, so {} starts without {}",
                command.at,
                variable.name,
                service.name,
                list(flags_in(&variable.value.to_string())),
            );
            let references = command.references();
            let names = references.iter().map(|reference| reference.name.as_str());
            let unset = names.filter(|name| service.environment.get(name).is_none_or(|used| used.value.is_empty()));
            let help = match closest(&variable.name, unset.clone()).or(unset.clone().next_back()) {
                Some(used) => {
                    format!("the command uses ${used}: rename the variable, or add ${} to the command", variable.name)
                }
                None => format!("add ${} to the command", variable.name),
            };
            found.warning(&variable.at, message, help);
        }
    }
}

fn mentions(node: &Node, service: &Service, variable: &Variable) -> bool {
    let script = service.script(node.files);
    let others = service.directives.iter().filter(|line| line.key.starts_with("Exec") && line.key != "ExecStart");
    let words = service.active_commands().flat_map(|command| &command.words).chain(others.map(|line| &line.value));
    let mut texts = words.map(ToString::to_string).chain(script.clone());
    let is_part_of_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    // An empty script is one that is not in the tree.
    script.as_deref() == Some("")
        || texts.any(|text| text.split(|c| !is_part_of_name(c)).any(|name| name == variable.name))
}
