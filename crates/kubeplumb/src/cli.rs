use std::path::PathBuf;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{self, Exit};
use crate::context::Context;

/// One spec becomes a Kubernetes cluster, with every setting proved in the live process.
#[derive(Parser)]
#[command(
    version = kubeplumb_protocol::version::own(),
    after_help = "Exit status: 0 all is as declared; 1 something is wrong; 2 it could not run, and changed nothing."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten, next_help_heading = "Common options")]
    pub context: Context,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a commented starter spec
    Init(commands::init::Args),
    /// Judge a spec, or a component's configuration file, offline
    Check(commands::check::Args),
    /// Find the settings that are not in effect on this machine, in a copy of a node's files, or in a whole cluster
    Doctor(commands::doctor::Args),
    /// Write each group's files to a folder, with secrets masked
    Render(commands::render::Args),
    /// Show what `apply` would change, restart, drain, create or delete
    Plan(commands::plan::Args),
    /// Create or change the cluster, and wait until every setting is proved
    Apply(commands::apply::Args),
    /// Show groups, nodes, drift and the rollout
    Status,
    /// Observe every declared setting afresh, and try a new pod, on every node
    Verify(commands::verify::Args),
    /// Follow one setting from the spec to the file to the process; with no spec, through this machine's files
    Explain(commands::explain::Args),
    /// Give no more nodes their turns, in this rollout or the next
    Pause,
    /// Give nodes their turns again
    Continue,
    /// List past releases
    History,
    /// Publish an earlier release's settings again
    Rollback(commands::rollback::Args),
    /// Print a short-lived kubeconfig in your own name
    Kubeconfig(commands::kubeconfig::Args),
    /// Run a command as root on a node
    Exec(commands::exec::Args),
    /// Write etcd and the cluster's keys to an encrypted file
    Backup(commands::backup::Args),
    /// Rebuild a lost control plane from a backup, then apply the spec
    Restore(commands::restore::Args),
    /// Renew the certificates now, even if they have expired
    Renew(commands::Consent),
    /// Drain, reboot and prove nodes, at the rollout's pace
    Reboot(commands::reboot::Args),
    /// Win back etcd's free space now, also when it has reached its quota
    Defragment(commands::Consent),
    /// Replace the encryption key, the service-account key or the certificate authorities
    Rotate(commands::rotate::Args),
    /// Fill the cache with the spec's binaries and images
    Fetch,
    /// Print a spec made from a kubeadm cluster, or from another installer's files
    #[command(subcommand)]
    Import(commands::import::Source),
    /// Remove kubeplumb from the cluster; every setting stays and nothing restarts
    Detach(commands::Consent),
    /// Stop a local cluster's machines and keep their data; `apply` starts them again
    Stop(commands::Consent),
    /// Remove the cluster's machines, data and keys
    Destroy(commands::Consent),
    /// Print the spec's JSON Schema
    Schema,
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages to a folder
    Manual {
        /// It is made if it does not exist
        folder: PathBuf,
    },
    #[command(flatten)]
    OnNode(commands::node::Shared),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Exit> {
        context.check_format(matches!(self, Self::Check(_) | Self::Doctor(_)))?;
        match self {
            Self::Init(args) => commands::init::run(&args, context),
            Self::Check(args) => commands::check::run(&args, context),
            Self::Doctor(args) => commands::doctor::run(&args, context),
            Self::Render(args) => commands::render::run(&args, context),
            Self::Plan(args) => commands::plan::run(&args, context),
            Self::Apply(args) => commands::apply::run(&args, context),
            Self::Status => commands::status::run(context),
            Self::Verify(args) => commands::verify::run(&args, context),
            Self::Explain(args) => commands::explain::run(&args, context),
            Self::Pause => commands::pause::run(true, context),
            Self::Continue => commands::pause::run(false, context),
            Self::History => commands::history::run(context),
            Self::Rollback(args) => commands::rollback::run(&args, context),
            Self::Kubeconfig(args) => commands::kubeconfig::run(&args, context),
            Self::Exec(args) => commands::exec::run(&args, context),
            Self::Backup(args) => commands::backup::run(&args, context),
            Self::Restore(args) => commands::restore::run(&args, context),
            Self::Renew(consent) => commands::renew::run(&consent, context),
            Self::Reboot(args) => commands::reboot::run(&args, context),
            Self::Defragment(consent) => commands::defragment::run(&consent, context),
            Self::Rotate(args) => commands::rotate::run(&args, context),
            Self::Fetch => commands::fetch::run(context),
            Self::Import(source) => commands::import::run(&source, context),
            Self::Detach(consent) => commands::detach::run(&consent, context),
            Self::Stop(consent) => commands::stop::run(&consent, context),
            Self::Destroy(consent) => commands::destroy::run(&consent, context),
            Self::Schema => commands::schema::run(),
            Self::Completions { shell } => commands::completions::run(Cli::command(), shell),
            Self::Manual { folder } => commands::manual::run(Cli::command(), &folder),
            Self::OnNode(command) => command.run(context),
        }
    }
}

#[test]
fn every_command_is_well_formed() {
    Cli::command().debug_assert();
}
