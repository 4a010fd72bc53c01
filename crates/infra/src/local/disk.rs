//! Each machine keeps its files in a sparse ext4 image.
//!
//! The kubelet then judges the node's own use of space, so its default eviction thresholds work
//! however small a share of the host's disk is free.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use nix::sys::statvfs::statvfs;

use crate::run::{self, if_found};

pub const IMAGE: &str = "disk.img";
pub const GIB: u64 = 1 << 30;
pub const SMALLEST: u64 = 2 * GIB;
const LARGEST: u64 = 64 * GIB;

/// `path` need not exist yet.
pub fn free_bytes(path: &Path) -> Result<u64> {
    let existing = path.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
    let space = statvfs(existing).with_context(|| format!("cannot measure the disk of {}", existing.display()))?;
    Ok(space.blocks_available() * space.fragment_size())
}

pub fn create(machine_folder: &Path) -> Result<()> {
    let image = machine_folder.join(IMAGE);
    if image.exists() {
        return Ok(());
    }
    let partial = image.with_extension("partial");
    if_found(fs_err::remove_file(&partial))?;
    fs_err::File::create(&partial)?.set_len(free_bytes(machine_folder)?.clamp(SMALLEST, LARGEST))?;
    run::output(
        Command::new("mkfs.ext4")
            .args(["-q", "-F", "-b", "4096", "-m", "0", "-J", "size=32"])
            // A new sparse file is zeros already.
            .args(["-E", "lazy_itable_init=1,lazy_journal_init=1"])
            .arg(&partial),
    )?;
    Ok(fs_err::rename(partial, image)?)
}

/// The loop device lets go of the image by itself, when the last mount of it is gone.
pub fn mount(machine_folder: &Path, target: &Path) -> Result<()> {
    let options = ["--no-mtab", "-t", "ext4", "-o", "loop,discard,noatime,noinit_itable"];
    run::output(Command::new("mount").args(options).arg(machine_folder.join(IMAGE)).arg(target)).map(drop)
}

pub fn wait_until_released(machine_folder: &Path) -> Result<()> {
    let Some(image) = if_found(fs_err::canonicalize(machine_folder.join(IMAGE)))? else { return Ok(()) };
    run::wait_for(&format!("other programs to stop using {}", image.display()), 120, || {
        let mut backing_files = fs_err::read_dir("/sys/block")?
            .filter_map(|device| fs_err::read_to_string(device.ok()?.path().join("loop/backing_file")).ok());
        Ok(backing_files.all(|file| Path::new(file.trim_end_matches('\n')) != image).then_some(()))
    })
}
