//! What kubeplumb runs on its own nodes.

use anyhow::{Context, Result};
use kubeplumb_workflows::on_node;

use super::Finding;

#[derive(clap::Subcommand)]
pub enum Command {
    Agent,
    Controller,
    Settle,
    Bootstrap,
    Leave,
}

pub fn run(command: &Command) -> Result<Finding> {
    // The journal adds the time.
    tracing_subscriber::fmt().with_writer(std::io::stderr).without_time().with_target(false).init();
    match command {
        Command::Agent => match on_node::agent()? {},
        Command::Controller => match on_node::controller()? {},
        Command::Settle => anstream::println!("{}", on_node::settle()?),
        Command::Bootstrap => {
            // The parser's own message could quote a secret.
            let enrolment = serde_json::from_reader(std::io::stdin().lock()).ok().context("the seed is damaged")?;
            on_node::bootstrap(&enrolment, &|step| anstream::println!("{step}"))?;
        }
        Command::Leave => on_node::leave()?,
    }
    Ok(Finding::Well)
}
