//! Which device holds /var/lib/kubelet.

use std::os::unix::fs::MetadataExt;

use kubeplumb_protocol::paths::KUBELET_ROOT;

/// The filesystem's UUID, then the device as the spec named it. That name may be another disk's after a boot.
pub(crate) const RECORD: &str = "/var/lib/kubeplumb/data-volume";

/// The device as the spec named it, while its filesystem is mounted.
pub fn mounted() -> Option<String> {
    let record = fs_err::read_to_string(RECORD).ok()?;
    let (uuid, device) = record.split_once(' ')?;
    holds_kubelet_root(&format!("/dev/disk/by-uuid/{uuid}")).then(|| device.into())
}

pub(crate) fn holds_kubelet_root(device: &str) -> bool {
    let (device, folder) = (fs_err::metadata(device), fs_err::metadata(KUBELET_ROOT));
    device.is_ok_and(|device| folder.is_ok_and(|folder| folder.dev() == device.rdev()))
}
