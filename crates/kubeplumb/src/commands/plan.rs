use std::path::PathBuf;

use anyhow::Result;
use kubeplumb_workflows::observe;
use kubeplumb_workflows::saved_plan::SavedPlan;

use super::Exit;
use crate::context::Context;
use crate::output;
use crate::output::progress::waiting;

#[derive(clap::Args)]
pub struct Args {
    /// Also save the plan for `apply --plan`; it holds no secret
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(args: &Args, context: &Context) -> Result<Exit> {
    let (spec, cluster) = context.spec_and_cluster()?;
    let plan = waiting("planning", || observe::preview(&spec, &cluster))?;
    if let Some(path) = &args.out {
        SavedPlan::of(&plan, context.spec_path())?.write(path)?;
    }
    context.print(&plan, output::plan::describe)?;
    Ok(Exit::Well)
}
