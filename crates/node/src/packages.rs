//! What a node needs from its distribution. Only the host's own repositories are used.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kubeplumb_protocol::Bundle;
use kubeplumb_protocol::request::Prepare;

use crate::live::command;

pub const CNI: &str = "/opt/cni/bin";
pub const PACKAGED_CNI: [&str; 2] = ["/usr/lib/cni", "/usr/libexec/cni"];
const PLUGINS: &str = "containernetworking-plugins";
const MORE_MODULES: &str = "kernel-modules-extra";
const LOCK_WAIT: Duration = Duration::from_secs(300);

pub fn install_missing(needs: &Prepare, in_container: bool, progress: &dyn Fn(&str)) -> Result<()> {
    let is_debian = has_program("apt-get");
    let packages = missing(needs, in_container, is_debian);
    let modules = if is_debian || in_container { None } else { modules_package(Path::new("/")) };
    let wanted: Vec<&str> = packages.into_iter().chain(modules.as_deref()).collect();
    if wanted.is_empty() {
        return Ok(());
    }
    progress(&format!("installing {}", wanted.join(", ")));
    install(&wanted, &needs.proxy_variables)?;
    let left = missing(needs, in_container, is_debian);
    ensure!(left.is_empty(), "the programs of {} are missing although it is installed", left.join(", "));
    Ok(())
}

/// For a setting that needs these programs, each of which has a package of its name.
pub fn install_programs(programs: &[&str], bundle: &Bundle) -> Result<()> {
    let wanted = Vec::from_iter(programs.iter().copied().filter(|program| !has_program(program)));
    let variable = |(name, key): (&str, &str)| {
        Some((name.into(), bundle.settings.get(&format!("proxy.{key}"))?.declared.as_str()?.into()))
    };
    let proxy = [("http_proxy", "http"), ("https_proxy", "https"), ("no_proxy", "noProxy")];
    if wanted.is_empty() { Ok(()) } else { install(&wanted, &Vec::from_iter(proxy.into_iter().filter_map(variable))) }
}

fn install(wanted: &[&str], proxy_variables: &[(String, String)]) -> Result<()> {
    let (names, is_debian) = (wanted.join(", "), has_program("apt-get"));
    let manager = |arguments: &[&str]| {
        let mut manager = Command::new(if is_debian { "apt-get" } else { "dnf" });
        manager.args(arguments).envs(proxy_variables.to_vec());
        command::output(manager.env("DEBIAN_FRONTEND", "noninteractive").env("LC_ALL", "C"))
    };
    let (installed, advice) = if is_debian {
        (with_apt(&manager, wanted, LOCK_WAIT), String::new())
    } else {
        let advice = wanted.iter().map(|package| dnf_advice(package)).collect();
        (manager(&[&["install", "--assumeyes"], wanted].concat()), advice)
    };
    installed.with_context(|| format!("cannot install {names} (install by hand, or set `proxy`{advice})")).map(drop)
}

fn with_apt(apt: &dyn Fn(&[&str]) -> Result<String>, packages: &[&str], lock_wait: Duration) -> Result<String> {
    // A host that has just booted runs an apt of its own, and apt's timeout covers only dpkg's lock.
    let deadline = Instant::now() + lock_wait;
    let is_locked = |error: &anyhow::Error| {
        ["Unable to lock", "Could not get lock"].iter().any(|it| error.to_string().contains(it))
    };
    let patiently = |arguments: &[&str]| loop {
        match apt(arguments) {
            Err(error) if is_locked(&error) && Instant::now() < deadline => std::thread::sleep(lock_wait / 300),
            outcome => return outcome,
        }
    };
    let updated = patiently(&["update"]);
    let install = ["install", "--yes", "--no-remove", "--no-install-recommends", "-oDPkg::Lock::Timeout=300"];
    let installed = patiently(&[&install[..], &["-oDPkg::Options::=--force-confold"], packages].concat());
    // A repository that is out of reach matters only if a package is in it.
    match updated {
        Ok(_) => installed,
        Err(error) => installed.with_context(|| format!("the package lists were not updated ({error:#})")),
    }
}

