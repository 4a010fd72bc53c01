//! The commands of `kubeplumb-node`, which a node has as /usr/local/bin/kubeplumb.

use anyhow::{Result, bail};
use clap::{Parser, Subcommand};

use crate::commands::{self, Exit};
use crate::context::Context;

/// kubeplumb's agent, and the commands that are run on a node.
#[derive(Parser)]
#[command(name = "kubeplumb", version = kubeplumb_protocol::version::own())]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Common options")]
    context: Context,
}

#[derive(Subcommand)]
enum Command {
    /// Find the settings that are not in effect on this machine, or in a copy of a node's files
    Doctor(commands::doctor::OfMachine),
    /// Follow one setting through this machine's files to the process
    Explain {
        /// Its dotted path, such as kubelet.maxPods
        setting: String,
    },
    #[command(flatten)]
    Shared(commands::node::Shared),
    #[command(external_subcommand)]
    Other(Vec<String>),
}

impl Cli {
    pub fn run(Self { command, context }: Self) -> Result<Exit> {
        context.check_format(matches!(command, Command::Doctor(_)))?;
        match command {
            Command::Doctor(args) => commands::doctor::run_on_machine(&args, &context),
            Command::Explain { setting } => commands::explain_here::run(&setting, &context),
            Command::Shared(command) => command.run(&context),
            Command::Other(words) => {
                bail!(
                    "this is a node's own small kubeplumb, which has no `{}`: run that with the whole program",
                    words[0]
                )
            }
        }
    }
}
