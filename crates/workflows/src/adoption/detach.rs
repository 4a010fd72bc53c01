//! Removes kubeplumb from a cluster. Every setting stays, and nothing restarts.

use anyhow::{Context, Result, ensure};
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{access, operators, registration};
use kubeplumb_protocol::paths::PROGRAM;

use crate::apply::in_parallel;
use crate::site::Record;
use crate::{Event, Progress, Site};

/// Refuses what would leave a setting or a node behind.
pub fn check(site: &Site) -> Result<()> {
    site.must_be_here()?;
    if site.record()?.is_some_and(|record| record.initialized && !record.detached) {
        let history = site.open()?.1.history;
        ensure!(history.rollout.slots.is_empty(), "a rollout is under way; let it finish");
        let bundles = history.newest().into_iter().flat_map(|it| it.groups.values()).flat_map(|it| history.bundle(it));
        let has_quota = bundles.into_iter().any(|bundle| bundle.empty_dir_quota().is_some());
        ensure!(!has_quota, "only kubeplumb enforces `emptyDirQuota`, so it would not stay: remove it and apply first");
    }
    in_parallel(site.machines()?, |machine| site.output(&machine.name, &["true"]).map(drop))
}

/// One that was cut short finishes when run again.
pub fn run(site: &Site, progress: Progress) -> Result<()> {
    let _lock = site.lock()?;
    let record = site.record()?.context("the cluster's record is gone")?;
    site.save_record(&Record { detached: true, ..record })?;
    let api = site.connect()?;
    // The controllers go first, so that no turn is given meanwhile.
    let (control_plane, workers): (Vec<_>, Vec<_>) =
        site.machines()?.into_iter().partition(|it| it.group == CONTROL_PLANE);
    for machines in [control_plane, workers] {
        in_parallel(machines, |machine| {
            site.output(&machine.name, &["sh", "-c", r#"[ ! -e "$0" ] || exec "$0" node detach"#, PROGRAM])?;
            progress(Event::NodeDone { name: &machine.name, outcome: "detached" });
            Ok(())
        })?;
    }
    api.retry(registration::release_all)?;
    api.retry(access::uninstall)?;
    api.retry(operators::unbind_all)
}
