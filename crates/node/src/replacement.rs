//! Replaces kubeplumb itself. The old program watches the new one start, and takes its place back if it must.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::paths::{API_SERVERS, PROGRAM};
use serde::{Deserialize, Serialize};

use crate::disk::{Disk, DiskFile, beside};
use crate::live::systemd;
use crate::state;

const UNIT: &str = "kubeplumb-replacement.service";
pub(crate) const SUPERVISED: [&str; 2] = ["kubeplumb-agent.service", "kubeplumb-controller.service"];
/// All of kubeplumb's, in the order in which to stop them.
pub const UNITS: [&str; 3] = [UNIT, SUPERVISED[1], SUPERVISED[0]];
const OPEN: &str = "/var/lib/kubeplumb/replacing";
const CONFIRMED: &str = "/run/kubeplumb/confirmed";
const TIMEOUT: Duration = Duration::from_secs(45);

/// The latest one. The old program and the new both read it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Replacement {
    pub release: u64,
    pub turn: u64,
    pub failure: Option<String>,
}

impl Document for Replacement {
    const NAME: &'static str = "replacement";
    const FORMAT: u32 = 1;
}

/// The caller is stopped soon after this returns.
pub fn begin(disk: &dyn Disk, staged: &Path, release: u64, turn: u64) -> Result<()> {
    let old = beside(PROGRAM, "old");
    disk.write(&beside(PROGRAM, "new"), &DiskFile::Program(staged.into()))?;
    disk.link(PROGRAM, &old)?;
    // It is enabled, so that a boot in the middle changes nothing.
    let unit = format!(
        "[Unit]\nDescription=kubeplumb replacement\nConditionPathExists={OPEN}\nAfter=kubelet.service\n\n\
         [Service]\nExecStart={old} node supervise\nRestart=on-failure\n\n[Install]\nWantedBy=multi-user.target\n"
    );
    disk.replace(&format!("/etc/systemd/system/{UNIT}"), &DiskFile::file(unit, 0o644))?;
    systemd::systemctl(&["enable", UNIT])?;
    state::save(disk, &Replacement { release, turn, failure: None })?;
    disk.write(OPEN, &DiskFile::private([]))?;
    fs_err::remove_file(staged)?;
    resume()
}

pub fn resume() -> Result<()> {
    systemd::systemctl(&["start", "--no-block", UNIT]).map(drop)
}

pub fn is_open(disk: &dyn Disk) -> bool {
    disk.exists(OPEN)
}

pub fn latest(disk: &dyn Disk) -> Option<Replacement> {
    state::load(disk).ok()
}

/// For an agent that has read the release and reported to the API.
pub fn confirm(disk: &dyn Disk) -> Result<()> {
    Ok(disk.write(CONFIRMED, &DiskFile::private([]))?)
}

pub fn supervise(disk: &dyn Disk) -> Result<()> {
    let units: Vec<&str> =
        SUPERVISED.into_iter().filter(|unit| disk.exists(&format!("/etc/systemd/system/{unit}"))).collect();
    let install = |role| {
        systemd::systemctl(&[&["stop"], &units[..]].concat())?;
        disk.remove(CONFIRMED)?;
        if disk.exists(&beside(PROGRAM, role)) {
            disk.rename(&beside(PROGRAM, role), PROGRAM)?;
        }
        anyhow::Ok(())
    };
    let start = || systemd::systemctl(&[&["start", "--no-block"], &units[..]].concat()).map(drop);

    install("new")?;
    let began = SystemTime::now();
    start()?;
    let outcome = watch(disk, &units, began);
    if let Err(cause) = &outcome {
        disk.link(&beside(PROGRAM, "old"), &beside(PROGRAM, "back"))?;
        install("back")?;
        let failure = Some(format!("the new kubeplumb {cause:#}; the old one is back"));
        state::save(disk, &Replacement { failure, ..state::load(disk)? })?;
    }
    disk.remove(OPEN)?;
    start()?;
    if outcome.is_ok() && disk.exists(API_SERVERS) {
        systemd::systemctl(&["restart", "--no-block", crate::balancer::UNIT])?;
    }
    Ok(disk.remove(&beside(PROGRAM, "old"))?)
}

fn watch(disk: &dyn Disk, units: &[&str], began: SystemTime) -> Result<()> {
    let deadline = Instant::now() + TIMEOUT;
    // The controller has shown by then whether it stays up.
    let mut quiet_rounds = 0;
    while quiet_rounds < 8 {
        sleep(Duration::from_millis(250));
        for unit in units {
            if systemd::property(unit, "NRestarts")? != "0" {
                bail!("exited in {unit}: {}", systemd::error_since(unit, began));
            }
        }
        quiet_rounds += usize::from(disk.exists(CONFIRMED));
        ensure!(
            quiet_rounds > 0 || Instant::now() < deadline,
            "did not report within {} s: {}",
            TIMEOUT.as_secs(),
            systemd::error_since(units[0], began)
        );
    }
    Ok(())
}
