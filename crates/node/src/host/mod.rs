//! Makes an existing machine fit to be a node, and gives it back. What is right already is left alone.

mod data_folders;
mod reset;
mod volume;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use kubeplumb_protocol::paths::{CONTAINERD_SOCKET, KUBELET_KUBECONFIG, KUBELET_ROOT, MANIFESTS, PROGRAM};
use kubeplumb_protocol::request::Prepare;

use crate::bootstrap::{self, BEGUN};
use crate::disk::{Disk, DiskFile, Tree};
use crate::live::systemd::{in_container, systemctl};
use crate::live::{command, sysctl};
use crate::packages::{self, CNI, PACKAGED_CNI, has_program};
use crate::state::{installed, note_installed};

pub use self::reset::reset;

const UNITS: &str = "/etc/systemd/system";
const FLANNEL_FILES: [&str; 2] = ["/etc/cni/net.d/10-flannel.conflist", "/opt/cni/bin/flannel"];

pub fn prepare(needs: &Prepare, progress: &dyn Fn(&str)) -> Result<()> {
    let _lock = bootstrap::lock()?;
    let disk = Tree::node();
    let in_container = in_container();
    packages::install_missing(needs, in_container, progress)?;
    progress("preparing the host");
    prepare_kernel(in_container)?;
    link_network_plugins()?;
    if needs.flannel {
        FLANNEL_FILES.iter().filter(|path| !disk.exists(path)).try_for_each(|path| note_installed(path))?;
    }
    let is_bare = !disk.exists(KUBELET_KUBECONFIG) && !disk.exists(BEGUN);
    install_kubelet_unit(is_bare)?;
    if let Some(device) = needs.data_gib.map(volume::of_size).transpose()?.or(needs.data_volume.clone()) {
        volume::set_up(&device, progress)?;
    }
    data_folders::set_up(&needs.data_folders)?;
    if Path::new("/sys/fs/selinux/enforce").exists() && has_program("restorecon") {
        let paths = installed()?.into_iter().chain([PROGRAM, KUBELET_ROOT, CNI].map(String::from));
        command::output(Command::new("restorecon").arg("-iR").args(paths))?;
    }
    systemctl(&["enable", "--now", "containerd.service"])?;
    run(&["ctr", "--address", CONTAINERD_SOCKET, "--connect-timeout=60s", "version"])
        .context("containerd is not up")?;
    Ok(())
}

/// A container's kernel is not its own, so there only its network's settings change.
fn prepare_kernel(in_container: bool) -> Result<()> {
    if !in_container {
        run(&["modprobe", "--all", "overlay", "br_netfilter"])?;
        install("/etc/modules-load.d/kubeplumb.conf", &DiskFile::file("overlay\nbr_netfilter\n", 0o644))?;
    }
    let mut lines = String::new();
    for name in ["net.ipv4.ip_forward", "net.bridge.bridge-nf-call-iptables"] {
        match sysctl::read(name) {
            Err(_) if in_container => continue,
            Ok(value) if value == "1" => {}
            _ => sysctl::write(name, "1")?,
        }
        lines.push_str(&format!("{name} = 1\n"));
    }
    install("/etc/sysctl.d/89-kubeplumb-host.conf", &DiskFile::file(lines, 0o644))
}

fn link_network_plugins() -> Result<()> {
    for plugin in PACKAGED_CNI.iter().flat_map(fs_err::read_dir).flatten() {
        let plugin = plugin?;
        install(&format!("{CNI}/{}", plugin.file_name().display()), &DiskFile::Link(plugin.path()))?;
    }
    Ok(())
}

fn install_kubelet_unit(is_bare: bool) -> Result<()> {
    let present = systemctl(&["cat", "kubelet.service"]).unwrap_or_default();
    if present.is_empty() {
        install(&format!("{UNITS}/kubelet.service"), &DiskFile::file(include_str!("kubelet.service"), 0o644))?;
    }
    if !present.contains("KUBELET_KUBECONFIG_ARGS") {
        let drop_in = DiskFile::file(include_str!("10-kubeadm.conf"), 0o644);
        install(&format!("{UNITS}/kubelet.service.d/10-kubeadm.conf"), &drop_in)?;
    }
    // kubeadm makes it only on the control plane. Without it the kubelet logs an error every second.
    fs_err::create_dir_all(MANIFESTS)?;
    systemctl(&["daemon-reload"])?;
    systemctl(&["enable", "kubelet.service"])?;
    // A packaged kubelet fails again and again until kubeadm has run, which would look like a bad setting.
    if is_bare {
        systemctl(&["stop", "kubelet.service"])?;
        let _ = systemctl(&["reset-failed", "kubelet.service"]);
    }
    Ok(())
}

/// Never replaces a file.
fn install(path: &str, entry: &DiskFile) -> Result<()> {
    let disk = Tree::node();
    if !disk.exists(path) {
        note_installed(path)?;
        disk.replace(path, entry)?;
    }
    Ok(())
}

fn run(argv: &[&str]) -> Result<String> {
    command::output(Command::new(argv[0]).args(&argv[1..]))
}
