//! Large files reach a node beside the API, and wait under their digests until a signed release names them.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
pub use kubeplumb_bundle::file_digest;
use kubeplumb_bundle::paths::{SHELF, STATE};

use crate::disk::Disk;

pub const KUBERNETES: [&str; 3] = ["kubeadm", "kubelet", "kubectl"];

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

pub fn staged_path(digest: &str) -> PathBuf {
    format!("{STATE}/staged/{digest}").into()
}

pub fn stage(digest: &str, content: impl Read) -> Result<()> {
    receive(staged_path(digest), digest, content)
}

pub fn shelve(digest: &str, content: impl Read) -> Result<()> {
    receive(Path::new(SHELF).join(digest), digest, content)
}

fn receive(path: PathBuf, digest: &str, mut content: impl Read) -> Result<()> {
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
    use crate::disk::{Entry, Tree};

    #[test]
    fn every_copy_that_could_run_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let disk = Tree(folder.path().into());
        let (by_hand, usual) = ("/usr/local/bin/kubelet", "/usr/bin/kubelet");
        assert_eq!(places("kubelet", &disk), [usual]);
        disk.replace(by_hand, &Entry::private("")).unwrap();
        assert_eq!(places("kubelet", &disk), [by_hand]);
        disk.replace(usual, &Entry::Link(by_hand.into())).unwrap();
        assert_eq!(places("kubelet", &disk), [by_hand]);
        disk.replace(usual, &Entry::private("")).unwrap();
        assert_eq!(places("kubelet", &disk), [by_hand, usual]);
    }
}
