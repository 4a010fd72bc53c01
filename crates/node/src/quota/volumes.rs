//! Finds the emptyDirs of pods that have an fsGroup, and puts them in their project.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use kubeplumb_protocol::paths::KUBELET_ROOT;
use nix::libc::{O_NOFOLLOW, O_NONBLOCK, O_PATH, S_ISGID};

use super::{FIRST_PROJECT, kernel};

/// Each level holds descriptors open.
const MAX_DEPTH: usize = 200;

pub struct EmptyDir {
    pub path: PathBuf,
    group: u32,
    present_project: u32,
}

pub fn all() -> io::Result<Vec<EmptyDir>> {
    let mut found = Vec::new();
    for pod in children(&Path::new(KUBELET_ROOT).join("pods"))? {
        found.extend(of_pod(&pod)?);
    }
    Ok(found)
}

pub fn of_pod(pod: &Path) -> io::Result<Vec<EmptyDir>> {
    let look = |path: PathBuf| {
        let metadata = fs::symlink_metadata(&path)?;
        // One that is backed by memory is a mount of its own.
        if !metadata.is_dir() || metadata.dev() != fs::metadata(pod)?.dev() {
            return Ok(None);
        }
        let volume = EmptyDir { present_project: kernel::project_of(File::open(&path)?)?, group: metadata.gid(), path };
        // The kubelet gives it to the fsGroup, and then sets this bit.
        Ok((metadata.mode() & S_ISGID != 0 || volume.is_claimed()).then_some(volume))
    };
    let paths = children(&pod.join("volumes/kubernetes.io~empty-dir"))?;
    paths.into_iter().filter_map(|path| unless_gone(look(path)).transpose()).collect()
}

impl EmptyDir {
    pub fn is_claimed(&self) -> bool {
        self.present_project >= FIRST_PROJECT
    }

    /// It keeps its first one, even if its pod changes its group.
    pub fn project(&self) -> u32 {
        if self.is_claimed() { self.present_project } else { FIRST_PROJECT | self.group }
    }

    /// The second pass is for what a running pod made during the first.
    pub fn claim(&self) -> io::Result<()> {
        (0..2).try_for_each(|_| unless_gone(self.tag(&self.path, None, 0)))
    }

    /// The pod may swap any name for a link or a device meanwhile, so each is pinned before it is opened.
    fn tag(&self, path: &Path, device: Option<u64>, depth: usize) -> io::Result<()> {
        let pin = File::options().read(true).custom_flags(O_PATH | O_NOFOLLOW).open(path)?;
        let metadata = pin.metadata()?;
        if !(metadata.is_dir() || metadata.is_file()) || device.is_some_and(|device| device != metadata.dev()) {
            return Ok(());
        }
        let pinned = PathBuf::from(format!("/proc/self/fd/{}", pin.as_raw_fd()));
        if metadata.is_dir() && depth < MAX_DEPTH {
            for child in children(&pinned)? {
                unless_gone(self.tag(&child, Some(metadata.dev()), depth + 1))?;
            }
        }
        // The folder goes last: it is what says that the volume is done.
        let file = File::options().read(true).custom_flags(O_NONBLOCK).open(pinned)?;
        kernel::set_project(file, self.project(), metadata.is_dir())
    }
}

fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    unless_gone(fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()))
}

/// Pods and their files come and go.
fn unless_gone<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(T::default()),
        other => other,
    }
}
