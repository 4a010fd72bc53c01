use kubeplumb_catalog::{Component, Entry, overlay};
use kubeplumb_model::Node;
use kubeplumb_model::launch::{Launch, flags_of, nearest_minor};
use kubeplumb_model::shape::slip_for;
use kubeplumb_model::systemd::UNKNOWN;
use kubeplumb_syntax::suggest::closest;

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::{name_in, other_version, through, with_version};

pub const RULE: Rule = Rule {
    name: "flag-unknown",
    summary: "A flag that this version of the program does not have",
    explanation: "Every component exits at once on a flag that it does not know, which after an upgrade is often one \
        that has been removed. Where there is no catalog for the version, only a near miss of a known flag \
        is reported.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for launch in node.launches() {
        for word in &launch.line.malformed {
            let name = name_in(&word.text);
            let message = format!("{} cannot read {name}{} as a flag, and exits", launch.program(), through(word));
            found.error(&word.at, message, format!("write `--{}`, with two dashes", name.trim_start_matches('-')));
        }
        for flag in launch.line.flags.iter().filter(|flag| !flag.name.contains([' ', '\t', '\n', UNKNOWN])) {
            if let Some(help) = (!found.is_full()).then(|| unknown(launch, &flag.name)).flatten() {
                let (program, name) = (with_version(launch), name_in(&flag.name));
                found.error(
                    &flag.word.at,
                    format!("{program} has no flag --{name}{}, and exits", through(&flag.word)),
                    help,
                );
            }
        }
    }
}

/// The help, if the flag is not known.
fn unknown(launch: &Launch, name: &str) -> Option<String> {
    let component = launch.component;
    let catalogued = nearest_minor(component, launch.minor);
    let nearest = flags_of(component, catalogued)?;
    if nearest.contains_key(name) || name == "help" {
        return None;
    }
    let names = || nearest.keys().map(String::as_str);
    let of_field = overlay::kubelet_flag_for_field(name).filter(|_| component == Component::Kubelet);
    let suggest = |meant: &str| format!("did you mean `--{meant}`?");
    let Some(minor) = launch.known_flags().and(launch.minor) else {
        let ever_known = other_version(Entry::Flag(component, name), catalogued);
        return of_field.or_else(|| slip_for(name, names())).filter(|_| ever_known.is_none()).map(suggest);
    };
    let owner = || {
        let mut others = Component::KUBERNETES.into_iter();
        let owner = others.find(|other| flags_of(*other, minor).is_some_and(|flags| flags.contains_key(name)))?;
        Some(format!("it is a flag of {}", owner.program()))
    };
    let help = other_version(Entry::Flag(component, name), minor).or_else(|| of_field.map(suggest)).or_else(owner);
    Some(help.or_else(|| closest(name, names()).map(suggest)).unwrap_or_else(|| "take it out".into()))
}
