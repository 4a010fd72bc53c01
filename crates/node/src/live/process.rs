//! One run of a program, read from /proc.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use procfs::net::{TcpNetEntry, TcpState};
use procfs::process::{FDTarget, Process};
use procfs::{Current, Uptime};

/// Its device, inode and time of change.
pub type ProgramFile = (u64, u64, i64, i64);

#[derive(Debug, Clone, Copy)]
pub struct Running {
    /// 0 for a unit that has done its work and left no process.
    pub pid: i32,
    /// With the pid, it tells this run from any other.
    start_tick: u64,
    pub started: SystemTime,
}

impl Running {
    pub fn new(pid: i32) -> Result<Self> {
        let start_tick = Process::new(pid)?.stat()?.starttime;
        let since_boot = start_tick as f64 / procfs::ticks_per_second() as f64;
        let age = Duration::from_secs_f64((Uptime::current()?.uptime - since_boot).max(0.0));
        Ok(Self { pid, start_tick, started: SystemTime::now() - age })
    }

    pub fn finished(started: SystemTime) -> Self {
        Self { pid: 0, start_tick: 0, started }
    }

    pub fn is_alive(&self) -> bool {
        let stat = || Process::new(self.pid)?.stat();
        self.pid == 0 || stat().is_ok_and(|stat| stat.starttime == self.start_tick && stat.state != 'Z')
    }

    pub fn started_after_change_to(&self, path: &str) -> Result<bool> {
        // The kernel gives both times in ticks of 10 ms.
        Ok(fs_err::symlink_metadata(path)?.modified()? <= self.started + Duration::from_millis(30))
    }

    /// Tells its program's file from any other, and from itself once changed.
    pub fn program(&self) -> Result<ProgramFile> {
        let file = fs_err::metadata(format!("/proc/{}/exe", self.pid))?;
        Ok((file.dev(), file.ino(), file.ctime(), file.ctime_nsec()))
    }

    pub fn arguments(&self) -> Result<Vec<String>> {
        Ok(Process::new(self.pid)?.cmdline()?)
    }

    pub fn variable(&self, name: &str) -> Result<Option<String>> {
        let environment = Process::new(self.pid)?.environ()?;
        Ok(environment.get(OsStr::new(name)).map(|value| value.to_string_lossy().into_owned()))
    }

    /// Whether the mount is read-only, if the process has this very file or folder mounted there.
    pub fn mounts(&self, host_path: &str, mount_path: &str) -> Result<Option<bool>> {
        let mounts = Process::new(self.pid)?.mountinfo()?;
        let Some(mount) = mounts.iter().rfind(|mount| mount.mount_point == Path::new(mount_path)) else {
            return Ok(None);
        };
        let identity = |path: &str| fs_err::metadata(path).map(|found| (found.dev(), found.ino()));
        let same = identity(host_path)? == identity(&format!("/proc/{}/root{mount_path}", self.pid))?;
        Ok(same.then(|| mount.mount_options.contains_key("ro")))
    }

    pub fn listens_on_port(&self, port: u16) -> Result<bool> {
        let process = Process::new(self.pid)?;
        let sockets = self.sockets()?;
        let is_its = |entry: &TcpNetEntry| {
            entry.state == TcpState::Listen && entry.local_address.port() == port && sockets.contains(&entry.inode)
        };
        // Each table is slow to read, and a kernel without IPv6 lacks the first.
        Ok(process.tcp6().unwrap_or_default().iter().any(is_its) || process.tcp()?.iter().any(is_its))
    }

    pub fn listens_at(&self, path: &str) -> Result<bool> {
        let sockets = self.sockets()?;
        let entries = Process::new(self.pid)?.unix()?;
        Ok(entries.iter().any(|entry| entry.path.as_deref() == Some(Path::new(path)) && sockets.contains(&entry.inode)))
    }

    fn sockets(&self) -> Result<HashSet<u64>> {
        let descriptors = Process::new(self.pid)?.fd().context("cannot list the process's files")?;
        let inode = |target| if let FDTarget::Socket(inode) = target { Some(inode) } else { None };
        Ok(descriptors.flatten().filter_map(|descriptor| inode(descriptor.target)).collect())
    }
}
