//! The units of the agent and the controller.

use anyhow::Result;
use kubeplumb_protocol::paths::PROGRAM;

use crate::disk::{Disk, DiskFile, Tree};
use crate::live::systemd;

pub fn start_units(control_plane: bool) -> Result<()> {
    // The agent finishes an interrupted change before anything reads the files.
    let agent = (
        "agent",
        "Type=notify",
        "After=systemd-sysctl.service node-prep.service\nBefore=containerd.service kubelet.service",
    );
    let controller = control_plane.then_some(("controller", "Type=exec", "After=kubelet.service"));
    let disk = Tree::node();
    let (mut arguments, mut may_be_loaded) = (vec!["start".to_owned()], false);
    for (role, kind, order) in [agent].into_iter().chain(controller) {
        let name = format!("kubeplumb-{role}.service");
        let unit = format!(
            "[Unit]\nDescription=kubeplumb {role}\n{order}\nStartLimitIntervalSec=0\n\n\
             [Service]\n{kind}\nExecStart={PROGRAM} node {role}\nRestart=always\nRestartSec=1\n\n\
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
