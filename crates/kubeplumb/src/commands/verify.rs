use anyhow::Result;
use kubeplumb_workflows::verify;

use super::Exit;
use crate::context::Context;
use crate::output;
use crate::output::progress::waiting;

#[derive(clap::Args)]
pub struct Args {
    /// Also list the settings that hold, with their evidence
    #[arg(long)]
    all: bool,
}

pub fn run(args: &Args, context: &Context) -> Result<Exit> {
    let (spec, cluster) = context.spec_and_cluster()?;
    let verification = waiting("waiting for the agents and their trial pods", || verify::run(&spec, &cluster))?;
    context.print(&verification, |verification| output::verification::describe(verification, args.all))?;
    Ok(Exit::well_if(verification.passed()))
}
