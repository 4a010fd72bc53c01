//! containerd 1.7 and 2 in a folder, for `containerd.version`.

use std::fs;
use std::path::Path;
use std::process::Command;

use kubeplumb_protocol::runtime::{PROGRAMS, printed_version};

use super::Run;
use super::hosts::Hosts;

/// Makes a `binaries.folder` of them and of Kubernetes' programs. Returns the two versions of containerd, and runc's.
pub fn offer(hosts: &Hosts, kubernetes: &Path, folder: &Path) -> ([String; 2], String) {
    let [(old, runc), (new, _)] = ["1.7", "2"].map(|series| {
        let unpacked = hosts.path(&format!("unpacked-{series}"));
        for package in ["containerd", "runc"] {
            let package = hosts.cache.join(format!("packages/{series}/{package}.deb"));
            Command::new("dpkg-deb").arg("--extract").arg(package).arg(&unpacked).ran().exits(0);
        }
        let path = |name: &str| unpacked.join(if name == "runc" { "usr/sbin" } else { "usr/bin" }).join(name);
        let version =
            |name| printed_version(&Command::new(path(name)).arg("--version").ran().exits(0).stdout).to_owned();
        let versions = (version("containerd"), version("runc"));
        let own = folder.join(format!("containerd-{}", versions.0));
        fs::create_dir_all(&own).unwrap();
        PROGRAMS.into_iter().for_each(|name| fs::rename(path(name), own.join(name)).unwrap());
        versions
    });
    for name in ["kubeadm", "kubelet", "kubectl"] {
        std::os::unix::fs::symlink(kubernetes.join(name), folder.join(name)).unwrap();
    }
    ([old, new], runc)
}
