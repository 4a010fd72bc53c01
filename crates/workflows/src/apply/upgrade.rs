//! All that comes before an upgrade's release: programs, images, a rehearsal on each node, and a backup.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::Result;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{NodeInfo, store};
use kubeplumb_infra::{Layout, Streams};
use kubeplumb_protocol::Program;
use kubeplumb_protocol::request::{KeepBackup, RehearseUpgrade, Staged};
use kubeplumb_render::Rendered;
use kubeplumb_spec::Spec;

use crate::apply::context::Running;
use crate::progress::on_reachable;
use crate::{Event, backup, bootstrap};

impl Running<'_> {
    /// Returns the programs for the release to name.
    pub fn rehearse_upgrade(&self, names: &[String], spec: &Spec) -> Result<BTreeMap<String, Program>> {
        let &Self { plan, cluster, api, progress } = self;
        let (version, control_plane) = (plan.desired.version(), &plan.desired.groups[CONTROL_PLANE].bundle);
        api.retry(async |client| store::amend_kubelet_configuration(client, &Layout::kubelet_fields(spec)).await)?;
        let offered = Mutex::new(Vec::new());
        let nodes = plan.observed.snapshot.nodes.iter().filter(|node| names.contains(&node.name));
        on_reachable(nodes, progress, |NodeInfo { name, group, .. }| {
            let (host, mut programs) = (cluster.infra.connect(name)?, Staged::new());
            if plan.upgrades.kubernetes.contains(name) {
                programs =
                    bootstrap::stage_programs(&cluster.cache, &host, (spec, version), &Program::KUBERNETES, progress)?;
                offered.lock().expect("noting a digest cannot panic").extend(programs.clone());
            }
            progress(Event::Node { name, doing: "pulling images and rehearsing the upgrade" });
            let Some(Rendered { bundle, secrets }) = plan.desired.groups.get(group).cloned() else { return Ok(()) };
            host.call(&RehearseUpgrade { bundle, secrets, control_plane: control_plane.clone(), programs })
        })?;
        let mut programs = BTreeMap::new();
        for (name, digest) in offered.into_inner()? {
            let unoffered = Program { version: version.into(), digests: BTreeSet::new() };
            programs.entry(name).or_insert(unoffered).digests.insert(digest);
        }
        Ok(programs)
    }

    pub fn back_up(&self) -> Result<()> {
        let path = self.backup_path(self.plan.last_release());
        (self.progress)(Event::Step(&format!("backing up to {}", path.display())));
        if path.exists() {
            fs_err::remove_file(&path)?;
        }
        backup::take(self.cluster, &path, &[])?;
        // A pipeline's home goes with its job.
        let host = self.cluster.healthy_control_plane(self.plan.observed.snapshot.nodes.iter())?;
        if let Err(error) = host.call_with(&KeepBackup, Streams { upload: Some(&path), ..Streams::default() }) {
            (self.progress)(Event::Step(&format!("warning: no copy of the backup is on a node: {error:#}")));
        }
        Ok(())
    }

    fn backup_path(&self, release: u64) -> PathBuf {
        self.cluster.home.path(&format!("before-{}-release-{release}.age", self.plan.desired.version()))
    }

    /// Names the backup of an upgrade that has not ended well since it was taken.
    pub fn way_back(&self) -> Option<String> {
        let since_last_good = self.plan.observed.snapshot.history.rollout.last_good + 1..=self.plan.last_release();
        let path = since_last_good.rev().map(|release| self.backup_path(release)).find(|path| path.exists())?;
        Some(format!("the backup from before the upgrade is {}", path.display()))
    }
}
