use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use kubeplumb_spec::Checked;
use kubeplumb_syntax::{Diagnostic, Severity};
use kubeplumb_workflows::desired::{InvalidSpec, render_offline};
use serde_json::json;

use super::Finding;
use crate::context::Context;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// [default: the spec]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn run(args: &Args, context: &Context) -> Result<Finding> {
    let mut findings = Vec::new();
    for path in args.files.iter().map(PathBuf::as_path).chain(args.files.is_empty().then(|| context.spec_path())) {
        findings.extend(check_spec(path)?);
    }
    context.print(&json!({"findings": findings}), |_| output::describe_findings(&findings))?;
    Ok(Finding::well_if(findings.iter().all(|finding| finding.severity == Severity::Note)))
}

/// Some faults, such as a bundle that is too large, show only once it is rendered.
fn check_spec(path: &Path) -> Result<Vec<Diagnostic>> {
    let Checked { spec, mut findings } =
        kubeplumb_spec::load(path).with_context(|| format!("cannot read {}", path.display()))?;
    if let Some(Err(InvalidSpec(more))) = spec.map(|spec| render_offline(&spec, None)) {
        findings.extend(more);
    }
    Ok(findings)
}
