//! What `doctor` says of a whole cluster, and of a benchmark.

use kubeplumb_doctor::cis::{BENCHMARK, Check, Outcome};
use kubeplumb_doctor::cluster::{ClusterReport, Health};
use kubeplumb_syntax::Diagnostic;

use super::{count, describe_findings};

/// Each finding once, with its nodes at the start of its message.
pub fn grouped(report: &ClusterReport) -> Vec<Diagnostic> {
    let name = |(finding, nodes): (&Diagnostic, Vec<&str>)| Diagnostic {
        message: format!("{}: {}", names(&nodes), finding.message),
        ..finding.clone()
    };
    report.grouped().into_iter().map(name).collect()
}

pub fn describe_cluster(report: &ClusterReport) -> String {
    let those = |state| Vec::from_iter(report.nodes.iter().filter(|it| it.state == state).map(|it| it.name.as_str()));
    let unknown = those(Health::Unknown);
    format!(
        "{}{}: {} sound, {} with faults, {} unknown{}.\n{}",
        describe_findings(&grouped(report)),
        count(report.nodes.len(), "node"),
        those(Health::Sound).len(),
        those(Health::Faulty).len(),
        unknown.len(),
        if unknown.is_empty() { String::new() } else { format!(" ({})", names(&unknown)) },
        describe_checks(report.cis.iter().map(|check| &check.item)),
    )
}

/// Empty if there are none.
pub fn describe_checks<'a>(checks: impl IntoIterator<Item = &'a Check>) -> String {
    let outcomes: Vec<Outcome> = checks.into_iter().map(|check| check.result).collect();
    match [Outcome::Pass, Outcome::Fail, Outcome::Unknown].map(|it| outcomes.iter().filter(|own| **own == it).count()) {
        [0, 0, 0] => String::new(),
        [passed, failed, unknown] => format!("{BENCHMARK}: {passed} passed, {failed} failed, {unknown} unknown.\n"),
    }
}

fn names(nodes: &[&str]) -> String {
    const SHOWN: usize = 5;
    super::alike::nodes(&nodes[..nodes.len().min(SHOWN)].join(", "), nodes.len().saturating_sub(SHOWN))
}
