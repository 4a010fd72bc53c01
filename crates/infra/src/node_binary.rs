//! The kubeplumb that nodes get: `kubeplumb-node` from beside this program, or else this program itself.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use kubeplumb_protocol::{file_digest, version};

use crate::run;

/// A file for machines.
#[derive(Clone)]
pub struct Artifact {
    pub path: PathBuf,
    pub digest: String,
}

impl Artifact {
    pub fn at(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        Ok(Self { digest: file_digest(&path)?, path })
    }
}

/// This path holds also in a child process, and after the program's file has been replaced.
pub(crate) fn running() -> PathBuf {
    format!("/proc/{}/exe", std::process::id()).into()
}

pub(crate) fn path() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let beside = std::env::current_exe().unwrap_or_default().with_file_name("kubeplumb-node");
        let printed = run::output(Command::new(&beside).arg("--version")).unwrap_or_default();
        if printed.split_whitespace().last() == Some(version::own()) { beside } else { running() }
    });
    &PATH
}

pub fn node_binary() -> Result<Artifact> {
    static ARTIFACT: LazyLock<Result<Artifact>> = LazyLock::new(|| Artifact::at(path()));
    ARTIFACT.as_ref().cloned().map_err(|error| anyhow!("{error:#}"))
}
