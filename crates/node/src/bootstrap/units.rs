//! The units of the agent, the controller and the balancer.

use anyhow::Result;
use kubeplumb_protocol::paths::PROGRAM;

use crate::disk::{Disk, DiskFile, Tree};
use crate::live::systemd;

/// Its subcommand, its type, and its place in the boot.
type Unit = (&'static str, &'static str, &'static str);

/// It finishes an interrupted change before anything reads the files.
const AGENT: Unit =
    ("agent", "notify", "After=systemd-sysctl.service node-prep.service\nBefore=containerd.service kubelet.service");
const CONTROLLER: Unit = ("controller", "exec", "After=kubelet.service");
const BALANCER: Unit = ("balancer", "notify", "Before=kubelet.service");

pub fn start_units(control_plane: bool) -> Result<()> {
    start(if control_plane { &[AGENT, CONTROLLER] } else { &[AGENT] })
}

pub fn start_balancer() -> Result<()> {
    start(&[BALANCER])
}

fn start(units: &[Unit]) -> Result<()> {
    let disk = Tree::node();
    let (mut arguments, mut may_be_loaded) = (vec!["start".to_owned()], false);
    for (role, kind, order) in units {
        let name = format!("kubeplumb-{role}.service");
        let unit = format!(
            "[Unit]\nDescription=kubeplumb {role}\n{order}\nStartLimitIntervalSec=0\n\n\
             [Service]\nType={kind}\nExecStart={PROGRAM} node {role}\nRestart=always\nRestartSec=1\n\n\
             [Install]\nWantedBy=multi-user.target\n"
        );
        let path = format!("/etc/systemd/system/{name}");
        may_be_loaded |= disk.exists(&path);
        disk.replace(&path, &DiskFile::file(unit, 0o644))?;
        // `systemctl enable` would make systemd read all its units again.
        disk.write(&format!("/etc/systemd/system/multi-user.target.wants/{name}"), &DiskFile::Link(path.into()))?;
        arguments.push(name);
    }
    if may_be_loaded {
        systemd::systemctl(&["daemon-reload"])?;
    }
    systemd::systemctl(&Vec::from_iter(arguments.iter().map(String::as_str))).map(drop)
}
