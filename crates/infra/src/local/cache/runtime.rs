//! Where a containerd and its runc come from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kubeplumb_protocol::runtime::{PROGRAMS, Runtime};
use kubeplumb_spec::{Binaries, Spec};

use super::{Cache, folder_for, release};
use crate::{Architecture, Progress, run};

/// For a spec that names none.
const RUNC: &str = "1.3.4";

impl Cache {
    /// A folder that holds containerd, its shim and runc. The nodes prove their versions.
    pub fn runtime(
        &self,
        spec: &Spec,
        runtime: Runtime,
        architecture: Architecture,
        progress: Progress,
    ) -> Result<PathBuf> {
        let sites = match &spec.binaries {
            Binaries::Folder(folder) => return in_folder(&folder_for(folder, architecture), runtime),
            Binaries::Release { mirror: Some(mirror) } => ["containerd", "runc"].map(|it| format!("{mirror}/{it}")),
            _ => [release::CONTAINERD, release::RUNC].map(String::from),
        };
        let runtime = Runtime { runc: runtime.runc.or(Some(RUNC)), ..runtime };
        self.entry(&format!("{}-{architecture}-{}", runtime.name(), run::short_digest(&sites[0])), |folder| {
            let (containerd, runc) = (runtime.containerd, runtime.runc.unwrap_or_default());
            progress(&format!("fetching containerd {containerd} and runc {runc}"));
            release::containerd(&sites[0], (containerd, architecture), folder)
                .and_then(|()| release::runc(&sites[1], (runc, architecture), folder))
                .with_context(|| format!("cannot get containerd {containerd} (see `binaries`)"))
        })
    }
}

/// A folder for that version, if there is one, lets groups have different ones.
fn in_folder(folder: &Path, runtime: Runtime) -> Result<PathBuf> {
    let own = folder.join(format!("containerd-{}", runtime.containerd));
    let folder = if own.is_dir() { own } else { folder.into() };
    let missing = Vec::from_iter(PROGRAMS.into_iter().filter(|name| !folder.join(name).is_file()));
    ensure!(
        missing.is_empty(),
        "{} lacks {}, for `containerd.version`: add them",
        folder.display(),
        missing.join(", ")
    );
    Ok(folder)
}
