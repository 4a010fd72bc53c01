//! etcd's minor version moves one step at a time, and never back.

use anyhow::{Result, ensure};
use kubeplumb_protocol::{Component, etcd_version, paths};

use super::MEMBER;
use crate::disk::Disk;
use crate::kubeadm::image_in;

/// Whether that manifest has the minor version after the present one's. Any other step is refused.
pub fn raises_minor(disk: &dyn Disk, manifest: &str) -> Result<bool> {
    let minor = |manifest: &str| Some(etcd_version(&image_in(manifest).ok()?)?.0);
    let present = fs_err::read_to_string(disk.locate(&paths::manifest(Component::Etcd))).unwrap_or_default();
    let Some((from, to)) = minor(&present).zip(minor(manifest)) else { return Ok(false) };
    ensure!(
        (from..=from + 1).contains(&to),
        "etcd cannot go from 3.{from} to 3.{to}: set `images.etcdTag` to a tag of 3.{from} or 3.{}",
        from + 1
    );
    Ok(to > from)
}

/// Changes whenever an etcd opens its data.
pub fn log_stamp(disk: &dyn Disk) -> String {
    let files = fs_err::read_dir(disk.locate(&format!("{MEMBER}/wal"))).into_iter().flatten().flatten();
    let written = files.filter_map(|file| file.metadata().ok()).map(|file| (file.modified().ok(), file.len()));
    format!("{:?}", written.max())
}