fn dnf_advice(package: &str) -> &'static str {
    match package {
        "containerd" => "; containerd is in EPEL and in Docker's repository",
        PLUGINS => "; from RHEL 10, unpack a release of containernetworking/plugins in /opt/cni/bin",
        _ if package.starts_with(MORE_MODULES) => "; if the running kernel's modules are gone, update it and reboot",
        _ => "",
    }
}

/// RHEL 10's cloud images lack modules that bridges and iptables need. Only the running kernel's own will load.
fn modules_package(root: &Path) -> Option<String> {
    let release = fs_err::read_to_string(root.join("proc/sys/kernel/osrelease")).ok()?;
    let list = |name| fs_err::read_to_string(root.join("lib/modules").join(release.trim()).join(name));
    let modules = list("modules.dep").ok()? + &list("modules.builtin").unwrap_or_default();
    let lacks = |name: &&str| !modules.contains(&format!("/{name}.ko"));
    ["br_netfilter", "nft_compat", "xt_conntrack"]
        .iter()
        .any(lacks)
        .then(|| format!("{MORE_MODULES}-{}", release.trim()))
}

fn missing(needs: &Prepare, in_container: bool, is_debian: bool) -> Vec<&'static str> {
    let has_plugin = |name| PACKAGED_CNI.iter().chain(&[CNI]).any(|folder| Path::new(folder).join(name).exists());
    let apparmor = fs_err::read_to_string("/sys/module/apparmor/parameters/enabled").is_ok_and(|on| on.trim() == "Y");
    let has_containerd = has_program("containerd");
    [
        ("containerd", has_containerd),
        // Docker's package of containerd holds runc, and conflicts with the distribution's.
        ("runc", has_program("runc") || !has_containerd),
        (PLUGINS, ["loopback", "bridge", "host-local", "portmap"].into_iter().all(has_plugin)),
        ("iptables", has_program("iptables")),
        ("kmod", in_container || has_program("modprobe")),
        ("apparmor", in_container || !is_debian || !apparmor || has_program("apparmor_parser")),
        ("xfsprogs", needs.data_volume.is_none() && needs.data_gib.is_none() || has_program("mkfs.xfs")),
    ]
    .into_iter()
    .filter_map(|(package, is_there)| (!is_there).then_some(package))
    .collect()
}

pub fn has_program(name: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(name).is_file())
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn apt_waits_for_the_lists_lock_and_names_it_if_it_stays() {
        let install = |locked_calls: u32, wait| {
            let (calls, has_lists) = (Cell::new(0), Cell::new(false));
            let apt = |arguments: &[&str]| {
                if arguments == ["update"] {
                    calls.set(calls.get() + 1);
                    ensure!(calls.get() > locked_calls, "E: Unable to lock directory /var/lib/apt/lists/");
                    has_lists.set(true);
                }
                ensure!(has_lists.get(), "E: Unable to locate package containerd");
                Ok(String::new())
            };
            with_apt(&apt, &["containerd"], wait).map_err(|error| format!("{error:#}"))
        };
        assert_eq!(install(2, Duration::from_secs(30)), Ok(String::new()));
        let error = install(u32::MAX, Duration::ZERO).unwrap_err();
        assert!(error.contains("Unable to lock") && error.contains("Unable to locate"), "{error}");
    }

    #[test]
    fn a_missing_module_brings_the_running_kernels_package() {
        let root = tempfile::tempdir().unwrap();
        let write = |folder: &str, name: &str, text: &str| {
            fs_err::create_dir_all(root.path().join(folder)).unwrap();
            fs_err::write(root.path().join(folder).join(name), text).unwrap();
            modules_package(root.path())
        };
        let folder = "lib/modules/6.12.0-55.el10.x86_64";
        assert_eq!(write("proc/sys/kernel", "osrelease", "6.12.0-55.el10.x86_64\n"), None);
        let package = write(folder, "modules.dep", "net/br_netfilter.ko.xz: net/bridge.ko.xz\n");
        assert_eq!(package.unwrap(), "kernel-modules-extra-6.12.0-55.el10.x86_64");
        assert_eq!(write(folder, "modules.builtin", "net/nft_compat.ko\nnet/xt_conntrack.ko\n"), None);
    }
}
