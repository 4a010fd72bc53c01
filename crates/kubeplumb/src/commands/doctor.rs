use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use kubeplumb_model::{Extent, Tree, version};
use kubeplumb_syntax::{Diagnostic, Severity};
use serde::Serialize;

use super::{Consent, Exit};
use crate::context::{Context, Format};
use crate::output::{self, progress::Display};
use kubeplumb_doctor::cluster::{Health, Options};
use kubeplumb_workflows::doctor::Cluster;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    machine: OfMachine,
    /// Examine every node of the cluster that the kubeconfig names; with --kubernetes, also for that upgrade
    #[arg(long, conflicts_with = "root")]
    cluster: bool,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
pub struct OfMachine {
    /// Examine a copy of a node's files in place of this machine
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Also judge the automated checks of the CIS Kubernetes Benchmark
    #[arg(long)]
    cis: bool,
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
    if args.cluster { run_on_cluster(args, context) } else { run_on_machine(&args.machine, context) }
}

pub fn run_on_machine(args: &OfMachine, context: &Context) -> Result<Exit> {
    let (tree, extent) = match &args.root {
        Some(root) => {
            ensure!(fs_err::metadata(root)?.is_dir(), "{} is not a folder; unpack an archive first", root.display());
            std::fs::read_dir(root).with_context(|| format!("cannot read {}", root.display()))?;
            (Tree::new(root), Extent::Copy)
        }
        None => (Tree::new("/"), Extent::Live),
    };
    let report = match args.cis {
        true => kubeplumb_doctor::examine_with_cis(&tree, extent, args.version.minor),
        false => kubeplumb_doctor::examine(&tree, extent, args.version.minor),
    };
    let exit = print_findings(context, &report, &report.findings)?;
    if context.output == Format::Text {
        anstream::print!("{}", output::doctor::describe_checks(&report.cis));
    }
    Ok(exit)
}

fn run_on_cluster(Args { machine: args, consent, .. }: &Args, context: &Context) -> Result<Exit> {
    let cluster = Cluster::open(context.kubeconfig.as_deref())?;
    output::say(&cluster.intention());
    consent.ask("Go ahead?")?;
    let display = Display::new();
    let report =
        cluster.diagnose(Options { upgrade_to: args.version.minor, cis: args.cis }, &|event| display.show(event))?;
    drop(display);
    match context.output {
        Format::Sarif => {
            context.print(&kubeplumb_doctor::sarif::log(&output::doctor::grouped(&report)), |_| String::new())?
        }
        _ => context.print(&report, output::doctor::describe_cluster)?,
    }
    Ok(Exit::well_if(report.nodes.iter().all(|node| node.state == Health::Sound)))
}

/// `document` is what `-o json` prints.
pub fn print_findings(context: &Context, document: &impl Serialize, findings: &[Diagnostic]) -> Result<Exit> {
    match context.output {
        Format::Sarif => context.print(&kubeplumb_doctor::sarif::log(findings), |_| String::new())?,
        _ => context.print(document, |_| output::describe_findings(findings))?,
    }
    Ok(Exit::well_if(findings.iter().all(|finding| finding.severity == Severity::Note)))
}
