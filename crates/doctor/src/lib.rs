//! Rules that find settings which are not in effect.

mod addresses;
pub mod cases;
mod certificates;
pub mod cis;
pub mod cluster;
mod constraints;
pub mod explain;
mod findings;
mod pem;
mod redact;
pub mod rules;
pub mod sarif;
mod values;
mod watched;
mod wording;

use kubeplumb_model::{Extent, Files, Node, Overlay, Versions};
use kubeplumb_syntax::{Diagnostic, Severity};
use serde::Serialize;

use crate::findings::Findings;
use crate::rules::Needs;
use crate::watched::Watched;

#[derive(Debug, Clone, Serialize)]
pub struct Report {
    /// The version that the files were judged for, such as `1.34`.
    pub kubernetes: Option<String>,
    /// The worst first, with secrets masked.
    pub findings: Vec<Diagnostic>,
    /// Empty unless they were asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cis: Vec<cis::Check>,
}

impl Report {
    pub fn is_well(&self) -> bool {
        self.findings.iter().all(|finding| finding.severity == Severity::Note)
    }
}

/// A version that is not given is taken from the files.
pub fn examine(files: &dyn Files, extent: Extent, versions: impl Into<Versions>) -> Report {
    let files = Watched::new(files);
    judge(&Node::read(&files, extent, versions), &files)
}

/// As `examine`, and by the CIS Kubernetes Benchmark too.
pub fn examine_with_cis(files: &dyn Files, extent: Extent, minor: Option<u32>) -> Report {
    let files = Watched::new(files);
    let node = Node::read(&files, extent, minor);
    let mut report = judge(&node, &files);
    cis::add_to(&mut report, &node, None);
    report
}

/// `None` if it is not a file of any program that the rules know. `name` is what the findings call it.
pub fn check_file(name: &str, contents: &[u8], minor: Option<u32>) -> Option<Report> {
    // Links and `..` in the name mean nothing here, but its last parts tell what the file is.
    let parts: Vec<&str> = name.split('/').filter(|part| !matches!(*part, "" | "." | "..")).collect();
    let path = format!("/{}", parts.join("/"));
    let mut alone = Overlay::default();
    alone.write(&path, contents);
    let files = Watched::new(&alone);
    let mut report = judge(&Node::of_file(&files, &path, minor)?, &files);
    for finding in &mut report.findings {
        name.clone_into(&mut finding.at.file);
        finding.message = finding.message.replace(&path, name);
        finding.help = finding.help.replace(&path, name);
    }
    Some(report)
}

fn judge(node: &Node, files: &Watched) -> Report {
    let applies = |rule: &&&rules::Rule| rule.needs == Needs::File || node.extent != Extent::Partial;
    let mut findings = Vec::new();
    for rule in rules::ALL.iter().filter(applies) {
        let mut found = Findings::new(rule.name, files);
        (rule.check)(node, &mut found);
        findings.extend(found.into_list());
    }
    findings.sort_by(|a, b| (a.severity, &a.at).cmp(&(b.severity, &b.at)));
    redact::add_excerpts(node, &mut findings);
    Report { kubernetes: node.minor.map(|minor| format!("1.{minor}")), findings, cis: Vec::new() }
}
