//! Small steps that the providers take in many places.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
pub use kubeplumb_protocol::file_digest;
use kubeplumb_protocol::sha256;
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use nix::sys::stat::{Mode, umask};

/// Runs a program to its end, and returns what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = dependent(command).output().with_context(|| format!("cannot run {program}"))?;
    let complaint = if output.stderr.is_empty() { &output.stdout } else { &output.stderr };
    ensure!(output.status.success(), "{program} failed ({}): {}", output.status, last_lines(complaint));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The program ends with its parent, so that it cannot race a second attempt at the same work.
pub fn dependent(command: &mut Command) -> &mut Command {
    // SAFETY: one system call, which is safe between fork and exec.
    unsafe { with_usual_umask(command).pre_exec(|| Ok(set_pdeathsig(Signal::SIGKILL)?)) }
}

/// What the program writes ends up on nodes, which must not depend on the caller's umask.
pub fn with_usual_umask(command: &mut Command) -> &mut Command {
    // SAFETY: one system call, which is safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            umask(Mode::from_bits_truncate(0o022));
            Ok(())
        })
    }
}

/// What one of Kubernetes's programs says that its version is.
pub fn version_of(program: &Path) -> Result<String> {
    Ok(output(Command::new(program).arg("--version"))?.trim().trim_start_matches("Kubernetes v").to_owned())
}

pub fn locate(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

pub fn last_lines(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text);
    let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    lines[lines.len().saturating_sub(6)..].join("\n")
}

pub fn wait_for<T>(what: &str, seconds: u64, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    loop {
        if let Some(value) = attempt()? {
            return Ok(value);
        }
        ensure!(Instant::now() < deadline, "waited {seconds} s for {what}");
        sleep(Duration::from_millis(20));
    }
}

/// Held until the result is dropped.
pub fn lock(path: &Path) -> Result<File> {
    let file = fs_err::File::open(path)?.into_file();
    file.lock()?;
    Ok(file)
}

pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Readers, and a host that lost power, see the old content or the new.
pub fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let partial = path.with_extension("partial");
    let mut file = fs_err::File::create(&partial)?;
    file.write_all(content)?;
    file.sync_data()?;
    Ok(fs_err::rename(partial, path)?)
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs_err::set_permissions(path, Permissions::from_mode(mode))
}

pub fn short_digest(text: impl AsRef<[u8]>) -> String {
    sha256(text)[..10].to_owned()
}
