//! A control-plane node's part in mending a cluster whose API is down. It runs over the provider's own channel.

use std::collections::BTreeMap;

use anyhow::Result;
use kubeplumb_cluster::Trust;
use kubeplumb_node::change::{self, Intent, Plan, Target};
use kubeplumb_node::disk::Tree;
use kubeplumb_node::live::{Live, systemd, trouble_with};
use kubeplumb_node::state::{self, Applied, Identity};
use kubeplumb_node::{bootstrap, proof};
use kubeplumb_protocol::paths::KUBELET_KUBECONFIG;
use kubeplumb_protocol::{Bundle, Component, Drift, Reader, Repair, Secrets};
use serde::{Deserialize, Serialize};

use super::feed;
use crate::version;

/// What the agent would report if it could.
#[derive(Serialize, Deserialize)]
pub struct Account {
    pub trust: Trust,
    pub bundle: Bundle,
    /// The agent is in the middle of a change, or of undoing one.
    pub is_changing: bool,
    /// The last release that failed, and why.
    pub failure: Option<(u64, String)>,
    /// Why etcd or the API server does not serve.
    pub outage: Option<String>,
    pub is_held: bool,
    pub edits: Vec<Drift>,
}

/// It holds secrets, so it travels only on standard input.
#[derive(Serialize, Deserialize)]
pub struct Delivery {
    pub release: u64,
    pub bundle: Bundle,
    pub secrets: Secrets,
    pub repair: Repair,
    pub timeout_seconds: u64,
}

pub fn account() -> Result<Account> {
    let disk = Tree::node();
    let applied: Applied = state::load(&disk)?;
    let outage = super::without_api(state::load(&disk)?, |live| {
        Ok([Component::Etcd, Component::ApiServer].into_iter().find_map(|component| trouble_with(live, component)))
    })?;
    Ok(Account {
        trust: state::load(&disk)?,
        is_changing: change::is_open(&disk),
        failure: change::last_failure(&disk)?.map(|failure| (failure.release, failure.reason)),
        outage,
        is_held: state::is_held(&disk),
        edits: proof::edited_files(&applied, &disk),
        bundle: applied.bundle,
    })
}

/// Applies a bundle in a transaction of its own. The agent then passes over the release that it had read.
pub fn deliver(Delivery { release, bundle, secrets, mut repair, timeout_seconds }: Delivery) -> Result<()> {
    let (_lock, disk, runtime) = (bootstrap::lock()?, Tree::node(), super::runtime()?);
    let identity: Identity = state::load(&disk)?;
    let feed = feed::start(runtime.handle(), &identity, KUBELET_KUBECONFIG);
    let live = &mut Live::new(identity, runtime.handle().clone(), feed.subscribe());
    live.finish_interrupted_change()?;
    let applied: Applied = state::load(&disk)?;
    // The kubelet may be backing off from it, and the transaction must see it serve.
    repair.restart.insert(Reader::StaticPod(Component::ApiServer));
    let intent = Intent::between(&applied, &bundle, &repair);
    let programs = &BTreeMap::new();
    let target = Target { release, bundle: &bundle, secrets: &secrets, repair: &repair, programs, timeout_seconds };
    let plan = Plan::new(&applied, &target, &intent, &disk, &live.identity)?;
    plan.diagnose(&disk, version::minor(bundle.version().unwrap_or_default()).try_into()?)?;
    let outcome = live.carry_out(plan);
    // The agent remembers the bundle that it last applied itself.
    systemd::systemctl(&["restart", "--no-block", "kubeplumb-agent.service"])?;
    outcome
}
