//! Takes the node off a host. Packages, images and whatever kubeplumb did not make stay.

use anyhow::Result;
use kubeplumb_protocol::paths::{self, JOINED, PROGRAM};
use kubeplumb_protocol::{encryption, upkeep};

use super::{FLANNEL_FILES, UNITS, data_folders, installed, run};
use crate::bootstrap::{self, BEGUN, KUBEADM_LOG};
use crate::disk::{Disk, Tree, remove_tree};
use crate::live::sysctl;
use crate::live::systemd::{remove_unit, systemctl};
use crate::state::{self, Applied};
use crate::{change, etcd, kubeadm, quota};

/// Each step can be done again.
pub fn reset() -> Result<()> {
    let _lock = bootstrap::lock()?;
    let disk = Tree::node();
    for unit in crate::replacement::UNITS {
        remove_unit(unit)?;
    }
    if let Some(transaction) = change::interrupted(&disk)? {
        transaction.settle_files()?;
    }
    let has_bundle = disk.exists(&state::path_of::<Applied>());
    let applied: Applied = if has_bundle { state::load(&disk)? } else { Applied::default() };
    if disk.exists(BEGUN) || disk.exists(JOINED) {
        undo_kubeadm(applied.bundle.is_control_plane(), &disk)?;
    }
    etcd::discard_restored()?;
    [encryption::READING, encryption::WRITING].into_iter().try_for_each(|path| disk.remove(path))?;
    remove_unit(crate::balancer::UNIT)?;
    remove_unit(kubeplumb_protocol::virtual_ip::UNIT)?;
    quota::maintain(None)?;
    crate::network_policy::remove_rules()?;
    crate::metadata_block::maintain(&Default::default())?;
    restore(&applied, &disk)?;

    let installed = installed()?;
    // The data volume's unit has the name of the kubelet's.
    data_folders::remove(&installed)?;
    if installed.contains(&format!("{UNITS}/kubelet.service")) {
        remove_unit("kubelet.service")?;
    }
    if installed.iter().any(|path| path == FLANNEL_FILES[0]) {
        // They would keep the old pod range.
        for link in ["cni0", "flannel.1"].into_iter().filter(|link| disk.exists(&format!("/sys/class/net/{link}"))) {
            run(&["ip", "link", "delete", link])?;
        }
        ["/run/flannel", "/var/lib/cni/networks/cbr0"].into_iter().try_for_each(remove_tree)?;
    }
    installed.iter().try_for_each(|path| disk.remove(path))?;
    systemctl(&["daemon-reload"])?;
    if has_bundle {
        systemctl(&["try-restart", "containerd.service"])?;
    }
    ["/etc/kubernetes/kubeplumb", "/run/kubeplumb"].into_iter().try_for_each(remove_tree)?;
    // A disk of their own is the operator's, and other hosts may share it.
    state::remove_all(run(&["mountpoint", "--quiet", upkeep::FOLDER]).is_ok())?;
    Ok(disk.remove(PROGRAM)?)
}

fn undo_kubeadm(is_control_plane: bool, disk: &Tree) -> Result<()> {
    kubeadm::clean_up_node(kubeplumb_protocol::paths::PKI.as_ref())?;
    if is_control_plane {
        remove_tree(etcd::MEMBER)?;
    }
    ["/var/log/pods", "/var/log/containers"].into_iter().try_for_each(remove_tree)?;
    [KUBEADM_LOG, BEGUN, JOINED].into_iter().try_for_each(|path| Ok(disk.remove(path)?))
}

fn restore(applied: &Applied, disk: &Tree) -> Result<()> {
    for path in applied.managed.keys() {
        match applied.original_files.get(path) {
            Some(original) => disk.replace(path, original)?,
            None => disk.remove(path)?,
        }
    }
    for (name, value) in &applied.original_sysctls {
        // It may have gone with its interface.
        let _ = sysctl::write(name, value);
    }
    for folder in [paths::KUBELET_DROP_INS, paths::QUOTA_HOOKS] {
        // Only if nothing else is in it.
        let _ = fs_err::remove_dir(folder);
    }
    Ok(())
}
