//! What nodes are made from, fetched or built once and shared by every cluster.

mod conda;
mod debian;
mod etcd;
mod images;
mod kubernetes;
mod oci;
mod release;
mod runtime;
pub mod seed;

use std::fs::File;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kubeplumb_protocol::runtime::Runtime;
use kubeplumb_spec::{Provider, Spec};
use serde::{Deserialize, Serialize};

use self::kubernetes::Source;
use crate::run::{self, if_found};
use crate::{Architecture, Progress};

pub use self::debian::KEYRING;
pub use self::kubernetes::newest_minor;

/// Raise it when the same inputs should give other images.
const RECIPE: u32 = 2;

/// The cache entries that a cluster's machines read while they run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Layers {
    system: PathBuf,
    kubernetes: PathBuf,
}

impl Layers {
    pub fn exist(&self) -> bool {
        self.system.exists() && self.kubernetes.exists()
    }

    pub fn debian(&self) -> PathBuf {
        debian::root(&self.system)
    }

    pub fn programs(&self) -> PathBuf {
        self.kubernetes.join("programs")
    }

    pub fn images(&self) -> PathBuf {
        self.kubernetes.join("containerd")
    }
}

pub struct Cache {
    root: PathBuf,
}

impl Cache {
    pub fn at(root: PathBuf) -> Self {
        // The daemons that are told these paths work in another folder.
        Self { root: std::path::absolute(&root).unwrap_or(root) }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn holds_debian(&self) -> bool {
        [debian::system_entry(), debian::etcd_entry()].iter().all(|entry| self.root.join(entry).exists())
    }

    pub fn check_source(&self, spec: &Spec) -> Result<()> {
        Source::of(spec).check()
    }

    pub fn resolve_version(&self, spec: &Spec) -> Result<String> {
        Source::of(spec).resolve(self, spec.kubernetes)
    }

    /// Fills the cache with all that new machines need.
    pub fn fetch(&self, spec: &Spec, version: &str, progress: Progress) -> Result<()> {
        for containerd in spec.groups.iter().map(|group| &group.containerd) {
            let runtime = containerd
                .version
                .as_deref()
                .map(|it| Runtime { containerd: it, runc: containerd.runc_version.as_deref() });
            runtime.map(|runtime| self.runtime(spec, runtime, Architecture::OWN, progress)).transpose()?;
        }
        match spec.provider {
            Provider::Local { .. } => self.fill(spec, version, progress).map(drop),
            _ => self.programs(spec, version, Architecture::OWN, progress).map(drop),
        }
    }

    /// A folder that holds kubeadm, the kubelet and kubectl. `local` machines also get an archive of the images.
    pub fn programs(
        &self,
        spec: &Spec,
        version: &str,
        architecture: Architecture,
        progress: Progress,
    ) -> Result<(PathBuf, Option<PathBuf>)> {
        if matches!(spec.provider, Provider::Local { .. }) {
            let (folder, _) = self.with_images("upgrade", spec, version, progress, |_, _| Ok(()))?;
            return Ok((folder.join("programs/usr/bin"), Some(folder.join(seed::ARCHIVE))));
        }
        let folder = Source::of(spec).on(architecture).fetch(self, version, progress)?.folder;
        // Another architecture's cannot run here. Its host is asked instead.
        if architecture == Architecture::OWN {
            let found = run::version_of(&folder.join("kubelet"))?;
            ensure!(found == version, "the kubelet in {} is version {found}, not {version}", folder.display());
        }
        Ok((folder, None))
    }

    pub(crate) fn fill(&self, spec: &Spec, version: &str, progress: Progress) -> Result<Layers> {
        let (kubernetes, system) = self.with_images("node", spec, version, progress, seed::grow)?;
        Ok(Layers { system, kubernetes })
    }

    /// Returns the entry, and Debian's. `finish` gets Debian's tree and the entry's folder.
    fn with_images(
        &self,
        kind: &str,
        spec: &Spec,
        version: &str,
        progress: Progress,
        finish: fn(&Path, &Path) -> Result<()>,
    ) -> Result<(PathBuf, PathBuf)> {
        let source = Source::of(spec);
        // First, because it is the step that a spec can get wrong.
        let programs = source.fetch(self, version, progress)?;
        let system = debian::system(self, progress)?;
        let inputs = format!("{RECIPE} {} {}", debian::system_entry(), programs.identity);
        let name = format!("{kind}-{version}-{}", run::short_digest(inputs));
        let entry = self.entry(&name, |folder| {
            let references = programs.image_references(version)?;
            let inputs = images::Inputs {
                debian: &debian::root(&system),
                kubernetes: &programs.folder,
                etcd: &etcd::programs(self, spec, version, &system, progress)?,
                coredns: &source.coredns(self, &references, progress)?,
            };
            progress(&format!("building the images of Kubernetes {version}"));
            programs.install(&folder.join("programs"))?;
            images::build(&inputs, version, &references, &folder.join(seed::ARCHIVE))?;
            finish(inputs.debian, folder)
        })?;
        Ok((entry, system))
    }

    /// An entry exists only once it is whole. Whoever comes second waits for the first.
    fn entry(&self, name: &str, build: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let entry = self.root.join(name);
        if entry.exists() {
            return Ok(entry);
        }
        let _lock = self.lock(name)?;
        if !entry.exists() {
            let partial = self.root.join(format!(".{name}.partial"));
            if_found(fs_err::remove_dir_all(&partial))?;
            // Debian's tree holds setuid programs, which the host's other users must not reach.
            std::fs::DirBuilder::new().mode(0o700).create(&partial)?;
            if let Err(error) = build(&partial) {
                fs_err::remove_dir_all(&partial).ok();
                return Err(error);
            }
            nix::unistd::syncfs(File::open(&partial)?).context("cannot write the cache to disk")?;
            fs_err::rename(partial, &entry)?;
        }
        Ok(entry)
    }

    fn lock(&self, name: &str) -> Result<File> {
        let path = self.root.join(".locks").join(name);
        fs_err::create_dir_all(&path)?;
        run::lock(&path)
    }
}

/// Whether hosts of another architecture than this program's can get a kubeplumb and Kubernetes' programs.
pub(crate) fn check_foreign(spec: &Spec, architecture: Architecture) -> Result<()> {
    if architecture == Architecture::OWN {
        return Ok(());
    }
    crate::node_binary::foreign_path(architecture).and_then(|_| Source::of(spec).on(architecture).check())
}

/// Of `binaries.folder`.
fn folder_for(folder: &Path, architecture: Architecture) -> PathBuf {
    if architecture == Architecture::OWN { folder.into() } else { folder.join(architecture.to_string()) }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[test]
    fn a_failed_build_leaves_no_entry_and_rivals_build_once() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(folder.path().join("cache"));
        let failure = cache.entry("thing", |partial| {
            fs_err::write(partial.join("half"), "")?;
            anyhow::bail!("no network")
        });
        assert_eq!(failure.unwrap_err().to_string(), "no network");

        let builds = AtomicU32::new(0);
        let build = |partial: &Path| {
            builds.fetch_add(1, Ordering::Relaxed);
            Ok(fs_err::write(partial.join("whole"), "")?)
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let entry = cache.entry("thing", build).unwrap();
                    assert!(entry.join("whole").exists() && !entry.join("half").exists());
                });
            }
        });
        assert_eq!(builds.into_inner(), 1);
    }
}
