use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use kubeplumb_model::files::MAX_BYTES;
use kubeplumb_plan::InvalidSpec;
use kubeplumb_spec::Checked;
use kubeplumb_syntax::Diagnostic;
use kubeplumb_workflows::desired::render_offline;
use serde_json::json;

use super::Exit;
use super::doctor::{Version, print_findings};
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Specs, or components' files such as a kubelet's configuration or a manifest [default: the spec]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    version: Version,
}

pub fn run(args: &Args, context: &Context) -> Result<Exit> {
    let mut findings = if args.files.is_empty() { check_spec(context.required_spec_path()?)? } else { Vec::new() };
    for path in &args.files {
        findings.extend(check_any(path, args.version.minor)?);
    }
    print_findings(context, &json!({"findings": findings}), &findings)
}

fn check_any(path: &Path, minor: Option<u32>) -> Result<Vec<Diagnostic>> {
    let name = path.display().to_string();
    let mut contents = Vec::new();
    fs_err::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut contents)?;
    let fits = contents.len() as u64 <= MAX_BYTES;
    let text = String::from_utf8_lossy(&contents);
    let is_spec = kubeplumb_spec::looks_like_spec(&text);
    if let Some(report) = (fits && !is_spec).then(|| kubeplumb_doctor::check_file(&name, &contents, minor)).flatten() {
        return Ok(report.findings);
    }
    // YAML that claims to be nothing else is most likely a spec in a bad state.
    let is_yaml = path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml");
    let is_other_object = text.lines().any(|line| line.trim_start().starts_with("apiVersion:") && line.contains("v1"));
    if !is_spec && (!is_yaml || is_other_object) {
        ensure!(fits, "{name} is larger than {} KiB", MAX_BYTES >> 10);
        bail!("cannot tell which program reads {name}; docs/doctor.md lists the kinds of file that can be checked");
    }
    ensure!(path.is_file(), "a spec must be a regular file, since the paths in it start from its folder");
    check_spec(path)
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
