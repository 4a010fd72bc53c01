//! The files of another machine, fetched in batches so that a slow link costs few round trips.
//!
//! A reader runs over what has been fetched, and what it missed is noted. It runs again until it misses nothing.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::io::{Error, ErrorKind, Read, Result};
use std::time::{Duration, SystemTime};

use super::{Entry, Files, MAX_BYTES, MAX_NAMES, Permissions, too_large, too_many};

/// Displayed, it is a line for `Fetched::SCRIPT`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Request {
    verb: &'static str,
    pub path: String,
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} {}", self.verb, self.path)
    }
}

#[derive(Default)]
pub struct Fetched {
    /// An error is the other machine's own message.
    answers: HashMap<Request, std::result::Result<Vec<u8>, String>>,
    asked: RefCell<BTreeSet<Request>>,
}

impl Fetched {
    /// For `sh -c`, with the root folder and a mark as its arguments. Each answer ends in the mark and an exit status.
    pub const SCRIPT: &str = include_str!("fetch.sh");

    /// Runs a reader. Returns its result, and all that it asked for.
    pub fn run<T>(&self, reader: impl FnOnce(&Self) -> T) -> (T, BTreeSet<Request>) {
        (reader(self), self.asked.take())
    }

    pub fn has(&self, request: &Request) -> bool {
        self.answers.contains_key(request)
    }

    pub fn add(&mut self, request: Request, output: Vec<u8>, succeeded: bool) {
        let answer = if succeeded { Ok(output) } else { Err(String::from_utf8_lossy(output.trim_ascii()).into()) };
        self.answers.insert(request, answer);
    }

    /// `None` until it has been fetched.
    fn ask(&self, verb: &'static str, path: &str) -> Result<Option<&[u8]>> {
        if path.contains(['\n', '\0']) {
            return Err(Error::new(ErrorKind::InvalidFilename, "its name has a line end or a NUL in it"));
        }
        let request = Request { verb, path: path.into() };
        let answer = self.answers.get(&request);
        self.asked.borrow_mut().insert(request);
        answer.map(|answer| answer.as_deref().map_err(|why| Error::other(why.clone()))).transpose()
    }
}

/// What `stat` prints: the mode in octal, the user, the group and the time of the last change.
fn numbers(status: &str) -> Option<(Permissions, SystemTime)> {
    let [mode, user, group, seconds] = status.split_whitespace().collect::<Vec<_>>().try_into().ok()?;
    let mode = u32::from_str_radix(mode, 8).ok()?;
    let modified = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds.parse().ok()?))?;
    Some((Permissions { mode, user: user.parse().ok()?, group: group.parse().ok()? }, modified))
}

impl Files for Fetched {
    fn entry(&self, real_path: &str) -> Result<Entry> {
        // With this guess a path's later parts are asked for in the same batch.
        let Some(answer) = self.ask("entry", real_path)? else { return Ok(Entry::Folder) };
        match String::from_utf8_lossy(answer).split_once(' ') {
            Some(("link", target)) => Ok(Entry::Link(target.strip_suffix('\n').unwrap_or(target).into())),
            Some(("folder", _)) => Ok(Entry::Folder),
            Some(("file", status)) => Ok(Entry::File { modified: numbers(status).map(|(_, modified)| modified) }),
            Some(("special", _)) => Ok(Entry::Special),
            _ => Err(ErrorKind::NotFound.into()),
        }
    }

    fn contents(&self, real_path: &str) -> Result<Vec<u8>> {
        let bytes = self.ask("contents", real_path)?.ok_or(ErrorKind::NotFound)?;
        if bytes.len() as u64 > MAX_BYTES { Err(too_large()) } else { Ok(bytes.to_vec()) }
    }

    fn names(&self, real_path: &str) -> Result<Vec<String>> {
        let listing = String::from_utf8_lossy(self.ask("names", real_path)?.unwrap_or_default());
        let names: Vec<String> = listing.lines().map(String::from).collect();
        if names.len() > MAX_NAMES { Err(too_many()) } else { Ok(names) }
    }

    /// Large files are read only for the versions in them, which a Node tells.
    fn open(&self, _: &str) -> Result<Box<dyn Read>> {
        Err(ErrorKind::Unsupported.into())
    }

    fn permissions(&self, real_path: &str) -> Result<Permissions> {
        let status = String::from_utf8_lossy(self.ask("status", real_path)?.unwrap_or_default());
        Ok(numbers(&status).ok_or(ErrorKind::InvalidData)?.0)
    }
}
