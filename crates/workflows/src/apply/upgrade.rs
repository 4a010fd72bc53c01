//! All that comes before an upgrade's release: programs, images, a rehearsal on each node, and a backup.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result};
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{NodeInfo, Program, store};
use kubeplumb_infra::Layout;
use kubeplumb_node::rehearsal::Upgrade;
use kubeplumb_protocol::paths::PROGRAM;
use kubeplumb_render::Rendered;
use kubeplumb_spec::Spec;

use super::{on_reachable, stage};
use crate::plan::{Plan, Running};
use crate::{Event, Progress, Site, backup};

const BACKUP_ON_NODE: &str = "/var/lib/kubeplumb/before-upgrade.age";

/// Returns the programs for the release to name.
pub fn prepare(
    plan: &Plan,
    running: &Running,
    spec: &Spec,
    site: &Site,
    progress: Progress,
) -> Result<BTreeMap<String, Program>> {
    let (version, control_plane) = (plan.desired.version(), &plan.desired.groups[CONTROL_PLANE].bundle);
    running
        .api
        .retry(async |client| store::amend_kubelet_configuration(client, &Layout::kubelet_fields(spec)).await)?;
    let offered = Mutex::new(BTreeMap::<String, Program>::new());
    let is_upgraded = |member: &&NodeInfo| {
        plan.upgrades.kubernetes.contains(&member.name) || plan.upgrades.etcd.contains(&member.name)
    };
    let rehearsed = on_reachable(
        running.snapshot.members.iter().filter(is_upgraded),
        progress,
        |NodeInfo { name, group, .. }| {
            let mut programs = stage::Staged::new();
            if plan.upgrades.kubernetes.contains(name) {
                progress(Event::Node { name, doing: "receiving new programs" });
                programs = stage::kubernetes(site, name, spec, version, progress)?;
            }
            for (name, digest) in programs.clone() {
                let mut offered = offered.lock().expect("noting a digest cannot panic");
                offered
                    .entry(name)
                    .or_insert(Program { version: version.into(), digests: [].into() })
                    .digests
                    .insert(digest);
            }
            progress(Event::Node { name, doing: "pulling images and rehearsing the upgrade" });
            let Some(Rendered { bundle, secrets }) = plan.desired.groups.get(group).cloned() else { return Ok(()) };
            let upgrade =
                serde_json::to_vec(&Upgrade { bundle, secrets, control_plane: control_plane.clone(), programs })?;
            let program =
                stage::kubeplumb_if_older(site, name)?.map_or(PROGRAM.into(), |digest| stage::on_node(&digest));
            site.feed(name, &[&program, "node", "rehearse-upgrade"], &upgrade[..]).map(drop)
        },
    );
    rehearsed.context("the upgrade was not begun")?;
    back_up(plan, running, site, progress)?;
    Ok(offered.into_inner()?)
}

/// An upgrade that is taken up again keeps the backup from before it began.
fn back_up(plan: &Plan, running: &Running, site: &Site, progress: Progress) -> Result<()> {
    let is_behind = |name| plan.upgrades.kubernetes.contains(name) || plan.upgrades.etcd.contains(name);
    let mut control_plane = running.snapshot.members.iter().filter(|it| it.is_control_plane() && it.report.is_some());
    if !control_plane.all(|member| is_behind(&member.name) || !plan.keeps(&member.name)) {
        return Ok(());
    }
    let path = backup_path(plan, site, plan.last_release());
    progress(Event::Step(&format!("backing up to {}", path.display())));
    if path.exists() {
        fs_err::remove_file(&path)?;
    }
    backup::take(site, &path, &[])?;
    // A pipeline's home goes with its job.
    let node = super::healthy_control_plane(site, running.snapshot.members.iter())?;
    let keep = ["sh", "-c", r#"cat >"$0.new" && mv "$0.new" "$0" || { rm -f "$0.new"; exit 1; }"#, BACKUP_ON_NODE];
    if let Err(error) = site.feed(node, &keep, fs_err::File::open(&path)?) {
        progress(Event::Step(&format!("warning: no copy of the backup is on a node: {error:#}")));
    }
    Ok(())
}

fn backup_path(plan: &Plan, site: &Site, release: u64) -> PathBuf {
    site.path(&format!("before-{}-release-{release}.age", plan.desired.version()))
}

/// Names the backup of an upgrade that has not ended well since it was taken.
pub fn way_back(plan: &Plan, running: &Running, site: &Site) -> Option<String> {
    let since_last_good = running.snapshot.history.rollout.last_good + 1..=plan.last_release();
    let path = since_last_good.rev().map(|release| backup_path(plan, site, release)).find(|path| path.exists())?;
    Some(format!("the backup from before the upgrade is {}", path.display()))
}
