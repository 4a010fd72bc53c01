//! Large files reach a node beside the API, and wait under their digests until a signed release names them.

use std::collections::BTreeSet;
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use kubeplumb_protocol::paths::{PROGRAM, STAGED};
use kubeplumb_protocol::request::{LackingFiles, Staged, Store};
use kubeplumb_protocol::{Program, Release, bare_version, file_digest};

use crate::disk::{Disk, DiskFile, Tree};
use crate::live::command;
use crate::state::note_installed;

/// What an upgrade must replace. A copy that was installed by hand comes first in PATH, and may be linked to.
pub fn places(name: &str, disk: &dyn Disk) -> Vec<String> {
    let (by_hand, usual) = (format!("/usr/local/bin/{name}"), format!("/usr/bin/{name}"));
    match (disk.exists(&by_hand), disk.exists(&usual)) {
        (false, _) => vec![usual],
        (true, true) if fs_err::read_link(disk.locate(&usual)).ok() != Some(by_hand.clone().into()) => {
            vec![by_hand, usual]
        }
        (true, _) => vec![by_hand],
    }
}

/// The programs that a machine needs for that version of Kubernetes.
pub fn lacking(version: &str) -> Vec<String> {
    let found = command::output(Command::new("kubeadm").args(["version", "--output=short"]));
    let has_other = found.is_ok_and(|found| bare_version(&found) != version);
    let lacks = |name: &&str| has_other || !Tree::node().exists(&format!("/usr/bin/{name}"));
    Program::KUBERNETES.into_iter().filter(lacks).map(String::from).collect()
}

/// Puts staged programs in place on a machine that is no node, where nothing has to be rolled back.
pub fn install(programs: &Staged) -> Result<()> {
    let disk = Tree::node();
    // kubeadm goes last, since its version is taken for that of all three.
    for (name, digest) in programs.iter().rev() {
        if name.contains('/') {
            let path = format!("{}/{name}", kubeplumb_protocol::runtime::FOLDERS);
            note_installed(&path)?;
            disk.replace(&path, &DiskFile::Program(staged_path(digest)))?;
            fs_err::remove_file(staged_path(digest))?;
            continue;
        }
        let usual = format!("/usr/bin/{name}");
        let mut paths = if name == Release::AGENT { vec![PROGRAM.into()] } else { places(name, &disk) };
        if name != Release::AGENT && !disk.exists(&usual) {
            note_installed(&usual)?;
            paths.push(usual);
            paths.dedup();
        }
        paths.iter().try_for_each(|path| disk.replace(path, &DiskFile::Program(staged_path(digest))))?;
        fs_err::remove_file(staged_path(digest))?;
    }
    if programs.is_empty() { Ok(()) } else { relabel() }
}

/// SELinux's policy gives the kubelet a label of its own, which a file that was renamed into place lacks.
pub fn relabel() -> Result<()> {
    let paths = Program::KUBERNETES.into_iter().flat_map(|name| places(name, &Tree::node()));
    match command::output(Command::new("restorecon").arg("-i").args(paths)) {
        Err(error) if error.downcast_ref().is_some_and(|it: &io::Error| it.kind() == ErrorKind::NotFound) => Ok(()),
        other => other.map(drop),
    }
}

/// Removes what was staged for a change that never came. A new file may be for a release that is about to be published.
pub fn sweep(needed: &BTreeSet<&String>, done_with: &BTreeSet<&String>) {
    const ABANDONED: Duration = Duration::from_hours(24);
    for file in fs_err::read_dir(staged_path("")).into_iter().flatten().flatten() {
        let name = file.file_name().to_string_lossy().into_owned();
        let age = file.metadata().ok().and_then(|found| found.modified().ok()?.elapsed().ok());
        if !needed.contains(&name) && (done_with.contains(&name) || age > Some(ABANDONED)) {
            let _ = fs_err::remove_file(file.path());
        }
    }
}

pub fn staged_path(digest: &str) -> PathBuf {
    Path::new(STAGED).join(digest)
}

/// A file that the store has counts as new again, so that `sweep` leaves it.
pub fn lacking_files(LackingFiles(store, mut digests): LackingFiles) -> BTreeSet<String> {
    digests.retain(|it| File::open(store.path(it)).and_then(|file| file.set_modified(SystemTime::now())).is_err());
    digests
}

pub fn receive(store: Store, digest: &str, mut content: impl Read) -> Result<()> {
    let path = PathBuf::from(store.path(digest));
    let folder = path.parent().unwrap_or(&path);
    fs_err::create_dir_all(folder)?;
    fs_err::set_permissions(folder, Permissions::from_mode(0o700))?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    io::copy(&mut content, &mut file)?;
    ensure!(file_digest(file.path())? == digest, "the file was damaged on its way");
    file.as_file().set_permissions(Permissions::from_mode(0o755))?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// A release lists one digest for each architecture.
pub fn find(digests: &BTreeSet<String>) -> Option<PathBuf> {
    digests.iter().map(|digest| staged_path(digest)).find(|path| path.is_file())
}

pub fn verify(staged: &Path) -> Result<()> {
    ensure!(staged_path(&file_digest(staged)?) == staged, "{} is not the program that was signed", staged.display());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_copy_that_could_run_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let disk = Tree(folder.path().into());
        let (by_hand, usual) = ("/usr/local/bin/kubelet", "/usr/bin/kubelet");
        assert_eq!(places("kubelet", &disk), [usual]);
        disk.replace(by_hand, &DiskFile::private("")).unwrap();
        assert_eq!(places("kubelet", &disk), [by_hand]);
        disk.replace(usual, &DiskFile::Link(by_hand.into())).unwrap();
        assert_eq!(places("kubelet", &disk), [by_hand]);
        disk.replace(usual, &DiskFile::private("")).unwrap();
        assert_eq!(places("kubelet", &disk), [by_hand, usual]);
    }
}
