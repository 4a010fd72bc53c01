//! Remembers what could not be read, so that no silence passes for health.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{Error, ErrorKind, Read, Result};

use kubeplumb_model::Files;
use kubeplumb_model::files::{Entry, Permissions, means_missing};

/// A node's configuration is some tens of kilobytes. This bounds a tree that names large files many times.
const MAX_TOTAL_BYTES: usize = 4 << 20;

pub struct Watched<'a> {
    files: &'a dyn Files,
    failures: RefCell<BTreeMap<String, (ErrorKind, String)>>,
    bytes: Cell<usize>,
}

impl<'a> Watched<'a> {
    pub fn new(files: &'a dyn Files) -> Self {
        Self { files, failures: RefCell::default(), bytes: Cell::new(0) }
    }

    pub fn failures(&self) -> Vec<(String, ErrorKind, String)> {
        self.failures.borrow().iter().map(|(path, (kind, why))| (path.clone(), *kind, why.clone())).collect()
    }

    fn watch<T>(&self, path: &str, result: Result<T>) -> Result<T> {
        // Processes come and go.
        let is_optional = path.starts_with("/proc/");
        result.inspect_err(|error| {
            if !means_missing(error) && !is_optional {
                self.failures.borrow_mut().insert(path.to_owned(), (error.kind(), error.to_string()));
            }
        })
    }
}

impl Files for Watched<'_> {
    fn entry(&self, real_path: &str) -> Result<Entry> {
        self.files.entry(real_path)
    }

    fn contents(&self, real_path: &str) -> Result<Vec<u8>> {
        self.files.contents(real_path)
    }

    fn names(&self, real_path: &str) -> Result<Vec<String>> {
        self.files.names(real_path)
    }

    fn open(&self, real_path: &str) -> Result<Box<dyn Read>> {
        self.files.open(real_path)
    }

    fn permissions(&self, real_path: &str) -> Result<Permissions> {
        self.files.permissions(real_path)
    }

    fn read(&self, path: &str) -> Result<String> {
        if self.bytes.get() > MAX_TOTAL_BYTES {
            let why = format!("{} MiB of other files were read before it", MAX_TOTAL_BYTES >> 20);
            return self.watch(path, Err(Error::new(ErrorKind::FileTooLarge, why)));
        }
        // A link to /dev/null is how a drop-in is switched off.
        if self.files.link_target(path).as_deref() == Some("/dev/null") {
            return Ok(String::new());
        }
        self.watch(path, self.files.read(path)).inspect(|text| self.bytes.set(self.bytes.get() + text.len()))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.watch(folder, self.files.list(folder))
    }
}
