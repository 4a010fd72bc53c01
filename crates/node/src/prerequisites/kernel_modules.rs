//! A module is loaded ahead of the change, since the sysctls that it brings must exist by then.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kubeplumb_protocol::{Bundle, Probe};

use crate::live::{command, systemd};

pub fn load(bundle: &Bundle) -> Result<()> {
    for setting in bundle.settings.values() {
        if let Probe::KernelModule { name } = &setting.probe
            && !is_loaded(name)
        {
            ensure!(!systemd::in_container(), "the kernel module {name} is not loaded, and a container cannot load it");
            let loaded = command::output(Command::new("modprobe").args(["--", name]));
            loaded.with_context(|| format!("cannot load the kernel module {name}"))?;
        }
    }
    Ok(())
}

/// One that is built into the kernel counts too.
pub fn is_loaded(name: &str) -> bool {
    let name = name.replace('-', "_");
    let is_built_in = || {
        let release = fs_err::read_to_string("/proc/sys/kernel/osrelease")?;
        let list = fs_err::read_to_string(format!("/lib/modules/{}/modules.builtin", release.trim()))?;
        std::io::Result::Ok(list.replace('-', "_").contains(&format!("/{name}.ko\n")))
    };
    // A container has no /sys/module.
    let is_listed = |list: String| list.lines().any(|line| line.split(' ').next() == Some(&name));
    Path::new("/sys/module").join(&name).exists()
        || fs_err::read_to_string("/proc/modules").is_ok_and(is_listed)
        || is_built_in().unwrap_or_default()
}
