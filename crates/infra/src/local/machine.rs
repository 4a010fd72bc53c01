//! One machine's life: a supervisor boots it in cgroups of its own, and again when it reboots.

use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Result, bail, ensure};

use super::cgroups::{self, Cgroups};
use super::daemon::{self, Daemon};
use super::network::Hub;
use super::state::State;
use super::{disk, node_files};
use crate::Progress;
use crate::run::{self, if_found};

/// systemd-nspawn's exit status when the machine asks to be booted again.
const REBOOT: i32 = 133;
const BOOT_SECONDS: u64 = 300;

pub struct Container<'a> {
    state: &'a State,
    name: String,
    folder: PathBuf,
}

impl<'a> Container<'a> {
    pub fn new(state: &'a State, name: &str) -> Self {
        Self { state, name: name.to_owned(), folder: state.machine_folder(name) }
    }

    pub fn supervisor(&self) -> Daemon {
        Daemon::at(self.folder.join("supervisor"))
    }

    fn cgroups(&self) -> Cgroups {
        Cgroups::of(&self.folder)
    }

    pub fn start(&self, hub: &Hub, egress: bool, progress: Progress) -> Result<()> {
        fs_err::create_dir_all(&self.folder)?;
        let _lock = run::lock(&self.folder)?;
        // A machine that seemed to run may have been on its way down.
        if !self.wait_until_booted()? {
            progress("booting");
            self.kill()?;
            disk::create(&self.folder)?;
            hub.within(|| self.supervisor().spawn(self.state, &["machine", &self.name], Stdio::null()))?;
            ensure!(self.wait_until_booted()?, self.supervisor().last_words());
            self.require("node-prep.service")?;
            self.require("containerd.service")?;
        }
        run::output(&mut self.command(&[node_files::REFRESH, node_files::reach(egress)])?).map(drop)
    }

    /// False if the machine is not running, or stops.
    fn wait_until_booted(&self) -> Result<bool> {
        let limit = BOOT_SECONDS.to_string();
        run::wait_for("the machine to boot", BOOT_SECONDS, || {
            if self.supervisor().pid()?.is_none() {
                return Ok(Some(false));
            }
            let Ok(mut ask) = self.command(&["timeout", &limit, "systemctl", "is-system-running", "--wait"]) else {
                return Ok(None);
            };
            // A failed unit of the user's makes the system "degraded".
            Ok(matches!(ask.output()?.stdout.trim_ascii(), b"running" | b"degraded").then_some(true))
        })
    }

    fn require(&self, unit: &str) -> Result<()> {
        if run::output(&mut self.command(&["systemctl", "is-active", unit])?).is_err() {
            let log = run::output(&mut self.command(&["journalctl", "--boot", "--output=cat", "--unit", unit])?)?;
            bail!("{unit} did not start: {}", run::last_lines(log.as_bytes()));
        }
        Ok(())
    }

    pub fn command(&self, argv: &[impl AsRef<OsStr>]) -> Result<Command> {
        ensure!(self.cgroups().init()?.is_some(), "{} is not running: `kubeplumb apply` starts it", self.name);
        let mut command = Command::new(self.state.program());
        command.args(["local-helper", "enter", &self.name]).args(argv).current_dir(self.state.root());
        command.env_clear().envs(std::env::var_os("TERM").map(|terminal| ("TERM", terminal)));
        command.envs([("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"), ("HOME", "/root")]);
        Ok(command)
    }

    pub fn stop(&self) -> Result<()> {
        let _lock = run::lock(&self.folder)?;
        self.kill()
    }

    /// Nothing that was written is lost: the kernel lives on, and unmounts the disk cleanly.
    fn kill(&self) -> Result<()> {
        self.supervisor().kill()?;
        self.cgroups().remove()?;
        disk::wait_until_released(&self.folder)
    }

    pub fn remove(&self) -> Result<()> {
        if self.folder.exists() {
            self.stop()?;
        }
        if_found(fs_err::remove_dir_all(&self.folder))?;
        Ok(())
    }

    pub fn supervise(&self) -> Result<()> {
        let parents = cgroups::claim_parents()?;
        loop {
            let groups = self.cgroups().create(&parents)?;
            let mut boot = Command::new(self.state.program());
            boot.args(["local-helper", "boot", &self.name]).stdin(Stdio::null()).stdout(io::stderr());
            let status = daemon::attend(self.state, &mut boot)?;
            cgroups::remove(&groups)?;
            if status.code() != Some(REBOOT) {
                return Ok(());
            }
            disk::wait_until_released(&self.folder)?;
        }
    }
}
