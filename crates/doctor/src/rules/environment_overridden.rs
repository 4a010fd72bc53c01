use kubeplumb_model::Node;
use kubeplumb_model::systemd::Variable;

use super::{Needs, Rule, is_packaged};
use crate::Findings;
use crate::wording::{flags_in, list};

pub const RULE: Rule = Rule {
    name: "environment-overridden",
    summary: "A later assignment replaces a variable",
    explanation: "A variable has one value. The last assignment wins, and any `EnvironmentFile=` beats every \
        `Environment=` whatever their order. The empty `KUBELET_EXTRA_ARGS=` that packages install in \
        `/etc/default/kubelet` therefore erases one that a drop-in sets.",
    needs: Needs::File,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    let of_units = node.services.iter().map(|service| (&service.environment, service.files.main.as_str()));
    for (environment, main) in of_units.chain(node.sourced.iter().map(|environment| (environment, ""))) {
        for (loser, winner) in environment.overridden() {
            if found.is_full() {
                return;
            }
            let (lost, kept) = (loser.value.to_string(), winner.value.to_string());
            let is_kept = |word: &str| kept.split_whitespace().any(|other| other == word);
            if lost.split_whitespace().all(is_kept) || is_meant(loser, winner, main) {
                continue;
            }
            let why = match (loser.in_file, winner.in_file) {
                (false, true) => "an EnvironmentFile beats Environment=",
                _ => "the last assignment wins",
            };
            let gone = lost.split_whitespace().filter(|word| !is_kept(word)).flat_map(flags_in);
            let gone = Some(list(gone.filter(|_| loser.holds_flags()))).filter(|flags| !flags.is_empty());
            let message = format!(
                "{} is set again at {}, and {why}: {} is lost",
                loser.name,
                winner.at,
                gone.unwrap_or_else(|| "this value".into())
            );
            found.warning(&loser.at, message, format!("put the whole value in one place, {}", winner.at.file));
        }
    }
}

/// Replacing a unit's default is what drop-ins and environment files are for.
fn is_meant(loser: &Variable, winner: &Variable, main: &str) -> bool {
    let (lost, kept) = (flags_in(&loser.value.to_string()), flags_in(&winner.value.to_string()));
    let sets_them_again = lost.iter().all(|flag| kept.contains(flag));
    match (loser.in_file, winner.in_file) {
        _ if loser.at.file == winner.at.file => false,
        (false, true) if winner.value.is_empty() => false,
        (false, true) => loser.at.file == main || is_packaged(&loser.at.file) && sets_them_again,
        (false, false) => {
            loser.at.file == main
                || is_packaged(&loser.at.file)
                || winner.value.is_empty()
                || sets_them_again && !is_packaged(&winner.at.file)
        }
        (true, _) => sets_them_again && !winner.value.is_empty(),
    }
}
