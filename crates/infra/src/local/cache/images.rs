//! Builds the images that kubeadm needs from local programs, so that no node ever pulls one.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use super::debian::ETCD_PROGRAMS;
use super::oci::{Archive, Content, Files};
use crate::local::layout::{IMAGE_REPOSITORY, etcd_tag, pause_image};
use crate::run;

const LIBRARIES: &str = "/lib/x86_64-linux-gnu";
const XTABLES: &str = "/usr/lib/x86_64-linux-gnu/xtables";
const PAUSE: [&str; 3] = ["/bin/sh", "-c", "trap 'exit 0' TERM INT; sleep 2147483647 & wait"];

pub struct Inputs<'a> {
    pub debian: &'a Path,
    pub kubernetes: &'a Path,
    pub etcd: &'a Path,
    pub coredns: &'a Path,
}

pub fn build(inputs: &Inputs, version: &str, references: &[String], output: &Path) -> Result<()> {
    let mut archive = Archive::create(output)?;
    let busybox = archive.layer(busybox(inputs.debian)?)?;
    let libc = archive.layer(libc(inputs.debian)?)?;
    let etcd = archive.layer(programs(inputs.etcd, &ETCD_PROGRAMS))?;
    archive.image(&format!("{IMAGE_REPOSITORY}/busybox:1"), &[&busybox], json!({"Cmd": ["sh"]}))?;
    archive.image(&pause_image(version), &[&busybox], json!({"Entrypoint": PAUSE}))?;
    archive.image(&format!("{IMAGE_REPOSITORY}/etcd:{}", etcd_tag(version)), &[&busybox, &libc, &etcd], json!({}))?;

    for reference in references {
        let name = reference.rsplit(['/', ':']).nth(1).with_context(|| format!("kubeadm named `{reference}`"))?;
        match name {
            "etcd" => {}
            "pause" if *reference == pause_image(version) => {}
            "pause" => archive.image(reference, &[&busybox], json!({"Entrypoint": PAUSE}))?,
            "coredns" => {
                let program = archive.layer([("/coredns".into(), Content::CopyOf(inputs.coredns.into()))].into())?;
                archive.image(reference, &[&program], json!({"Entrypoint": ["/coredns"]}))?;
            }
            _ => {
                let mut files = programs(inputs.kubernetes, &[name]);
                if name == "kube-proxy" {
                    files.extend(netfilter(inputs.debian)?);
                }
                let program = archive.layer(files)?;
                archive.image(reference, &[&busybox, &libc, &program], json!({}))?;
            }
        }
    }
    archive.finish()
}

fn programs(folder: &Path, names: &[&str]) -> Files {
    names.iter().map(|name| (format!("/usr/local/bin/{name}"), Content::CopyOf(folder.join(name)))).collect()
}

fn busybox(debian: &Path) -> Result<Files> {
    let applets = run::output(chroot(debian).args(["busybox", "--list"]))?;
    let mut files: Files = applets.lines().map(|name| (format!("/bin/{name}"), Content::LinkTo("busybox"))).collect();
    files.extend(copies(debian, vec!["/bin/busybox".into()])?);
    Ok(files)
}

fn libc(debian: &Path) -> Result<Files> {
    let libraries = ["libc.so.6", "libm.so.6", "libresolv.so.2", "libpthread.so.0", "libdl.so.2"];
    let paths = libraries.iter().map(|name| format!("{LIBRARIES}/{name}"));
    copies(debian, paths.chain(["/lib64/ld-linux-x86-64.so.2".into()]).collect())
}

/// The programs that kube-proxy runs, with their libraries.
fn netfilter(debian: &Path) -> Result<Files> {
    let programs = ["/usr/sbin/xtables-nft-multi", "/usr/sbin/nft", "/usr/sbin/conntrack"];
    let libraries = run::output(chroot(debian).arg("ldd").args(programs))?;
    // iptables loads its extensions while it runs, so ldd does not show them.
    let extensions = run::output(chroot(debian).args(["find", XTABLES, "-name", "*.so"]))?;
    let libraries = libraries.split_whitespace().filter(|word| word.starts_with('/') && !word.ends_with(':'));
    let paths = libraries.chain(extensions.lines()).chain(programs).chain(["/etc/protocols"]);
    let mut files = copies(debian, paths.map(String::from).collect())?;
    for family in ["iptables", "ip6tables"] {
        let names = ["", "-save", "-restore"].map(|action| format!("/usr/sbin/{family}{action}"));
        files.extend(names.map(|name| (name, Content::LinkTo("xtables-nft-multi"))));
    }
    Ok(files)
}

/// Resolves links inside Debian's tree, as absolute ones would lead out of it.
fn copies(debian: &Path, paths: Vec<String>) -> Result<Files> {
    let targets = run::output(chroot(debian).args(["readlink", "--verbose", "--canonicalize-existing"]).args(&paths))?;
    Ok(paths.into_iter().zip(targets.lines().map(|target| Content::CopyOf(debian.join(&target[1..])))).collect())
}

fn chroot(debian: &Path) -> Command {
    let mut command = Command::new("chroot");
    command.arg(debian).args(["/usr/bin/env", "-i", "PATH=/usr/sbin:/usr/bin"]);
    command
}
