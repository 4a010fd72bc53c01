//! What kubeplumb runs on its own nodes.

use std::net::IpAddr;

use anyhow::{Context, Result};
use kubeplumb_workflows::cloud::{self, joiner};
use kubeplumb_workflows::on_node;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::{fmt, prelude::*};

use super::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    Agent,
    Controller,
    Settle,
    Bootstrap,
    Prepare,
    Reset,
    Examine,
    Adopt,
    Detach,
    Wipe,
    Stage { digest: String },
    Install { name: String, digest: String },
    Replace { digest: String },
    RehearseUpgrade,
    RehearseRestore,
    Shelve { digest: String },
    Identify { node: String },
    Join,
    Supervise,
    TrialCheck { errand: String },
    Account,
    Deliver,
    Snapshot,
    Renew,
    KubeletStanding,
    Issue { node: String },
    InstallClient,
    RemoveEtcdMember { name: String, address: IpAddr },
    Claim { runc_arguments: Vec<String> },
}

pub fn run(command: &Command) -> Result<Exit> {
    // The journal adds the time.
    let lines = fmt::layer().with_writer(std::io::stderr).without_time().with_target(false);
    // What a delivery prints is its caller's error, and it knows already that the API is away.
    let level = if matches!(command, Command::Deliver) { LevelFilter::OFF } else { LevelFilter::INFO };
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("kubeplumb", level)).init();
    match command {
        Command::Agent => match on_node::agent()? {},
        Command::Controller => {
            cloud::open_shelf()?;
            match on_node::controller()? {}
        }
        Command::Settle => anstream::println!("{}", on_node::settle()?),
        Command::Bootstrap => on_node::bootstrap(&input()?, &say)?,
        Command::Examine => on_node::examine(input()?)?.iter().for_each(|obstacle| say(obstacle)),
        Command::Adopt => on_node::adopt(input()?)?,
        Command::Detach => on_node::detach()?,
        Command::Prepare => on_node::prepare(&input()?, &say)?,
        Command::Wipe => on_node::wipe()?,
        Command::Stage { digest } => on_node::stage(digest, std::io::stdin().lock())?,
        Command::Install { name, digest } => on_node::install(name, digest)?,
        Command::Replace { digest } => on_node::replace(digest)?,
        Command::RehearseUpgrade => on_node::rehearse_upgrade(&input()?)?,
        Command::RehearseRestore => on_node::rehearse_restore(&input()?)?,
        Command::Shelve { digest } => on_node::shelve(digest, std::io::stdin().lock())?,
        Command::Identify { node } => say(&joiner::provider_id(&input()?, node)?),
        Command::Join => joiner::run(input()?, &say)?,
        Command::TrialCheck { errand } => on_node::errand(errand)?.iter().for_each(|failure| say(failure)),
        Command::Account => say(&serde_json::to_string(&on_node::account()?)?),
        Command::Deliver => on_node::deliver(input()?)?,
        Command::Supervise => on_node::supervise()?,
        Command::Snapshot => on_node::snapshot(&mut std::io::stdout().lock())?,
        Command::Renew => on_node::renew()?,
        Command::KubeletStanding => anstream::println!("{}", on_node::kubelet_standing()),
        Command::Issue { node } => anstream::print!("{}", on_node::issue(node)?),
        Command::InstallClient => on_node::install_kubelet_client(&std::io::read_to_string(std::io::stdin())?)?,
        Command::Reset => on_node::reset()?,
        Command::RemoveEtcdMember { name, address } => on_node::remove_etcd_member(name, *address)?,
        Command::Claim { runc_arguments } => on_node::before_container(runc_arguments)?,
    }
    Ok(Exit::Well)
}

fn input<T: serde::de::DeserializeOwned>() -> Result<T> {
    // The parser's own message could quote a secret.
    serde_json::from_reader(std::io::stdin().lock()).ok().context("the input is damaged")
}

fn say(line: &str) {
    anstream::println!("{line}");
}
