//! `machine.dataFolders`. Each is mounted at its program's usual path, so that volume drivers and tools still find it.

use std::collections::BTreeMap;
use std::os::unix::fs::DirBuilderExt;

use anyhow::{Result, ensure};

use super::{UNITS, install};
use crate::disk::DiskFile;
use crate::live::data_folder::{is_mounted, usual};
use crate::live::systemd::{has_stopped, remove_unit, systemctl};

pub(super) fn set_up(folders: &BTreeMap<String, String>) -> Result<()> {
    for (program, folder) in folders.iter().filter(|(program, folder)| !is_mounted(program, folder)) {
        fs_err::create_dir_all(std::path::Path::new(folder).parent().unwrap_or("/".as_ref()))?;
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        // `kubeadm reset` empties the kubelet's and etcd's.
        let is_empty = fs_err::read_dir(folder)?.flatten().all(|entry| entry.file_name() == "lost+found");
        ensure!(is_empty || program == "containerd", "{folder} is not empty: give {program} a folder of its own");
        let service = service(program);
        stop(service)?;
        let unit = format!(
            "[Unit]\nDescription=The data of {program}\nRequiresMountsFor={folder}\nBefore={service}\n\
             DefaultDependencies=no\nConflicts=umount.target\nBefore=umount.target\n\n\
             [Mount]\nWhat={folder}\nWhere={}\nType=none\nOptions=bind\nLazyUnmount=yes\n\n[Install]\nRequiredBy={service}\n",
            usual(program)
        );
        let name = unit_name(program);
        install(&format!("{UNITS}/{name}"), &DiskFile::file(unit, 0o644))?;
        // systemd takes a usual path that is a mount already for this unit's, and would not start it.
        systemctl(&["enable", &name])?;
        if has_stopped(&name) {
            systemctl(&["start", &name])?;
        }
        ensure!(is_mounted(program, folder), "{} is another mount already: unmount it", usual(program));
    }
    Ok(())
}

/// `installed` lists the files that kubeplumb has put on the host. The folders stay.
pub(super) fn remove(installed: &[String]) -> Result<()> {
    for program in ["etcd", "kubelet", "containerd"] {
        if installed.contains(&format!("{UNITS}/{}", unit_name(program))) {
            stop(service(program))?;
            remove_unit(&unit_name(program))?;
            if program == "containerd" {
                systemctl(&["daemon-reload"])?;
                systemctl(&["start", service(program)])?;
            }
        }
    }
    Ok(())
}

fn stop(service: &str) -> Result<()> {
    if has_stopped(service) { Ok(()) } else { systemctl(&["stop", service]).map(drop) }
}

fn unit_name(program: &str) -> String {
    format!("var-lib-{program}.mount")
}

/// It must not start without the folder. etcd is the kubelet's to start.
fn service(program: &str) -> &'static str {
    if program == "containerd" { "containerd.service" } else { "kubelet.service" }
}
