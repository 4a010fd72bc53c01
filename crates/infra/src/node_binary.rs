//! The kubeplumb that nodes get: `kubeplumb-node` from beside this program, or else this program itself.
//! Another architecture's is in the package's `lib/kubeplumb`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, anyhow, ensure};
use kubeplumb_protocol::{file_digest, version};

use crate::{Architecture, run};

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

/// It cannot be asked for its version here, so its name has that.
pub(crate) fn foreign_path(architecture: Architecture) -> Result<PathBuf> {
    let name = format!("lib/kubeplumb/kubeplumb-node-{}-{architecture}", version::own());
    let path = std::env::current_exe()?.ancestors().nth(2).unwrap_or("/".as_ref()).join(name);
    let advice = "install kubeplumb's .deb or tarball, which have that file";
    ensure!(path.is_file(), "its architecture is {architecture}, for which {} is missing: {advice}", path.display());
    Ok(path)
}

pub fn node_binary(architecture: Architecture) -> Result<Artifact> {
    static OWN: LazyLock<Result<Artifact>> = LazyLock::new(|| Artifact::at(path()));
    if architecture != Architecture::OWN {
        return Artifact::at(foreign_path(architecture)?);
    }
    OWN.as_ref().cloned().map_err(|error| anyhow!("{error:#}"))
}
