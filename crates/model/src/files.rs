//! A node's files, named by their paths on the node.

mod fetched;
mod overlay;
mod tree;

use std::io::{Cursor, Error, ErrorKind, Read, Result};
use std::time::SystemTime;

pub use fetched::{Fetched, Request};
pub use overlay::Overlay;
pub use tree::Tree;

/// The largest file that is read: ten times the largest of these files in real use.
pub const MAX_BYTES: u64 = 256 << 10;
/// The most names that are taken from one folder. `/proc` has one for each process.
pub const MAX_NAMES: usize = 100_000;
const MAX_LINKS: usize = 40;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Entry {
    File {
        modified: Option<SystemTime>,
    },
    Folder,
    Link(String),
    /// A FIFO, socket or device, which is never opened.
    Special,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Permissions {
    /// Without the file's type.
    pub mode: u32,
    pub user: u32,
    pub group: u32,
}

/// The three required methods get absolute paths that lead through no link.
pub trait Files {
    fn entry(&self, real_path: &str) -> Result<Entry>;
    fn contents(&self, real_path: &str) -> Result<Vec<u8>>;
    fn names(&self, real_path: &str) -> Result<Vec<String>>;

    /// For a program or a database, which is too large to be read whole.
    fn open(&self, real_path: &str) -> Result<Box<dyn Read>> {
        Ok(Box::new(Cursor::new(self.contents(real_path)?)))
    }

    fn permissions(&self, _real_path: &str) -> Result<Permissions> {
        Err(ErrorKind::Unsupported.into())
    }

    /// Follows links as the node would: neither an absolute target nor `..` leaves the root.
    fn resolve(&self, path: &str) -> Result<(String, Entry)> {
        let mut pending: Vec<String> = path.rsplit('/').map(str::to_owned).collect();
        let (mut real, mut found, mut links) = (String::new(), Entry::Folder, 0);
        while let Some(name) = pending.pop() {
            match name.as_str() {
                _ if found != Entry::Folder => return Err(ErrorKind::NotADirectory.into()),
                "" | "." => {}
                ".." => real.truncate(real.rfind('/').unwrap_or(0)),
                _ => match self.entry(&format!("{real}/{name}"))? {
                    Entry::Link(_) if links == MAX_LINKS => return Err(Error::other("its links form a loop")),
                    Entry::Link(target) => {
                        links += 1;
                        if target.starts_with('/') {
                            real.clear();
                        }
                        pending.extend(target.rsplit('/').map(str::to_owned));
                    }
                    entry => (real, found) = (format!("{real}/{name}"), entry),
                },
            }
        }
        Ok((if real.is_empty() { "/".into() } else { real }, found))
    }

    fn read(&self, path: &str) -> Result<String> {
        match self.resolve(path)? {
            (real, Entry::File { .. }) => Ok(String::from_utf8_lossy(&self.contents(&real)?).into_owned()),
            (_, Entry::Folder) => Err(ErrorKind::IsADirectory.into()),
            _ => Err(Error::new(ErrorKind::InvalidInput, "it is not a regular file")),
        }
    }

    /// The paths in a folder, in byte order.
    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let (real, Entry::Folder) = self.resolve(folder)? else { return Err(ErrorKind::NotADirectory.into()) };
        let mut names = self.names(&real)?;
        names.sort();
        Ok(names.iter().map(|name| format!("{}/{name}", folder.trim_end_matches('/'))).collect())
    }

    fn exists(&self, path: &str) -> bool {
        self.resolve(path).is_ok()
    }

    /// Known not to exist, which a path that may not be searched is not.
    fn is_missing(&self, path: &str) -> bool {
        self.resolve(path).is_err_and(|error| means_missing(&error))
    }

    fn is_folder(&self, path: &str) -> bool {
        matches!(self.resolve(path), Ok((_, Entry::Folder)))
    }

    fn same_file(&self, a: &str, b: &str) -> bool {
        a == b || matches!((self.resolve(a), self.resolve(b)), (Ok((a, _)), Ok((b, _))) if a == b)
    }

    /// Where the path points, if it is a link itself.
    fn link_target(&self, path: &str) -> Option<String> {
        let (folder, _) = self.resolve(parent(path)).ok()?;
        match self.entry(&join(&folder, file_name(path))) {
            Ok(Entry::Link(target)) => Some(target),
            _ => None,
        }
    }
}

fn too_large() -> Error {
    Error::new(ErrorKind::FileTooLarge, format!("it is larger than {} KiB", MAX_BYTES >> 10))
}

fn too_many() -> Error {
    Error::new(ErrorKind::FileTooLarge, format!("it holds more than {MAX_NAMES} files"))
}

pub fn means_missing(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn parent(path: &str) -> &str {
    match path.rfind('/') {
        Some(0) | None => "/",
        Some(slash) => &path[..slash],
    }
}

/// `path` as seen from `folder`.
pub fn join(folder: &str, path: &str) -> String {
    if path.starts_with('/') { path.to_owned() } else { format!("{}/{path}", folder.trim_end_matches('/')) }
}

/// What is left of `path` below `folder`: nothing, or text that starts with a slash.
pub fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(folder.trim_end_matches('/')).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The files that a pattern with `*` or `?` in its last part names, or else the path itself.
pub fn glob(files: &dyn Files, pattern: &str) -> Vec<String> {
    let wanted: Vec<char> = file_name(pattern).chars().collect();
    if !wanted.iter().any(|c| matches!(c, '*' | '?')) {
        return vec![pattern.to_owned()];
    }
    let matches = |path: &String| {
        // Which lengths of the pattern match the name so far.
        let mut reached: Vec<bool> = (0..=wanted.len()).map(|n| wanted[..n].iter().all(|&c| c == '*')).collect();
        for character in file_name(path).chars() {
            let mut next = vec![false];
            for (n, &c) in wanted.iter().enumerate() {
                next.push(if c == '*' {
                    next[n] || reached[n + 1]
                } else {
                    reached[n] && (c == '?' || c == character)
                });
            }
            reached = next;
        }
        reached[wanted.len()]
    };
    files.list(parent(pattern)).unwrap_or_default().into_iter().filter(matches).collect()
}
