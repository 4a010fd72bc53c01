use kubeplumb_catalog::{Component, FlagType};
use kubeplumb_model::Node;
use kubeplumb_model::launch::{View, flags_of, nearest_minor};
use kubeplumb_model::shape::slip_for;
use kubeplumb_model::systemd::UNKNOWN;
use kubeplumb_syntax::go;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::show;

pub const RULE: Rule = Rule {
    name: "etcd-environment",
    summary: "etcd refuses or ignores an ETCD_ variable",
    explanation: "etcd reads each flag from a variable too, such as `ETCD_DATA_DIR` for `--data-dir`. It exits if both \
        are set, or if the value has the wrong type. It ignores a variable that it does not know.",
    needs: Needs::File,
    check,
};

pub fn flag_for(variable: &str) -> Option<String> {
    Some(variable.strip_prefix("ETCD_")?.to_lowercase().replace('_', "-"))
}

fn check(node: &Node, found: &mut Findings) {
    for program in node.programs.iter().filter(|program| program.launch.component == Component::Etcd) {
        let launch = &program.launch;
        let known = launch.known_flags().or_else(|| flags_of(Component::Etcd, nearest_minor(Component::Etcd, None)));
        // That began with etcd 3.4, which came with Kubernetes 1.17.
        let refuses_both = launch.minor.map_or(node.minor.is_none_or(|minor| minor >= 17), |minor| minor >= 4);
        // A container does not get the variables of the unit that starts it.
        if launch.view == View::Unknown {
            continue;
        }
        for (name, value) in program.environment.iter().filter(|(_, value)| !value.value.is_empty()).take(1000) {
            let Some(flag) = flag_for(name) else { continue };
            let is_invalid = match launch.flag_type(&flag) {
                _ if value.value.contains(UNKNOWN) => false,
                Some(FlagType::Bool) => go::boolean(&value.value).is_none() && flag != "version",
                Some(FlagType::Int) => go::integer(&value.value).is_none(),
                Some(FlagType::Duration) => go::duration(&value.value).is_none(),
                _ => false,
            };
            let others = known.into_iter().flat_map(|known| known.keys().map(String::as_str));
            if let Some(given) = launch.line.last(&flag).filter(|_| refuses_both) {
                let message =
                    format!("{name} is set, and so is --{flag} at {}; etcd exits when it gets both", given.word.at);
                found.error(&value.at, message, "keep one of them");
            } else if is_invalid {
                let message =
                    format!("etcd cannot read {} as the value of {name}, and exits", show(name, &value.value));
                found.error(
                    &value.at,
                    message,
                    "give a number with no suffix, true or false, or a duration with a unit, as the flag takes",
                );
            } else if let Some(meant) = slip_for(&flag, others).filter(|_| launch.flag_type(&flag).is_none()) {
                let meant = format!("ETCD_{}", meant.to_uppercase().replace('-', "_"));
                found.warning(
                    &value.at,
                    format!("etcd does not know {name}, and ignores it"),
                    format!("did you mean `{meant}`?"),
                );
            }
        }
    }
}
