use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};

use super::{Running, command, error_line};
use crate::disk::{Disk, Tree};

pub fn systemctl(arguments: &[&str]) -> Result<String> {
    command::output(Command::new("systemctl").args(arguments))
}

/// `verb` is such as `restart`. The outer error is for a job that does not end, as a oneshot unit's need not.
pub fn run_job(verb: &str, unit: &str, time_limit: Duration) -> Result<Result<()>> {
    const TIMED_OUT: i32 = 124;
    let seconds = time_limit.as_secs().to_string();
    let mut bounded = Command::new("timeout");
    let ended = bounded.args([&seconds, "systemctl", verb, "--", unit]).output().context("cannot run timeout")?;
    ensure!(ended.status.code() != Some(TIMED_OUT), "{unit} did not {verb} within {seconds} s");
    Ok(command::judge("systemctl", &ended).map(drop))
}

pub fn remove_unit(unit: &str) -> Result<()> {
    let path = format!("/etc/systemd/system/{unit}");
    if Tree::node().exists(&path) {
        systemctl(&["disable", "--now", unit])?;
    }
    Ok(Tree::node().remove(&path)?)
}

pub fn property(unit: &str, name: &str) -> Result<String> {
    Ok(systemctl(&["show", "--value", "--property", name, "--", unit])?.trim().to_owned())
}

/// It does not run, and systemd is not about to start it.
pub fn has_stopped(unit: &str) -> bool {
    property(unit, "ActiveState").is_ok_and(|state| state == "inactive" || state == "failed")
        && property(unit, "Job").is_ok_and(|job| job.is_empty())
}

pub fn running(unit: &str) -> Result<Option<Running>> {
    if let Some(pid) = property(unit, "MainPID")?.parse().ok().filter(|&pid| pid > 0) {
        return Ok(Running::new(pid).ok());
    }
    let state = property(unit, "ActiveState")?;
    if state != "active" && (state != "inactive" || property(unit, "Type")? != "oneshot") {
        return Ok(None);
    }
    // systemd forgets a finished unit's times, and its journal does not.
    let entry = journal(&[
        "--lines=1",
        "--output=short-unix",
        "_PID=1",
        &format!("UNIT={unit}"),
        "JOB_TYPE=start",
        "JOB_RESULT=done",
    ])?;
    let seconds = entry.split_whitespace().next().and_then(|time| time.parse().ok());
    Ok(seconds.map(|seconds| Running::finished(UNIX_EPOCH + Duration::from_secs_f64(seconds))))
}

/// What the unit's own processes have printed.
pub fn log_since(unit: &str, since: SystemTime) -> String {
    let since = format!("--since=@{:.3}", since.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64());
    journal(&["--lines=2000", "--output=cat", "--all", &since, &format!("_SYSTEMD_UNIT={unit}")]).unwrap_or_default()
}

pub fn error_since(unit: &str, since: SystemTime) -> String {
    error_line::pick(&log_since(unit, since))
}

fn journal(arguments: &[&str]) -> Result<String> {
    // A line may still be on its way. On a full disk this fails, and what is there must do.
    let _ = command::output(Command::new("journalctl").arg("--sync"));
    command::output(Command::new("journalctl").args(["--quiet", "--no-pager"]).args(arguments))
}

/// systemd-nspawn gives each boot of a container its own.
pub fn boot_id() -> Result<String> {
    Ok(fs_err::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned())
}

pub fn in_container() -> bool {
    command::output(Command::new("systemd-detect-virt").args(["--quiet", "--container"])).is_ok()
}
