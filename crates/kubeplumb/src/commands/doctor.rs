use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use kubeplumb_model::{Extent, Tree, version};
use kubeplumb_syntax::{Diagnostic, Severity};
use serde::Serialize;

use super::Exit;
use crate::context::{Context, Format};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Examine a copy of a node's files in place of this machine
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    #[command(flatten)]
    version: Version,
}

#[derive(clap::Args)]
pub struct Version {
    /// Judge components' files for this version [default: detected]
    #[arg(long = "kubernetes", value_name = "1.N", value_parser = parse_minor)]
    pub minor: Option<u32>,
}

fn parse_minor(text: &str) -> Result<u32, &'static str> {
    version::minor(text, 1).ok_or("write a version such as 1.34")
}

pub fn run(args: &Args, context: &Context) -> Result<Exit> {
    let report = match &args.root {
        Some(root) => {
            ensure!(fs_err::metadata(root)?.is_dir(), "{} is not a folder; unpack an archive first", root.display());
            std::fs::read_dir(root).with_context(|| format!("cannot read {}", root.display()))?;
            kubeplumb_doctor::examine(&Tree::new(root), Extent::Copy, args.version.minor)
        }
        None => kubeplumb_doctor::examine(&Tree::new("/"), Extent::Live, args.version.minor),
    };
    print_findings(context, &report, &report.findings)
}

/// `document` is what `-o json` prints.
pub fn print_findings(context: &Context, document: &impl Serialize, findings: &[Diagnostic]) -> Result<Exit> {
    match context.output {
        Format::Sarif => context.print(&kubeplumb_doctor::sarif::log(findings), |_| String::new())?,
        _ => context.print(document, |_| output::describe_findings(findings))?,
    }
    Ok(Exit::well_if(findings.iter().all(|finding| finding.severity == Severity::Note)))
}
