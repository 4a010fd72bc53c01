//! Tries all that an upgrade or a restore could fail on, while the node still runs as it did.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use kubeplumb_protocol::request::{RehearseRestore, RehearseUpgrade};
use kubeplumb_protocol::{Bundle, Component, Repair};

use crate::change::{Intent, Plan, Target};
use crate::disk::{Disk, Tree};
use crate::kubeadm::{self, Kubeadm};
use crate::live::Live;
use crate::state::{self, Applied};
use crate::{etcd, images, programs};

pub fn upgrade(
    RehearseUpgrade { bundle, secrets, control_plane, programs }: &RehearseUpgrade,
    live: &Live,
) -> Result<()> {
    let (disk, programs) = (Tree::node(), staged(programs));
    let applied: Applied = state::load(&disk)?;
    // The rollout of an earlier run may have come here since they were staged.
    if applied.bundle == *bundle && !applied.owes_etcd {
        return Ok(());
    }
    let intent = Intent::between(&applied, bundle, &Repair::default()).with_unwritten(&applied);
    let kubeadm = Kubeadm::new(&live.identity).at(programs.get("kubeadm").filter(|_| intent.upgrades));
    let is_needed = |image: &String| match image.contains("/etcd:") {
        true => bundle.is_control_plane(),
        false => intent.upgrades && (bundle.is_control_plane() || image.contains("/kube-proxy:")),
    };
    images::fetch(kubeadm.images(control_plane)?.into_iter().filter(is_needed), live)?;
    images::fetch(bundle.sandbox_image().filter(|&new| applied.bundle.sandbox_image() != Some(new)), live)?;
    if bundle.is_control_plane() && etcd::raises_minor(&disk, &kubeadm.manifest(Component::Etcd, bundle)?)? {
        live.block_on(etcd::advance_to_snapshot())?;
    }
    if intent.upgrades {
        let repair = &Repair::default();
        let target = Target { release: 0, bundle, secrets, repair, programs: &programs, timeout_seconds: 0 };
        Plan::new(&applied, &target, &intent, &disk, &live.identity)?;
    }
    Ok(())
}

/// Leaves the restored data beside etcd's own, for the bootstrap that follows.
pub fn restore(
    RehearseRestore { bundle, secrets, files, programs, snapshot, .. }: &RehearseRestore,
    live: &Live,
) -> Result<()> {
    let (disk, programs) = (Tree::node(), staged(programs));
    let kubeadm = Kubeadm::new(&live.identity).at(programs.get("kubeadm"));
    let snapshot =
        snapshot.as_ref().map(|digest| tempfile::TempPath::try_from_path(programs::staged_path(digest))).transpose()?;
    ensure!(live.cri.status()?.runtime_ready, "containerd is not ready");
    // All is checked anew, but for a virtual address that the host may be holding.
    let mut settled = state::load::<Applied>(&disk).unwrap_or_default().bundle;
    settled.settings.retain(|name, _| name == Bundle::VIRTUAL_IP);
    crate::prerequisites::meet(&Bundle { settings: settled.settings, ..Bundle::default() }, bundle, secrets, &disk)?;
    images::fetch(kubeadm.images(bundle)?, live)?;
    images::fetch(bundle.sandbox_image(), live)?;
    for &component in bundle.static_pods.keys() {
        kubeadm::check_mounted_files(&kubeadm.manifest(component, bundle)?, |path| {
            bundle.files.contains_key(path) || files.iter().any(|it| it == path) || disk.locate(path).is_file()
        })?;
    }
    etcd::check_room_to_set_aside()?;
    let image = kubeadm::image_in(&kubeadm.manifest(Component::Etcd, bundle)?)?;
    snapshot.map_or(Ok(()), |snapshot| etcd::restore_beside(&snapshot, &image, live))
}

fn staged(digests: &BTreeMap<String, String>) -> BTreeMap<String, PathBuf> {
    digests.iter().map(|(name, digest)| (name.clone(), programs::staged_path(digest))).collect()
}
