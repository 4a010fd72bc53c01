//! What kubeplumb runs on its own nodes.

use std::net::IpAddr;

use anyhow::{Context, Result};
use kubeplumb_workflows::on_node;

use super::Finding;

#[derive(clap::Subcommand)]
pub enum Command {
    Agent,
    Controller,
    Settle,
    Bootstrap,
    Prepare,
    Reset,
    RemoveEtcdMember { name: String, address: IpAddr },
    Claim { runc_arguments: Vec<String> },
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
        Command::Prepare => {
            on_node::prepare(&serde_json::from_reader(std::io::stdin().lock())?, &|step| anstream::println!("{step}"))?;
        }
        Command::Reset => on_node::reset()?,
        Command::RemoveEtcdMember { name, address } => on_node::remove_etcd_member(name, *address)?,
        Command::Claim { runc_arguments } => on_node::before_container(runc_arguments)?,
    }
    Ok(Finding::Well)
}
