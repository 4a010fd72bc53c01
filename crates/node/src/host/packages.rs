//! What a node needs from its distribution. Only the host's own repositories are used.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{CNI, Needs, PACKAGED_CNI, has_program};
use crate::live::command;

pub fn install_missing(needs: &Needs, in_container: bool, progress: &dyn Fn(&str)) -> Result<()> {
    let is_debian = has_program("apt-get");
    let packages = missing(needs, in_container, is_debian);
    if packages.is_empty() {
        return Ok(());
    }
    let names = packages.join(", ");
    progress(&format!("installing {names}"));
    let manager = |program: &str, arguments: &[&str]| {
        let mut manager = Command::new(program);
        manager.args(arguments).envs(needs.proxy_variables.clone()).env("DEBIAN_FRONTEND", "noninteractive");
        manager
    };
    let (installed, advice) = if is_debian {
        // A repository that is out of reach matters only if a package is in it.
        let _ = command::output(&mut manager("apt-get", &["update"]));
        let install = ["install", "--yes", "--no-remove", "--no-install-recommends", "-oDPkg::Lock::Timeout=300"];
        (command::output(manager("apt-get", &install).arg("-oDPkg::Options::=--force-confold").args(&packages)), "")
    } else {
        let advice = "; containerd is in EPEL and in Docker's repository";
        (command::output(manager("dnf", &["install", "--assumeyes"]).args(&packages)), advice)
    };
    installed.with_context(|| format!("cannot install {names} (install by hand, or set `proxy`{advice})"))?;
    let left = missing(needs, in_container, is_debian);
    ensure!(left.is_empty(), "the programs of {} are missing although it is installed", left.join(", "));
    Ok(())
}

fn missing(needs: &Needs, in_container: bool, is_debian: bool) -> Vec<&'static str> {
    let has_plugin = |name| PACKAGED_CNI.iter().chain(&[CNI]).any(|folder| Path::new(folder).join(name).exists());
    let apparmor = fs_err::read_to_string("/sys/module/apparmor/parameters/enabled").is_ok_and(|on| on.trim() == "Y");
    let has_containerd = has_program("containerd");
    [
        ("containerd", has_containerd),
        // Docker's package of containerd holds runc, and conflicts with the distribution's.
        ("runc", has_program("runc") || !has_containerd),
        ("containernetworking-plugins", ["loopback", "bridge", "host-local", "portmap"].into_iter().all(has_plugin)),
        ("iptables", has_program("iptables")),
        ("kmod", in_container || has_program("modprobe")),
        ("apparmor", in_container || !is_debian || !apparmor || has_program("apparmor_parser")),
        ("xfsprogs", needs.data_volume.is_none() && needs.data_gib.is_none() || has_program("mkfs.xfs")),
    ]
    .into_iter()
    .filter_map(|(package, is_there)| (!is_there).then_some(package))
    .collect()
}
