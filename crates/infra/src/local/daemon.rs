//! Processes that outlive the command that started them.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, setsid};
use procfs::ProcError;
use procfs::process::Process;
use serde::{Deserialize, Serialize};

use super::state::State;
use crate::run::{self, if_found};

/// Process IDs are used again, so one alone names no process.
#[derive(PartialEq, Serialize, Deserialize)]
struct Identity {
    pid: i32,
    started: u64,
    boot: String,
}

impl Identity {
    fn of(pid: i32) -> Result<Option<Self>> {
        let stat = match Process::new(pid).and_then(|process| process.stat()) {
            Err(ProcError::NotFound(_) | ProcError::Incomplete(_)) => return Ok(None),
            other => other?,
        };
        let ended = matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1;
        let boot = fs_err::read_to_string("/proc/sys/kernel/random/boot_id")?;
        Ok((!ended).then_some(Self { pid, started: stat.starttime, boot }))
    }
}

pub struct Daemon {
    record: PathBuf,
    log: PathBuf,
}

impl Daemon {
    pub fn at(stem: PathBuf) -> Self {
        Self { record: stem.with_extension("process"), log: stem.with_extension("log") }
    }

    /// `None` unless it is running.
    pub fn pid(&self) -> Result<Option<i32>> {
        let Some(bytes) = if_found(fs_err::read(&self.record))? else { return Ok(None) };
        let recorded: Identity =
            serde_json::from_slice(&bytes).with_context(|| format!("{} is damaged", self.record.display()))?;
        Ok(Identity::of(recorded.pid)?.filter(|found| *found == recorded).map(|found| found.pid))
    }

    /// Starts a helper in the calling thread's network namespace. `gift` becomes its standard output.
    pub fn spawn(&self, state: &State, arguments: &[&str], gift: Stdio) -> Result<()> {
        let mut command = if host_runs_systemd() {
            // A scope of its own outlives the login session, and may have cgroups below it.
            let mut command = Command::new("systemd-run");
            command.args(["--scope", "--quiet", "--collect", "--slice=machine.slice"]);
            command.args(["--property=Delegate=yes", "--property=TasksMax=infinity"]);
            command.arg(format!("--description=kubeplumb {}", arguments.join(" "))).arg("bin/kubeplumb");
            command
        } else {
            Command::new(state.program())
        };
        command.arg("local-helper").args(arguments).current_dir(state.root());
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.stdin(Stdio::piped()).stdout(gift).stderr(File::create(&self.log)?);
        // SAFETY: one system call, which is safe between fork and exec.
        unsafe { run::with_usual_umask(&mut command).pre_exec(|| Ok(setsid().map(drop)?)) };

        let mut child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let identity = Identity::of(child.id().try_into()?)?.with_context(|| self.last_words())?;
        run::replace(&self.record, &serde_json::to_vec(&identity)?)?;
        child.stdin.take().expect("it was piped").write_all(b"\n").with_context(|| self.last_words())?;
        std::thread::spawn(move || child.wait());
        Ok(())
    }

    pub fn kill(&self) -> Result<()> {
        run::wait_for("a process to end", 60, || match self.pid()? {
            Some(pid) => kill_process(pid).map(|()| None),
            None => Ok(Some(())),
        })
    }

    pub fn last_words(&self) -> String {
        let log = fs_err::read(&self.log).unwrap_or_default();
        format!("it exited (see {}): {}", self.log.display(), run::last_lines(&log))
    }
}

/// A daemon's first step. It goes no further unless it was recorded, so none can be lost.
pub fn detach() -> Result<()> {
    let inherited = fs_err::read_dir("/proc/self/fd")?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().parse()?))
        .collect::<Result<Vec<i32>>>()?;
    for descriptor in inherited.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: nothing in this process owns a descriptor yet. These are its caller's pipes and locks.
        unsafe { nix::libc::close(descriptor) };
    }
    std::io::stdin().read_exact(&mut [0]).context("the command that started this process is gone")
}

/// Runs `child` to its end. If the cluster's folder is removed or moved first, nothing could find
/// the child again, so it is ended.
pub fn attend(state: &State, child: &mut Command) -> Result<ExitStatus> {
    let mut child = run::dependent(child).spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        if state.record().try_exists().is_ok_and(|exists| !exists) {
            child.kill()?;
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}

pub fn kill_process(pid: i32) -> Result<()> {
    // To kill(2), smaller numbers mean the host's init or whole groups of processes.
    anyhow::ensure!(pid > 1, "will not end process {pid}");
    match kill(Pid::from_raw(pid), Signal::SIGKILL) {
        Ok(()) | Err(Errno::ESRCH) => Ok(()),
        Err(error) => Err(error).with_context(|| format!("cannot end process {pid}")),
    }
}

pub fn host_runs_systemd() -> bool {
    Path::new("/run/systemd/system").is_dir()
}
