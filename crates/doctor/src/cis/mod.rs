//! The automated checks of the CIS Kubernetes Benchmark 1.12, judged by what the running programs were given.

mod effective;
mod permissions;
mod settings;

use std::collections::BTreeMap;

use kubeplumb_catalog::Component;
use kubeplumb_model::Node;
use kubeplumb_model::document::Document;
use kubeplumb_syntax::{Diagnostic, Location, Severity};
use serde::Serialize;

use self::effective::Effective;
use crate::{Report, redact};

pub const BENCHMARK: &str = "CIS Kubernetes Benchmark 1.12";
const RULE: &str = "cis";

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Check {
    /// Its number in the benchmark.
    pub id: &'static str,
    pub result: Outcome,
    /// What it was judged from.
    pub evidence: String,
}

/// A check with several parts has the last of these that any part has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Pass,
    Unknown,
    Fail,
}

#[derive(Default)]
struct Results {
    /// By the parts of its number, so that 1.2.9 comes before 1.2.10.
    checks: BTreeMap<Vec<u8>, Check>,
    findings: Vec<Diagnostic>,
}

impl Results {
    fn record(&mut self, id: &'static str, result: Outcome, evidence: &str) {
        let number: Vec<u8> = id.split('.').filter_map(|part| part.parse().ok()).collect();
        if self.checks.get(&number).is_none_or(|known| known.result < result) {
            self.checks.insert(number, Check { id, result, evidence: evidence.into() });
        }
    }

    fn warn(&mut self, at: &Location, message: String, help: impl Into<String>) {
        let finding = Diagnostic::error(RULE, at.clone(), message, help).with_severity(Severity::Warning);
        self.findings.extend((!self.findings.contains(&finding)).then_some(finding));
    }
}

/// Leaves out the checks of programs that the node does not have. `configz` is the kubelet's own account of itself.
pub(crate) fn add_to(report: &mut Report, node: &Node, configz: Option<&Document>) {
    let mut results = Results::default();
    for component in Component::CONTROL_PLANE.into_iter().chain([Component::Kubelet, Component::KubeProxy]) {
        if let Some(effective) = Effective::of(node, component, configz) {
            settings::judge(node, &effective, &mut results);
            permissions::judge(node, &effective, &mut results);
        }
    }
    if results.checks.is_empty() {
        let message = format!("no check of the {BENCHMARK} was judged, since no Kubernetes component was found");
        results.warn(&Location::line("/", 1), message, "run this on a node");
    }
    redact::add_excerpts(node, &mut results.findings);
    report.findings.extend(results.findings);
    report.findings.sort_by_key(|finding| finding.severity);
    report.cis = results.checks.into_values().collect();
}
