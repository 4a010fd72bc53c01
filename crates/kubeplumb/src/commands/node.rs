//! The commands that both programs have for a node.

use anyhow::{Context as _, Result};
use kubeplumb_node::disk::Tree;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::{fmt, prelude::*};

use super::{Exit, hold, trust};
use crate::context::Context;

#[derive(clap::Subcommand)]
pub enum Shared {
    /// Keep rollouts off this node
    Hold,
    /// Let rollouts reach this node again
    Resume,
    /// List the keys whose releases this node accepts, or replace them
    Trust(trust::Args),
    /// With `reset`, make a host bare that has left its cluster
    #[command(subcommand)]
    Node(OfNode),
}

/// The hidden ones are what units, user data, hooks and the command line run.
#[derive(clap::Subcommand)]
pub enum OfNode {
    /// Remove this host's pods, etcd data and keys, and all that kubeplumb put on it, without asking
    Reset,
    #[command(hide = true)]
    Agent,
    #[command(hide = true)]
    Controller,
    #[command(hide = true)]
    Balancer,
    #[command(hide = true)]
    Supervise,
    #[command(hide = true)]
    Join,
    #[command(hide = true)]
    Claim { runc_arguments: Vec<String> },
    #[command(hide = true)]
    Trial { check: String },
    #[command(hide = true)]
    Request { at_least: String },
}

impl Shared {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Hold => hold::run(true, context),
            Self::Resume => hold::run(false, context),
            Self::Trust(args) => trust::run(&args, context),
            Self::Node(command) => command.run().map(|()| Exit::Well),
        }
    }
}

impl OfNode {
    fn run(self) -> Result<()> {
        // The journal adds the time. What a request prints there is its caller's error, so it logs nothing.
        let lines = fmt::layer().with_writer(std::io::stderr).without_time().with_target(false);
        let level = if matches!(self, Self::Request { .. }) { LevelFilter::OFF } else { LevelFilter::INFO };
        tracing_subscriber::registry().with(lines).with(Targets::new().with_target("kubeplumb", level)).init();
        let say = |line: &str| anstream::println!("{line}");
        match self {
            Self::Agent => match kubeplumb_agent::run_agent()? {},
            Self::Controller => match kubeplumb_agent::run_controller()? {},
            Self::Balancer => kubeplumb_node::balancer::run(),
            Self::Supervise => kubeplumb_node::replacement::supervise(&Tree::node()),
            Self::Join => {
                // The parser's own message could quote a secret.
                let config = serde_json::from_reader(std::io::stdin().lock()).ok().context("the input is damaged")?;
                kubeplumb_agent::join::run(config, &say)
            }
            Self::Reset => kubeplumb_node::host::reset(),
            Self::Claim { runc_arguments } => kubeplumb_node::quota::before_container(&runc_arguments),
            Self::Trial { check } => {
                kubeplumb_agent::check_in_pod(&check).map(|failure| failure.iter().for_each(|it| say(it)))
            }
            Self::Request { at_least } => kubeplumb_agent::requests::serve(&at_least),
        }
    }
}
