use std::fs::{self, File};
use std::io::{Read, Result};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::{Entry, Files, MAX_BYTES, MAX_NAMES, Permissions, too_large, too_many};

/// Real files: those of this machine, or a copy of a node's below a folder.
#[derive(Debug, Clone)]
pub struct Tree {
    root: PathBuf,
}

impl Tree {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    fn on_host(&self, real_path: &str) -> PathBuf {
        self.root.join(real_path.trim_start_matches('/'))
    }
}

impl Files for Tree {
    fn entry(&self, real_path: &str) -> Result<Entry> {
        let path = self.on_host(real_path);
        let metadata = fs::symlink_metadata(&path)?;
        Ok(match metadata.file_type() {
            // The kernel's log looks like a regular file, but reading it waits, and takes the messages.
            _ if real_path == "/proc/kmsg" => Entry::Special,
            kind if kind.is_file() => Entry::File { modified: metadata.modified().ok() },
            kind if kind.is_dir() => Entry::Folder,
            kind if kind.is_symlink() => Entry::Link(fs::read_link(path)?.to_string_lossy().into_owned()),
            _ => Entry::Special,
        })
    }

    fn contents(&self, real_path: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        File::open(self.on_host(real_path))?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(too_large());
        }
        Ok(bytes)
    }

    fn open(&self, real_path: &str) -> Result<Box<dyn Read>> {
        Ok(Box::new(File::open(self.on_host(real_path))?))
    }

    fn permissions(&self, real_path: &str) -> Result<Permissions> {
        let metadata = fs::symlink_metadata(self.on_host(real_path))?;
        Ok(Permissions { mode: metadata.mode() & 0o7777, user: metadata.uid(), group: metadata.gid() })
    }

    fn names(&self, real_path: &str) -> Result<Vec<String>> {
        let entries = fs::read_dir(self.on_host(real_path))?.take(MAX_NAMES + 1);
        let names: Vec<String> =
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect::<Result<_>>()?;
        if names.len() > MAX_NAMES {
            return Err(too_many());
        }
        Ok(names)
    }
}
