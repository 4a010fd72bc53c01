//! The system calls behind project quotas.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use kubeplumb_protocol::paths::KUBELET_ROOT;
use nix::errno::Errno;
use nix::libc::{self, c_int};
use nix::sys::stat::{major, minor};

const PRJQUOTA: c_int = 2;
const Q_GETNEXTQUOTA: c_int = 0x80_0009;
const FS_XFLAG_PROJINHERIT: u32 = 0x200;
const LIMIT_UNIT: u64 = 1024;

/// `if_nextdqblk`, which starts as `if_dqblk` does.
#[repr(C)]
#[derive(Default)]
struct Record {
    hard_limit: u64,
    others: [u64; 7],
    valid: u32,
    id: u32,
}

/// `fsxattr`.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    flags: u32,
    extents: [u32; 2],
    project: u32,
    others: [u32; 3],
}

mod ioctl {
    nix::ioctl_read!(get_attributes, b'X', 31, super::Attributes);
    nix::ioctl_write_ptr!(set_attributes, b'X', 32, super::Attributes);
}

/// The project quotas of the filesystem that holds pods' volumes.
pub struct Quotas {
    device: CString,
}

impl Quotas {
    /// Fails, saying why, unless the kernel enforces them.
    pub fn open() -> Result<Self> {
        let pods = Path::new(KUBELET_ROOT).join("pods");
        let pods = pods.ancestors().find_map(|path| path.canonicalize().ok()).context("there is no root folder")?;
        let mounts = procfs::process::Process::myself()?.mountinfo()?;
        let holders = mounts.into_iter().filter(|mount| pods.starts_with(&mount.mount_point));
        let mount = holders.max_by_key(|mount| mount.mount_point.as_os_str().len()).context("nothing is mounted")?;
        ensure!(
            mount.fs_type == "xfs" && mount.super_options.contains_key("prjquota"),
            "{KUBELET_ROOT} is on {}{}",
            mount.fs_type,
            if mount.fs_type == "xfs" { " without `prjquota`" } else { ", not XFS with `prjquota`" }
        );
        Self::of(&pods)
    }

    /// Cheap enough for each round of an agent that has no quota.
    pub fn has_limit(project: u32) -> bool {
        Self::of(&Path::new(KUBELET_ROOT).join("pods")).and_then(|it| it.limit(project)).is_ok_and(|limit| limit > 0)
    }

    fn of(folder: &Path) -> Result<Self> {
        let device = fs_err::metadata(folder).or_else(|_| fs_err::metadata(KUBELET_ROOT))?.dev();
        Ok(Self { device: CString::new(format!("/dev/block/{}:{}", major(device), minor(device)))? })
    }

    /// In bytes; 0 for none.
    pub fn limit(&self, project: u32) -> Result<u64> {
        Ok(self.ask(libc::Q_GETQUOTA, project, Record::default())?.map_or(0, |record| record.hard_limit * LIMIT_UNIT))
    }

    pub fn set_limit(&self, project: u32, bytes: u64) -> Result<()> {
        let record = Record { hard_limit: bytes / LIMIT_UNIT, valid: libc::QIF_BLIMITS, ..Record::default() };
        self.ask(libc::Q_SETQUOTA, project, record)?.map(drop).context("the kernel finds no such quota")
    }

    /// Those that have a limit or files.
    pub fn projects_from(&self, mut first: u32) -> Result<Vec<u32>> {
        let mut found = Vec::new();
        while first < u32::MAX
            && let Some(record) = self.ask(Q_GETNEXTQUOTA, first, Record::default())?
        {
            found.push(record.id);
            first = record.id.saturating_add(1);
        }
        Ok(found)
    }

    fn ask(&self, command: c_int, project: u32, mut record: Record) -> Result<Option<Record>> {
        let command = libc::QCMD(command, PRJQUOTA);
        // SAFETY: the name ends in NUL, and the record is as large as any that these commands read or fill.
        let status =
            unsafe { libc::quotactl(command, self.device.as_ptr(), project.cast_signed(), (&raw mut record).cast()) };
        match Errno::result(status) {
            Ok(_) => Ok(Some(record)),
            Err(Errno::ENOENT) => Ok(None),
            Err(errno) => Err(errno).with_context(|| format!("cannot use the quotas of {KUBELET_ROOT}")),
        }
    }
}

pub fn project_of(file: impl AsFd) -> io::Result<u32> {
    Ok(attributes(file)?.project)
}

/// What is made in a folder from then on is in its project too.
pub fn set_project(file: impl AsFd, project: u32, is_folder: bool) -> io::Result<()> {
    let old = attributes(&file)?;
    let new = Attributes { project, flags: old.flags | if is_folder { FS_XFLAG_PROJINHERIT } else { 0 }, ..old };
    // SAFETY: the descriptor is open, and the structure is the one that this request reads.
    unsafe { ioctl::set_attributes(file.as_fd().as_raw_fd(), &new) }?;
    Ok(())
}

fn attributes(file: impl AsFd) -> io::Result<Attributes> {
    let mut attributes = Attributes::default();
    // SAFETY: the descriptor is open, and the structure is the one that this request fills.
    unsafe { ioctl::get_attributes(file.as_fd().as_raw_fd(), &mut attributes) }?;
    Ok(attributes)
}
