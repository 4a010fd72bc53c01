use std::collections::BTreeSet;

use anyhow::Result;
use kubeplumb_workflows::history;

use super::Exit;
use super::apply::{ConsentFlags, Expected, show};
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// The release to go back to [default: the newest with other settings that did not fail]
    #[arg(long, value_name = "N")]
    to: Option<u64>,
    #[command(flatten)]
    flags: ConsentFlags,
    #[command(flatten)]
    expected: Expected,
}

pub fn run(args: &Args, context: &Context) -> Result<Exit> {
    let cluster = context.cluster()?;
    let (target, proposal) = history::plan_rollback(&cluster, args.to)?;
    crate::output::say(&format!(
        "Going back to the settings of release {target}. Change the spec too, or `apply` undoes this.\n"
    ));
    show(&proposal.plan, context);
    args.expected.check(proposal.plan.release)?;
    args.flags.carry_out(proposal, (&cluster, None), BTreeSet::new(), context)
}
