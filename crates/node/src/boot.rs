//! What must be right before containerd and the kubelet start.

use anyhow::Result;

use crate::change::Transaction;
use crate::disk::{Disk, DiskFile};
use crate::live::{sysctl, systemd};
use crate::programs;
use crate::state::{self, Applied};

/// /run is empty after a boot.
const PREPARED: &str = "/run/kubeplumb/prepared";

/// Does nothing when only the agent has restarted: a changed sysctl is then a hand edit.
/// Returns whether the machine has booted.
pub fn prepare(disk: &dyn Disk, interrupted: Option<&Transaction>) -> Result<bool> {
    if disk.exists(PREPARED) {
        return Ok(false);
    }
    if let Some(transaction) = interrupted {
        transaction.settle_files()?;
        programs::relabel()?;
        systemd::systemctl(&["daemon-reload"])?;
    }
    let bundle = state::load::<Applied>(disk)?.bundle;
    if let Err(error) = crate::metadata_block::impose(&bundle) {
        tracing::warn!("{error:#}");
    }
    // systemd-sysctl does not run in a container, and may have read the other side's file.
    for (name, value) in &bundle.sysctls {
        if let Err(error) = sysctl::write(name, value) {
            tracing::warn!("{error:#}");
        }
    }
    Ok(disk.write(PREPARED, &DiskFile::private([])).map(|()| true)?)
}
