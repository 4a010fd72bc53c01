//! Takes snapshots, and restores one beside the live data, which it replaces only when told to.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kubeplumb_protocol::paths::{self, PKI, STATE};
use kubeplumb_protocol::{Component, Identity, etcd_version};

use super::{DATA, MEMBER, tools};
use crate::disk::{Disk, Tree, remove_tree};
use crate::images;
use crate::kubeadm::image_in;
use crate::live::{Live, command};

/// On the data's own filesystem, so that a rename puts it in place. etcd restores only into an empty folder.
const RESTORED: &str = "/var/lib/etcd/.kubeplumb-restored";
/// Kubernetes' images have no etcdutl before this one, and 3.6's etcdctl cannot restore.
const FIRST_3_6_WITH_ETCDUTL: &str = "3.6.5-0";

pub fn snapshot(to: &mut dyn Write) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("snapshot-").tempdir_in(STATE)?;
    let file = format!("{}/etcd.db", folder.path().display());
    save_snapshot(&file)?;
    std::io::copy(&mut fs_err::File::open(file)?, to)?;
    Ok(to.flush()?)
}

fn own_image() -> Result<String> {
    image_in(&fs_err::read_to_string(paths::manifest(Component::Etcd))?)
}

pub fn save_snapshot(file: &str) -> Result<()> {
    let (authority, client) = (format!("--cacert={PKI}/etcd/ca.crt"), format!("{PKI}/etcd/healthcheck-client"));
    let (certificate, key) = (format!("--cert={client}.crt"), format!("--key={client}.key"));
    tools::run(
        &own_image()?,
        &["etcdctl", "--endpoints=https://127.0.0.1:2379", &authority, &certificate, &key, "snapshot", "save", file],
    )
    .map(drop)
}

/// Makes data in which this node is the only member. A running etcd is not disturbed.
pub fn restore_beside(snapshot: &Path, image: &str, live: &Live) -> Result<()> {
    discard_restored()?;
    fs_err::create_dir_all(DATA)?;
    restore(&snapshot.display().to_string(), RESTORED, image, live)
}

/// Does to the snapshot what `restore` would, in a folder that the caller throws away.
pub fn try_restore(snapshot: &str, folder: &str, live: &Live) -> Result<()> {
    restore(snapshot, folder, &own_image()?, live)
}

fn restore(snapshot: &str, folder: &str, image: &str, live: &Live) -> Result<()> {
    let Identity { name, address, .. } = &live.identity;
    let (image, tool) = match etcd_version(image) {
        _ if tools::run(image, &["etcdutl", "version"]).is_ok() => (image.to_owned(), "etcdutl"),
        Some((..6, _)) => (image.to_owned(), "etcdctl"),
        Some((6, ..5)) => {
            (format!("{}:{FIRST_3_6_WITH_ETCDUTL}", image.rsplit_once(':').unwrap_or_default().0), "etcdutl")
        }
        _ => (image.to_owned(), "etcdutl"),
    };
    images::fetch([&image], live)?;
    let peer = format!("https://{address}:2380");
    let status: serde_json::Value =
        serde_json::from_str(&tools::run(&image, &[tool, "snapshot", "status", snapshot, "--write-out=json"])?)?;
    let revision = status["revision"].as_i64().context("the snapshot's status has no revision")?;
    let restored = tools::run(
        &image,
        &[
            tool,
            "snapshot",
            "restore",
            snapshot,
            &format!("--bump-revision={}", bump(revision, jiff::Timestamp::now())),
            "--mark-compacted",
            &format!("--data-dir={folder}"),
            &format!("--name={name}"),
            &format!("--initial-cluster={name}={peer}"),
            &format!("--initial-advertise-peer-urls={peer}"),
        ],
    );
    restored.map(drop).inspect_err(|_| drop(remove_tree(folder)))
}

/// A watcher lists again only if its revision is compacted, so the restored one must pass all that any has seen,
/// also after an earlier restore. The clock's microseconds do, since etcd writes more slowly.
fn bump(revision: i64, now: jiff::Timestamp) -> i64 {
    const IF_THE_CLOCK_IS_BEHIND: i64 = 1_000_000_000;
    Some(now.as_microsecond() - revision).filter(|ahead| *ahead > 0).unwrap_or(IF_THE_CLOCK_IS_BEHIND)
}

pub fn take_restored() -> Result<()> {
    Tree::node().rename(&format!("{RESTORED}/member"), MEMBER)?;
    discard_restored()
}

pub fn discard_restored() -> Result<()> {
    Ok(remove_tree(RESTORED)?)
}

/// Moves the live data to where `kubeadm reset` does not delete it.
pub fn set_aside() -> Result<()> {
    if Tree::node().exists(MEMBER) {
        let aside = format!("{STATE}/etcd-before-{}", jiff::Timestamp::now().as_second());
        command::output(Command::new("mv").args([MEMBER, &aside]))?;
    }
    Ok(())
}

/// Where etcd has a disk of its own, setting its data aside takes a copy.
pub fn check_room_to_set_aside() -> Result<()> {
    let state = fs_err::metadata(STATE)?;
    if fs_err::metadata(MEMBER).ok().is_none_or(|data| data.dev() == state.dev()) {
        return Ok(());
    }
    let files = ["snap", "wal"].into_iter().flat_map(|name| fs_err::read_dir(format!("{MEMBER}/{name}"))).flatten();
    let needed: u64 = files.flatten().flat_map(|file| file.metadata()).map(|file| file.len()).sum();
    let space = nix::sys::statvfs::statvfs(STATE)?;
    let free = space.blocks_available() * space.fragment_size();
    ensure!(
        needed < free,
        "etcd's present data takes {} MiB, and {STATE}, where it is set aside, has {} MiB free: free some",
        needed >> 20,
        free >> 20
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_restore_passes_the_revisions_of_those_before() {
        let restored = |revision, minute: i64| {
            revision + bump(revision, jiff::Timestamp::from_second(1_800_000_000 + 60 * minute).unwrap())
        };
        let (old, writes) = (5_000, 1_000_000);
        let first = restored(old, 0);
        let second = restored(first + writes, 1);
        assert!(second > first + 2 * writes);
        assert!(restored(old, 2) > second + writes);
        assert!(restored(second, -60) > second + writes);
    }
}
