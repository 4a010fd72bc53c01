//! Snapshots, taken and restored by the tools in etcd's own image.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use kubeplumb_bundle::paths::{self, PKI, STATE};
use kubeplumb_bundle::{Bundle, Component};

use crate::kubeadm::{self, Kubeadm};
use crate::live::{Live, command};
use crate::state::Identity;

pub const DATA: &str = "/var/lib/etcd";

pub fn snapshot(to: &mut dyn Write) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("snapshot-").tempdir_in(STATE)?;
    let file = format!("{}/etcd.db", folder.path().display());
    let image = image_in(&fs_err::read_to_string(paths::manifest(Component::Etcd))?)?;
    let (authority, client) = (format!("--cacert={PKI}/etcd/ca.crt"), format!("{PKI}/etcd/healthcheck-client"));
    let (certificate, key) = (format!("--cert={client}.crt"), format!("--key={client}.key"));
    run(
        &image,
        &["etcdctl", "--endpoints=https://127.0.0.1:2379", &authority, &certificate, &key, "snapshot", "save", &file],
    )?;
    std::io::copy(&mut fs_err::File::open(file)?, to)?;
    Ok(to.flush()?)
}

/// Makes this node the only member.
pub fn restore(snapshot: &Path, bundle: &Bundle, live: &Live) -> Result<()> {
    let Identity { name, address, .. } = &live.identity;
    let kubeadm = Kubeadm::new(&live.identity);
    let image = image_in(&kubeadm.manifest(Component::Etcd, bundle)?)?;
    if !live.cri.has_image(&image)? {
        kubeadm.pull_images(bundle)?;
    }
    fs_err::create_dir_all(DATA)?;
    let peer = format!("https://{address}:2380");
    // Whoever saw a later revision must find that it is gone, and list again.
    run(
        &image,
        &[
            "etcdutl",
            "snapshot",
            "restore",
            &snapshot.display().to_string(),
            "--bump-revision=1000000000",
            "--mark-compacted",
            &format!("--data-dir={DATA}"),
            &format!("--name={name}"),
            &format!("--initial-cluster={name}={peer}"),
            &format!("--initial-advertise-peer-urls={peer}"),
        ],
    )
}

fn image_in(manifest: &str) -> Result<String> {
    let containers = kubeadm::parse_manifest(manifest)?.spec.unwrap_or_default().containers;
    containers.into_iter().find_map(|container| container.image).context("etcd's manifest names no image")
}

fn run(image: &str, argv: &[&str]) -> Result<()> {
    let mounts = [STATE, PKI, DATA].map(|path| format!("--mount=type=bind,src={path},dst={path},options=rbind:rw"));
    let mut ctr = Command::new("ctr");
    ctr.args(["--namespace=k8s.io", "run", "--rm", "--net-host"]).args(mounts).arg(image);
    command::output(ctr.arg(format!("kubeplumb-etcd-{}", std::process::id())).args(argv))
        .context(argv[0].to_owned())
        .map(drop)
}
