use anyhow::Result;
use kubeplumb_workflows::reboot;

use super::Exit;
use super::apply::{ConsentFlags, show};
use crate::context::Context;
use crate::output::progress::waiting;

#[derive(clap::Args)]
pub struct Args {
    /// Those to reboot [default: every node]
    #[arg(value_name = "GROUP|NODE")]
    names: Vec<String>,
    #[command(flatten)]
    flags: ConsentFlags,
}

pub fn run(args: &Args, context: &Context) -> Result<Exit> {
    let cluster = context.cluster()?;
    let proposal = waiting("planning, which asks each agent", || reboot::propose(&cluster, &args.names))?;
    show(&proposal.plan, context);
    let started = proposal.plan.reboots.iter().cloned().collect();
    args.flags.carry_out(proposal, (&cluster, None), started, context)
}
