//! Assembles a machine's files in a mount namespace of its own, and becomes systemd-nspawn.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};

use super::cache::seed;
use super::cgroups::{self, Cgroups};
use super::layout::{HUB, ipv6_beside};
use super::network::{BRIDGE, ip};
use super::state::{Cluster, Member, State};
use super::{disk, node_files};

pub const HOST_ID: &str = "/etc/machine-id";

/// containerd cannot put overlays on an overlay, and the kubelet measures these folders' disk.
const ON_DISK: [&str; 4] = ["var/lib/containerd", "var/lib/kubelet", "var/lib/etcd", "var/log"];

/// Runs in the hub. Returns only if it fails.
pub fn boot(state: &State, name: &str) -> Result<()> {
    let cluster = state.cluster()?;
    let member = cluster.member(name)?;
    Cgroups::of(&state.machine_folder(name)).join()?;

    // nspawn names the link after the machine, and a link's name is short.
    let machine = format!("node{}", member.slot);
    // The last boot's link may still be there.
    ip(&format!("link delete vb-{machine}")).ok();
    ip(&format!("route replace {} via {} dev {BRIDGE}", cluster.pod_range(member)?, member.address()))?;
    if let Some(range) = cluster.ipv6_pod_range(member) {
        fs_err::write("/proc/sys/net/ipv6/conf/all/forwarding", "1")?;
        ip(&format!("address replace {}/64 dev {BRIDGE} nodad", ipv6_beside(HUB)))?;
        ip(&format!("route replace {range} via {} dev {BRIDGE}", ipv6_beside(member.address())))?;
    }

    unshare(CloneFlags::CLONE_NEWNS).context("cannot make a mount namespace")?;
    attach("none", "/", None, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None)?;
    assemble(state, &cluster, member)?;
    // nspawn needs the host to have an ID, and on a host that systemd never booted the file is empty.
    attach("own/etc/machine-id", HOST_ID, None, MsFlags::MS_BIND, None)?;
    // nspawn keeps locks in /run by machine name; a private one lets clusters run side by side.
    attach("tmpfs", "/run", Some("tmpfs"), MsFlags::empty(), Some("mode=755"))?;
    fs_err::create_dir("/run/node")?;
    attach("root", "/run/node", None, MsFlags::MS_MOVE, None)?;

    let mut nspawn = Command::new("systemd-nspawn");
    nspawn.args(["--boot", "--directory=/run/node", "--machine", &machine, "--hostname", name]);
    nspawn.args(["--network-bridge", BRIDGE, "--register=no", "--keep-unit", "--settings=no", "--console=read-only"]);
    nspawn.args(["--link-journal=no", "--resolv-conf=off", "--timezone=off"]);
    nspawn.args(["--capability=CAP_IPC_LOCK", "--system-call-filter=@keyring bpf"]);
    nspawn.env("SYSTEMD_NSPAWN_UNIFIED_HIERARCHY", if cgroups::is_unified() { "1" } else { "0" });
    Err(nspawn.exec()).context("cannot run systemd-nspawn")
}

/// Leaves the node's tree at `root`, in the working folder. Paths in an overlay's options are
/// relative, because there a comma or colon would end them.
fn assemble(state: &State, cluster: &Cluster, member: &Member) -> Result<()> {
    let folder = state.machine_folder(&member.name);
    let layers = &member.layers;
    let mounts = folder.join("mounts");
    fs_err::create_dir_all(&mounts)?;
    attach("tmpfs", &mounts, Some("tmpfs"), MsFlags::empty(), Some("mode=755"))?;
    std::env::set_current_dir(&mounts)?;

    fs_err::create_dir("disk")?;
    disk::mount(&folder, &mounts.join("disk"))?;
    for path in ["disk/upper", "disk/work", "root"] {
        fs_err::create_dir_all(path)?;
    }
    node_files::write(Path::new("own"), &folder, cluster, member)?;
    bind(layers.programs(), "programs")?;
    bind(layers.debian(), "debian")?;
    // With these features off, the lower layers may change between boots.
    let options = "lowerdir=own:programs:debian,upperdir=disk/upper,workdir=disk/work,index=off,metacopy=off";
    attach("overlay", "root", Some("overlay"), MsFlags::empty(), Some(options))?;

    seed::plant(&layers.images(), Path::new("disk/var/lib/containerd"))?;
    for path in ON_DISK {
        let source = Path::new("disk").join(path);
        fs_err::create_dir_all(&source)?;
        bind(source, Path::new("root").join(path))?;
    }
    fs_err::create_dir_all("disk/var/log/journal")?;
    for (source, target) in [(layers.images(), seed::ON_NODE), (state.program_folder(), node_files::PROGRAM_FOLDER)] {
        let target = format!("root{target}");
        bind(source, &target)?;
        attach("none", &target, None, MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY, None)?;
    }
    Ok(())
}

fn bind(source: impl AsRef<Path>, target: impl AsRef<Path>) -> Result<()> {
    fs_err::create_dir_all(&target)?;
    attach(source, target, None, MsFlags::MS_BIND, None)
}

fn attach(
    source: impl AsRef<Path>,
    target: impl AsRef<Path>,
    kind: Option<&str>,
    flags: MsFlags,
    options: Option<&str>,
) -> Result<()> {
    let (source, target) = (source.as_ref(), target.as_ref());
    mount(Some(source), target, kind, flags, options)
        .with_context(|| format!("cannot mount {} on {}", source.display(), target.display()))
}
