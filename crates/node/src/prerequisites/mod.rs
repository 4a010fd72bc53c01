//! What a bundle needs before its files move, and no rollback takes away.

pub mod encryption_key;
pub mod kernel_modules;
mod registries;
mod virtual_ip;

use anyhow::Result;
use kubeplumb_protocol::runtime::Runtime;
use kubeplumb_protocol::{Bundle, Secrets};

use crate::disk::Disk;

pub fn meet(old: &Bundle, new: &Bundle, secrets: &Secrets, disk: &dyn Disk) -> Result<()> {
    registries::check(old, new, secrets)?;
    kernel_modules::load(new)?;
    if let Some(runtime) = Runtime::of(new) {
        let is_there = disk.exists(&format!("{}/containerd", runtime.folder()));
        anyhow::ensure!(is_there, "containerd {} has not reached it; `kubeplumb apply` brings it", runtime.containerd);
    }
    crate::network_policy::check_kernel(old, new)?;
    virtual_ip::prepare(old, new)?;
    // A machine that is joining gets its key with the other ones.
    if old.is_control_plane() { encryption_key::provide(old, new, disk) } else { Ok(()) }
}
