//! A control-plane node's part in mending a cluster whose API is down.

use std::collections::BTreeMap;

use anyhow::Result;
use kubeplumb_node::change::{self, Intent, Plan, Target};
use kubeplumb_node::disk::Tree;
use kubeplumb_node::live::{Live, systemd};
use kubeplumb_node::live_host::trouble_with;
use kubeplumb_node::proof;
use kubeplumb_node::state::{self, Applied};
use kubeplumb_protocol::paths::KUBELET_KUBECONFIG;
use kubeplumb_protocol::request::{Deliver, Diagnosis};
use kubeplumb_protocol::{Component, Identity, Reader, version};

use super::feed;
use crate::runtime::{runtime, without_api};

pub fn diagnose() -> Result<Diagnosis> {
    let disk = Tree::node();
    let applied: Applied = state::load(&disk)?;
    let outage = without_api(state::load(&disk)?, |live| {
        Ok([Component::Etcd, Component::ApiServer].into_iter().find_map(|component| trouble_with(live, component)))
    })?;
    Ok(Diagnosis {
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
pub fn deliver(Deliver { release, bundle, secrets, mut repair, timeout_seconds }: Deliver) -> Result<()> {
    let (disk, runtime) = (Tree::node(), runtime()?);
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
