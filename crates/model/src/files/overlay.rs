use std::collections::{BTreeMap, BTreeSet};
use std::io::{ErrorKind, Result};

use super::{Entry, Files, below, file_name, join, parent};

/// Other files as they would be after some changes, which are kept in memory.
#[derive(Default)]
pub struct Overlay<'a> {
    base: Option<&'a dyn Files>,
    /// `None` is a removed file.
    changes: BTreeMap<String, Option<Vec<u8>>>,
}

impl<'a> Overlay<'a> {
    /// `Overlay::default()` starts from no files at all.
    pub fn new(base: &'a dyn Files) -> Self {
        Self { base: Some(base), changes: BTreeMap::new() }
    }

    /// Adds or replaces a file, and the folders above it. Like a rename, it replaces a link and not its target.
    pub fn write(&mut self, path: &str, contents: impl Into<Vec<u8>>) {
        self.changes.insert(self.real_name(path), Some(contents.into()));
    }

    pub fn remove(&mut self, path: &str) {
        self.changes.insert(self.real_name(path), None);
    }

    fn real_name(&self, path: &str) -> String {
        let folder = parent(path);
        let real_folder = self.resolve(folder).map_or_else(|_| self.real_name(folder), |(real, _)| real);
        join(&real_folder, file_name(path))
    }

    /// The names in a folder that the changes add (`true`) or remove.
    fn changed_in(&self, folder: &str) -> impl Iterator<Item = (&str, bool)> {
        self.changes.iter().filter_map(move |(path, contents)| {
            let rest = below(folder, path)?.strip_prefix('/')?;
            match rest.split_once('/') {
                Some((name, _)) => contents.as_ref().map(|_| (name, true)),
                None => Some((rest, contents.is_some())),
            }
        })
    }

    fn base(&self) -> Result<&dyn Files> {
        self.base.ok_or(ErrorKind::NotFound.into())
    }
}

impl Files for Overlay<'_> {
    fn entry(&self, real_path: &str) -> Result<Entry> {
        match self.changes.get(real_path) {
            Some(Some(_)) => Ok(Entry::File { modified: None }),
            Some(None) => Err(ErrorKind::NotFound.into()),
            None if self.changed_in(real_path).any(|(_, added)| added) => Ok(Entry::Folder),
            None => self.base()?.entry(real_path),
        }
    }

    fn contents(&self, real_path: &str) -> Result<Vec<u8>> {
        match self.changes.get(real_path) {
            Some(contents) => contents.clone().ok_or(ErrorKind::NotFound.into()),
            None => self.base()?.contents(real_path),
        }
    }

    fn names(&self, real_path: &str) -> Result<Vec<String>> {
        let mut names: BTreeSet<String> = match self.base().and_then(|base| base.names(real_path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => BTreeSet::new(),
            listed => listed?.into_iter().collect(),
        };
        for (name, added) in self.changed_in(real_path) {
            if added {
                names.insert(name.to_owned());
            } else {
                names.remove(name);
            }
        }
        Ok(names.into_iter().collect())
    }
}
