//! Removes kubeplumb from a cluster. Every setting stays, and nothing restarts.

use anyhow::{Result, ensure};
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{NodeInfo, access, operators, registration};
use kubeplumb_infra::{NoProgram, each_in_parallel};
use kubeplumb_plan::Snapshot;
use kubeplumb_protocol::request::Detach;
use kubeplumb_spec::{SERVING_CERTIFICATES, Spec};

use crate::{ClusterHandle, Event, Progress};

/// Refuses what would leave a setting or a node behind.
pub fn check(spec: &Spec, cluster: &ClusterHandle) -> Result<()> {
    cluster.must_be_here()?;
    if cluster.home.record()?.is_some_and(|record| record.initialized && !record.detached) {
        let Snapshot { nodes, history } = cluster.open()?.1;
        ensure!(history.rollout.slots.is_empty(), "a rollout is under way; let it finish");
        let bundles = history.newest().into_iter().flat_map(|it| it.groups.values()).flat_map(|it| history.bundle(it));
        let has_quota = bundles.into_iter().any(|bundle| bundle.empty_dir_quota().is_some());
        ensure!(!has_quota, "only kubeplumb enforces `emptyDirQuota`, so it would not stay: remove it and apply first");
        let is_unasked = |node: &NodeInfo| {
            node.report.as_ref().is_some_and(|report| report.safeguards.contains(SERVING_CERTIFICATES))
                && spec.groups.iter().any(|it| it.name == node.group && !it.kubelet.contains_key("serverTLSBootstrap"))
        };
        ensure!(
            !nodes.iter().any(is_unasked),
            "only kubeplumb approves the kubelets' serving certificates: set `defaults.{SERVING_CERTIFICATES}` to false \
             and apply first, or to true if you will approve them yourself"
        );
    }
    each_in_parallel(cluster.machines()?, |machine| cluster.infra.connect(&machine.name)?.output(&["true"]).map(drop))
}

/// One that was cut short finishes when run again.
pub fn run(cluster: &ClusterHandle, progress: Progress) -> Result<()> {
    let _lock = cluster.home.lock()?;
    cluster.home.update_record(|record| record.detached = true)?;
    let api = cluster.connect()?;
    // The controllers go first, so that no turn is given meanwhile.
    let (control_plane, workers): (Vec<_>, Vec<_>) =
        cluster.machines()?.into_iter().partition(|it| it.group == CONTROL_PLANE);
    for machines in [control_plane, workers] {
        each_in_parallel(machines, |machine| {
            match cluster.infra.connect(&machine.name)?.call(&Detach) {
                Err(error) if error.is::<NoProgram>() => {}
                other => other?,
            }
            progress(Event::NodeDone { name: &machine.name, outcome: "detached" });
            Ok(())
        })?;
    }
    api.retry(registration::release_all)?;
    api.retry(access::uninstall)?;
    api.retry(operators::unbind_all)
}
