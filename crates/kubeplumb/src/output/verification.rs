use std::collections::BTreeSet;

use console::{StyledObject, style};
use kubeplumb_protocol::{Verdict, plain};
use kubeplumb_workflows::apply::Outcome;
use kubeplumb_workflows::verify::{CLUSTER, NO_NODE, Row, Verification};

use super::{alike, count, table};

pub fn verdict(verdict: Verdict) -> StyledObject<Verdict> {
    match verdict {
        Verdict::Holds => style(verdict).green(),
        Verdict::Differs => style(verdict).red(),
        Verdict::Unknown => style(verdict).yellow(),
    }
}

pub fn describe(verification: &Verification, all: bool) -> String {
    let cells = |(Row { node, setting, seen, .. }, others): (&Row, usize)| {
        let short = |value| console::truncate_str(&plain(value), 40, "...").into_owned();
        let observed = if seen.observed.is_null() { "-".into() } else { short(&seen.observed) };
        let verdict = verdict(seen.verdict).to_string();
        [alike::nodes(node, others), setting.clone(), short(&seen.declared), observed, verdict, seen.evidence.clone()]
    };
    let rows: Vec<&Row> = if all {
        verification.settings.iter().collect()
    } else {
        verification.settings.iter().filter(|row| row.seen.verdict != Verdict::Holds).collect()
    };
    let outcome = |row: &&Row| {
        [&row.group, &row.setting, &row.seen.verdict.to_string(), &plain(&row.seen.observed)].map(String::clone)
    };
    let rows = alike::fold(rows, outcome);
    let mut text = String::new();
    if !rows.is_empty() {
        text = table(["NODE", "SETTING", "DECLARED", "OBSERVED", "VERDICT", "EVIDENCE"], rows.into_iter().map(cells));
    }
    for line in alike::lines(verification.drift.iter().map(|item| format!("{}: {}", item.node, item.drift.message))) {
        text.push_str(&format!("{} {line}\n", style("drift:").red().bold()));
    }
    for fault in &verification.faults {
        text.push_str(&format!("{} {fault}\n", style("fault:").red().bold()));
    }
    text + &tally(verification)
}

fn tally(verification: &Verification) -> String {
    let nodes =
        verification.settings.iter().map(|row| &row.node).filter(|node| ![NO_NODE, CLUSTER].contains(&node.as_str()));
    let nodes = count(BTreeSet::from_iter(nodes).len(), "node");
    let settings = count(verification.settings.iter().filter(|row| !row.is_excused).count(), "setting");
    match verification.failing().count() {
        0 if !verification.faults.is_empty() => {
            format!("All {settings} on {nodes} hold, and the cluster does not work.\n")
        }
        0 => format!("Proved all {settings} on {nodes}.\n"),
        failing => format!("{failing} of {settings} on {nodes} not proved.\n"),
    }
}

pub fn describe_outcome(outcome: &Outcome) -> String {
    match outcome.halt {
        // That the other nodes lack the settings follows from the halt.
        Some(_) => tally(&outcome.verification),
        None if outcome.is_success() && !outcome.verification.settings.iter().any(|row| row.is_excused) => {
            format!("Release {}. {}", outcome.release, tally(&outcome.verification))
        }
        None => describe(&outcome.verification, false),
    }
}

pub fn errors_of(outcome: &Outcome) -> impl Iterator<Item = String> {
    let halt =
        outcome.halt.iter().map(|at| format!("release {} halted at {}: {}", outcome.release, at.node, at.reason));
    halt.chain(alike::lines(outcome.problems.clone()))
}
