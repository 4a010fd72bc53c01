//! The few file operations that a transaction is made of. Each is durable when it returns.

use std::fs::Permissions;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use fs_err as fs;
use fs_err::os::unix::fs::OpenOptionsExt;
use kubeplumb_protocol::{base64_text, sha256};
use serde::{Deserialize, Serialize};

/// What is at a path.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum DiskFile {
    File {
        #[serde(with = "base64_text")]
        bytes: Vec<u8>,
        mode: u32,
        /// User and group; `None` is whoever writes it.
        owner: Option<(u32, u32)>,
    },
    Link(PathBuf),
    /// A copy of this executable, which is too large to hold.
    Program(PathBuf),
}

impl DiskFile {
    pub fn file(bytes: impl Into<Vec<u8>>, mode: u32) -> Self {
        Self::File { bytes: bytes.into(), mode, owner: None }
    }

    pub fn private(bytes: impl Into<Vec<u8>>) -> Self {
        Self::file(bytes, 0o600)
    }

    pub fn fingerprint(&self) -> String {
        match self {
            Self::File { bytes, mode, .. } => format!("{} {mode:04o}", sha256(bytes)),
            Self::Link(target) => format!("link to {}", target.display()),
            Self::Program(source) => format!("copy of {}", source.display()),
        }
    }
}

pub trait Disk {
    /// Where a path on the node is for this process.
    fn locate(&self, path: &str) -> PathBuf;

    /// Replaces whatever is there, but not atomically.
    fn write(&self, path: &str, entry: &DiskFile) -> io::Result<()>;
    fn link(&self, existing: &str, new: &str) -> io::Result<()>;
    /// Needs no free space.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// A path that is already gone is no error.
    fn remove(&self, path: &str) -> io::Result<()>;

    fn exists(&self, path: &str) -> bool {
        self.locate(path).symlink_metadata().is_ok()
    }

    fn read(&self, path: &str) -> io::Result<Option<DiskFile>> {
        const MAX_BYTES: u64 = 64 << 20;
        let located = self.locate(path);
        let metadata = match fs::symlink_metadata(&located) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        if metadata.is_symlink() {
            return Ok(Some(DiskFile::Link(fs::read_link(located)?)));
        }
        if !metadata.is_file() || metadata.len() > MAX_BYTES {
            return Err(io::Error::other(format!("{path} is not a plain file of at most 64 MiB")));
        }
        let owner = Some((metadata.uid(), metadata.gid()));
        Ok(Some(DiskFile::File { bytes: fs::read(located)?, mode: metadata.mode() & 0o7777, owner }))
    }

    fn replace(&self, path: &str, entry: &DiskFile) -> io::Result<()> {
        let staged = beside(path, "new");
        self.write(&staged, entry).and_then(|()| self.rename(&staged, path)).inspect_err(|_| {
            let _ = self.remove(&staged);
        })
    }
}

/// A name in the same folder that the kubelet, systemd and containerd all pass over.
pub fn beside(path: &str, role: &str) -> String {
    let (folder, _) = path.rsplit_once('/').unwrap_or_default();
    format!("{folder}/.kubeplumb-{:.16}.{role}", sha256(path))
}

/// The real disk, below a root folder.
pub struct Tree(pub PathBuf);

impl Tree {
    pub fn node() -> Self {
        Self("/".into())
    }
}

impl Disk for Tree {
    fn locate(&self, path: &str) -> PathBuf {
        self.0.join(path.trim_start_matches('/'))
    }

    fn write(&self, path: &str, entry: &DiskFile) -> io::Result<()> {
        self.remove(path)?;
        let path = self.locate(path);
        create_folder_of(&path)?;
        match entry {
            DiskFile::Link(target) => fs::os::unix::fs::symlink(target, &path)?,
            DiskFile::Program(source) => {
                fs::copy(source, &path)?;
                fs::File::open(&path)?.sync_all()?;
            }
            DiskFile::File { bytes, mode, owner } => {
                let mut file = fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?;
                file.write_all(bytes)?;
                if let Some((user, group)) = *owner {
                    fchown(file.file(), Some(user), Some(group))?;
                }
                file.set_permissions(Permissions::from_mode(*mode))?;
                file.sync_all()?;
            }
        }
        sync_folder_of(&path)
    }

    fn link(&self, existing: &str, new: &str) -> io::Result<()> {
        self.remove(new)?;
        fs::hard_link(self.locate(existing), self.locate(new))?;
        sync_folder_of(&self.locate(new))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.locate(from), self.locate(to))?;
        sync_folder_of(&self.locate(to))
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        match fs::remove_file(self.locate(path)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
            result => result.and_then(|()| sync_folder_of(&self.locate(path))),
        }
    }
}

/// A folder that is already gone is no error.
pub fn remove_tree(path: &str) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

fn create_folder_of(path: &Path) -> io::Result<()> {
    match path.parent() {
        Some(folder) if !folder.is_dir() => {
            create_folder_of(folder)?;
            fs::create_dir(folder)?;
            sync_folder_of(folder)
        }
        _ => Ok(()),
    }
}

fn sync_folder_of(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |folder| fs::File::open(folder)?.sync_all())
}
