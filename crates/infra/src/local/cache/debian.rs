//! The nodes' system and etcd, from Debian's signed archive.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::Cache;
use crate::Progress;
use crate::local::layout::ETCD_TAG;
use crate::run::{self, if_found};

pub const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

const PACKAGES: &str = "systemd,systemd-sysv,dbus,ca-certificates,netbase,containerd,runc,\
    containernetworking-plugins,iptables,nftables,iproute2,conntrack,ethtool,socat,util-linux,mount,procps,curl,jq,\
    busybox-static";

pub fn system_entry() -> String {
    format!("debian-12-{}", run::short_digest(PACKAGES))
}

pub const ETCD_PROGRAMS: [&str; 3] = ["etcd", "etcdctl", "etcdutl"];

pub fn etcd_entry() -> String {
    format!("etcd-programs-{ETCD_TAG}")
}

pub fn root(entry: &Path) -> PathBuf {
    entry.join("root")
}

/// Runs a program in namespaces that end with it, so that a killed run leaves no mount or process.
pub fn confined(program: &str) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--mount", "--pid", "--fork", "--kill-child", "--mount-proc", program]);
    command
}

pub fn system(cache: &Cache, progress: Progress) -> Result<PathBuf> {
    cache.entry(&system_entry(), |folder| {
        progress("installing Debian for the nodes (once; a minute or two)");
        let mut mmdebstrap = confined("mmdebstrap");
        mmdebstrap.args(["--mode=root", "--variant=apt", "--include", PACKAGES]);
        mmdebstrap.args(["doc", "man", "locale"].map(|unread| format!("--dpkgopt=path-exclude=/usr/share/{unread}/*")));
        run::output(mmdebstrap.args(["bookworm", "root"]).current_dir(folder)).context("cannot install Debian 12")?;
        if_found(fs_err::remove_file(root(folder).join("etc/motd")))?;
        Ok(())
    })
}

/// Debian 12's etcd is too old for kubeadm, and Debian 13's runs on Debian 12's libc.
pub fn etcd(cache: &Cache, system: &Path, progress: Progress) -> Result<PathBuf> {
    cache.entry(&etcd_entry(), |folder| {
        progress("fetching etcd from Debian");
        let mut mmdebstrap = confined("mmdebstrap");
        mmdebstrap.args(["--mode=root", "--variant=extract", "--include=etcd-server,etcd-client"]);
        // An older host's own keyring does not know Debian 13.
        mmdebstrap.arg("--keyring").arg(root(system).join(KEYRING.trim_start_matches('/')));
        mmdebstrap.args(["trixie", "root", "deb http://deb.debian.org/debian trixie main"]);
        run::output(mmdebstrap.current_dir(folder)).context("cannot fetch etcd from Debian 13")?;
        for program in ETCD_PROGRAMS {
            fs_err::rename(root(folder).join("usr/bin").join(program), folder.join(program))?;
        }
        Ok(fs_err::remove_dir_all(root(folder))?)
    })
}
