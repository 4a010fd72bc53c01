//! What the binary does when it runs on a node.

mod agent;
mod certificates;
mod controller;
pub mod feed;
mod goal;
mod host;
mod reporter;
pub(crate) mod rescue;
mod this_node;
mod trial;

use std::collections::BTreeSet;
use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use kube::runtime::watcher;
use kubeplumb_cluster::{Signer, Trust};
use kubeplumb_node::bootstrap::{self, BootstrapData};
use kubeplumb_node::disk::{Disk, Tree};
use kubeplumb_node::live::Live;
use kubeplumb_node::state::{self, Identity};
use kubeplumb_node::trial_check::{Resolver, TrialCheck};
use kubeplumb_node::{adoption, programs, rehearsal, replacement};
use kubeplumb_protocol::{Bundle, Secrets};
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

pub use agent::Agent;
pub use certificates::{LOCKED_OUT, issue, kubelet_standing, renew};
pub use controller::run as controller;
pub use goal::Goal;
pub use host::{Host, Survey};
pub use kubeplumb_node::adoption::detach;
pub use kubeplumb_node::bootstrap::wipe;
pub use kubeplumb_node::etcd::snapshot;
pub use kubeplumb_node::host::{prepare, reset};
pub use kubeplumb_node::programs::{shelve, stage};
pub use kubeplumb_node::quota::before_container;
pub use kubeplumb_node::renewal::install_kubelet_client;
pub use rescue::{account, deliver};
pub use this_node::run_agent as agent;

pub const JOINED: &str = "joined";

#[derive(Serialize, Deserialize)]
pub struct Enrolment {
    pub data: BootstrapData,
    pub trust: Trust,
}

/// For a node that already runs.
#[derive(Serialize, Deserialize)]
pub struct Takeover {
    pub identity: Identity,
    pub bundle: Bundle,
    pub secrets: Secrets,
    /// Its /configz, as an admin has just read it.
    pub kubelet: serde_json::Value,
    pub trust: Trust,
}

pub fn examine(Takeover { identity, bundle, secrets, kubelet, .. }: Takeover) -> Result<Vec<String>> {
    without_api(identity, |live| {
        live.take_kubelet_config(kubelet)?;
        adoption::obstacles(&bundle, &secrets, live)
    })
}

pub fn adopt(Takeover { identity, bundle, secrets, trust, .. }: Takeover) -> Result<()> {
    let lock = bootstrap::lock()?;
    if !bootstrap::has_joined()? {
        state::save(&Tree::node(), &trust)?;
        without_api(identity, |live| adoption::adopt(&bundle, &secrets, live))?;
    }
    drop(lock);
    bootstrap::start_units(bundle.is_control_plane())
}

fn runtime() -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?)
}

fn without_api<T>(identity: Identity, work: impl FnOnce(&mut Live) -> Result<T>) -> Result<T> {
    let runtime = runtime()?;
    let (_sender, unread) = tokio::sync::watch::channel(None);
    work(&mut Live::new(identity, runtime.handle().clone(), unread))
}

/// Waits for a bootstrap that is still running, and says how the machine stands.
pub fn settle() -> Result<&'static str> {
    let _lock = bootstrap::lock()?;
    Ok(if bootstrap::has_joined()? { JOINED } else { "bare" })
}

pub fn bootstrap(Enrolment { data, trust }: &Enrolment, progress: &dyn Fn(&str)) -> Result<()> {
    let lock = bootstrap::lock()?;
    if !bootstrap::has_joined()? {
        state::save(&Tree::node(), trust)?;
        without_api(data.identity.clone(), |live| match &data.role {
            Some(role) => bootstrap::join(data, role, live, &lock, progress),
            None => bootstrap::write_ahead(data, live, progress),
        })?;
    }
    if data.role.is_some() { bootstrap::start_units(data.bundle.is_control_plane()) } else { Ok(()) }
}

pub fn remove_etcd_member(name: &str, address: IpAddr) -> Result<()> {
    runtime()?.block_on(kubeplumb_node::etcd::remove_member(name, address))
}

pub fn rehearse_upgrade(upgrade: &rehearsal::Upgrade) -> Result<()> {
    let _lock = bootstrap::lock()?;
    without_api(state::load(&Tree::node())?, |live| rehearsal::upgrade(upgrade, live))
}

pub fn rehearse_restore(restore: &rehearsal::Restore) -> Result<()> {
    let _lock = bootstrap::lock()?;
    without_api(restore.identity.clone(), |live| rehearsal::restore(restore, live))
}

pub fn install(name: &str, digest: &str) -> Result<()> {
    programs::install(name, &programs::staged_path(digest))
}

/// For an agent that cannot read the cluster's releases, and so takes no turn.
pub fn replace(digest: &str) -> Result<()> {
    let (_lock, disk) = (bootstrap::lock()?, Tree::node());
    if replacement::is_open(&disk) {
        return replacement::resume();
    }
    replacement::begin(&disk, &programs::staged_path(digest), 0, 0)
}

/// Returns what went wrong, if anything.
pub fn trial_check(trial_check: &str) -> Result<Option<String>> {
    const TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";
    fs_err::read(TOKEN).context("it lacks its service account's token")?;
    let outcome = serde_json::from_str::<TrialCheck>(trial_check)?.run(&Resolver::of_this_pod()?);
    Ok(outcome.err().map(|error| format!("{error:#}")))
}

pub fn supervise() -> Result<()> {
    replacement::supervise(&Tree::node())
}

fn log_once(last: &mut String, error: &anyhow::Error) {
    // kube's errors repeat their causes.
    let message = if error.is::<kube::Error>() || error.is::<watcher::Error>() {
        error.to_string()
    } else {
        format!("{error:#}")
    };
    if message != *last {
        tracing::warn!("{message}");
        *last = message;
    }
}

fn this_node() -> Result<Tree> {
    ensure!(nix::unistd::geteuid().is_root(), "this needs root");
    let disk = Tree::node();
    let is_a_node = disk.exists(&state::path_of::<Identity>());
    ensure!(is_a_node, "this machine is no kubeplumb node; run it on one, for example through `kubeplumb exec`");
    Ok(disk)
}

pub fn set_held(held: bool) -> Result<()> {
    state::set_held(&this_node()?, held)
}

/// Returns the signers that the node now has.
pub fn trust(replacement: Option<BTreeSet<Signer>>) -> Result<BTreeSet<Signer>> {
    let disk = this_node()?;
    let _lock = bootstrap::lock()?;
    let mut trust: Trust = state::load(&disk)?;
    if let Some(signers) = replacement {
        trust.signers = signers;
        state::save(&disk, &trust)?;
    }
    Ok(trust.signers)
}
