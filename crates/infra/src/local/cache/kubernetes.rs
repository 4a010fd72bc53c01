//! Where Kubernetes's programs, and CoreDNS, come from.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use kubeplumb_spec::{Binaries, Provider, Spec, Version};

use super::{Cache, conda, folder_for, release};
use crate::local::layout::IMAGE_REPOSITORY;
use crate::run::{self, version_of};
use crate::{Architecture, Progress};

const ON_NODES: [&str; 3] = ["kubeadm", "kubelet", "kubectl"];
const PROGRAMS: [&str; 7] =
    ["kubeadm", "kubelet", "kubectl", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"];
const NEWEST_IN_CONDA_FORGE: u32 = 34;
const NEWEST_RELEASE: u32 = 36;
const CONDA_FORGE: Source =
    Source { place: Place::CondaForge, needed: &PROGRAMS, conda: Conda::Never, architecture: Architecture::OWN };

/// Of the source that local nodes have by default. Of releases, it is the newest that has a catalog.
pub fn newest_minor() -> u32 {
    if conda::is_available() { NEWEST_IN_CONDA_FORGE } else { NEWEST_RELEASE }
}

pub struct Source<'a> {
    place: Place<'a>,
    needed: &'static [&'static str],
    conda: Conda,
    architecture: Architecture,
}

/// When conda-forge replaces `place`. Its patches are old, which matters little only on local nodes.
#[derive(Clone, Copy)]
enum Conda {
    Never,
    Always,
    AsFallback,
}

enum Place<'a> {
    Folder(PathBuf),
    CondaForge,
    Release(&'a str),
}

pub struct Programs {
    pub folder: PathBuf,
    /// Changes when the programs do.
    pub identity: String,
}

impl<'a> Source<'a> {
    pub fn of(spec: &'a Spec) -> Self {
        Self::new(spec, release::KUBERNETES, conda::is_available())
    }

    fn new(spec: &'a Spec, site: &'a str, has_micromamba: bool) -> Self {
        let is_local = matches!(spec.provider, Provider::Local { .. });
        let place = match &spec.binaries {
            Binaries::Folder(folder) => Place::Folder(folder.clone()),
            Binaries::CondaForge => Place::CondaForge,
            Binaries::Automatic | Binaries::Release { mirror: None } => Place::Release(site),
            Binaries::Release { mirror: Some(mirror) } => Place::Release(mirror.trim_end_matches('/')),
        };
        // Only local nodes need the programs that others get as images.
        let needs_all = is_local || matches!(place, Place::CondaForge);
        let conda = match spec.binaries {
            Binaries::Automatic if has_micromamba && is_local => Conda::Always,
            Binaries::Automatic if has_micromamba => Conda::AsFallback,
            _ => Conda::Never,
        };
        Self { place, needed: if needs_all { &PROGRAMS } else { &ON_NODES }, conda, architecture: Architecture::OWN }
    }

    pub fn on(self, architecture: Architecture) -> Self {
        if architecture == self.architecture {
            return self;
        }
        let place = match self.place {
            Place::Folder(folder) => Place::Folder(folder_for(&folder, architecture)),
            other => other,
        };
        Self { place, needed: &ON_NODES, conda: Conda::Never, architecture }
    }

    /// During an upgrade, the minor that is fetched may not be the spec's.
    fn conda_for(&self, minor: Option<u32>) -> Conda {
        if minor.is_some_and(|minor| minor <= NEWEST_IN_CONDA_FORGE) { self.conda } else { Conda::Never }
    }

    pub fn check(&self) -> Result<()> {
        match &self.place {
            Place::Folder(folder) => {
                let missing: Vec<&str> =
                    self.needed.iter().copied().filter(|name| !folder.join(name).is_file()).collect();
                ensure!(missing.is_empty(), "{} lacks {}: add them", folder.display(), missing.join(", "));
            }
            Place::CondaForge => {
                let own = Architecture::OWN;
                ensure!(self.architecture == own, "conda-forge serves only {own} hosts: change `binaries`");
                ensure!(conda::is_available(), "conda-forge needs micromamba: install it, or change `binaries`");
            }
            Place::Release(_) => {}
        }
        Ok(())
    }

    pub fn resolve(&self, cache: &Cache, wanted: Version) -> Result<String> {
        match self.conda_for(Some(wanted.minor)) {
            Conda::Never => self.resolve_here(cache, wanted),
            Conda::Always => CONDA_FORGE.resolve_here(cache, wanted),
            Conda::AsFallback => self
                .resolve_here(cache, wanted)
                .or_else(|error| CONDA_FORGE.resolve_here(cache, wanted).context(format!("{error:#}"))),
        }
    }

    fn resolve_here(&self, cache: &Cache, wanted: Version) -> Result<String> {
        let known = wanted.patch.or_else(|| self.newest_cached_patch(cache, wanted.minor));
        let found = match (&self.place, known) {
            (Place::Folder(folder), _) => self.check().and_then(|()| version_of(&folder.join("kubelet"))),
            (_, Some(patch)) => Ok(format!("1.{}.{patch}", wanted.minor)),
            (Place::CondaForge, None) => conda::newest_kubernetes(cache, wanted.minor),
            (Place::Release(site), None) => release::newest_kubernetes(site, wanted.minor),
        };
        let found = found.with_context(|| format!("cannot find Kubernetes {wanted} in {self}"))?;
        let patch: Option<u32> = found.strip_prefix(&format!("1.{}.", wanted.minor)).and_then(|it| it.parse().ok());
        ensure!(
            patch.is_some() && (wanted.patch.is_none() || wanted.patch == patch),
            "the spec asks for Kubernetes {wanted}, but {self} has `{}`: change `kubernetes` or `binaries`",
            found.escape_debug()
        );
        Ok(found)
    }

    fn entry_name(&self, version: &str) -> String {
        let kind = if self.needed == PROGRAMS { "kubernetes" } else { "kubeadm" };
        let foreign = (self.architecture != Architecture::OWN).then(|| format!("{}-", self.architecture));
        format!("{}{kind}-{}-{version}", foreign.unwrap_or_default(), run::short_digest(self.to_string()))
    }

    /// With this, a second cluster needs no network.
    fn newest_cached_patch(&self, cache: &Cache, minor: u32) -> Option<u32> {
        let prefix = self.entry_name(&format!("1.{minor}."));
        let names = fs_err::read_dir(cache.root()).ok()?.flatten().map(|entry| entry.file_name());
        names.filter_map(|name| name.to_str()?.strip_prefix(&prefix)?.parse().ok()).max()
    }

    pub fn fetch(&self, cache: &Cache, version: &str, progress: Progress) -> Result<Programs> {
        match self.conda_for(version.split('.').nth(1).and_then(|minor| minor.parse().ok())) {
            Conda::Never => self.fetch_here(cache, version, progress),
            Conda::Always => CONDA_FORGE.fetch_here(cache, version, progress),
            Conda::AsFallback => self.fetch_or_fall_back(cache, version, progress),
        }
    }

    fn fetch_or_fall_back(&self, cache: &Cache, version: &str, progress: Progress) -> Result<Programs> {
        // An upgrade fetches once for each node, and one warning is enough.
        static WARNED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

        let is_cached = |source: &Source| cache.root().join(source.entry_name(version)).exists();
        // Staying with a cached fallback gives every node the same programs, and waits for no unreachable site.
        let (programs, cause) = if !is_cached(self) && is_cached(&CONDA_FORGE) {
            (CONDA_FORGE.fetch_here(cache, version, progress)?, "the cache has only that build".to_owned())
        } else {
            match self.fetch_here(cache, version, progress) {
                Err(error) => {
                    let cause = format!("{error:#}");
                    (CONDA_FORGE.fetch_here(cache, version, progress).context(cause.clone())?, cause)
                }
                fetched => return fetched,
            }
        };
        if WARNED.lock().expect("no holder panics").insert(programs.folder.clone()) {
            progress(&format!(
                "warning: Kubernetes {version} comes from conda-forge, whose patches are old ({cause}); \
                 `binaries: release` or a mirror gives the official one"
            ));
        }
        Ok(programs)
    }

    fn fetch_here(&self, cache: &Cache, version: &str, progress: Progress) -> Result<Programs> {
        let name = self.entry_name(version);
        let download = |get: &dyn Fn(&Path) -> Result<()>| {
            let folder = cache.entry(&name, |folder| {
                progress(&format!("fetching Kubernetes {version} from {self}"));
                get(folder).with_context(|| format!("cannot get Kubernetes {version} from {self} (see `binaries`)"))
            })?;
            Ok(Programs { folder, identity: name.clone() })
        };
        match &self.place {
            Place::Folder(folder) => {
                let stamps = PROGRAMS.iter().chain(&["coredns"]).map(|name| {
                    fs_err::metadata(folder.join(name)).ok().map(|found| (found.len(), found.modified().ok()))
                });
                let identity = format!("{name} {:?}", stamps.collect::<Vec<_>>());
                self.check().map(|()| Programs { folder: folder.to_path_buf(), identity })
            }
            Place::CondaForge => download(&|folder| {
                self.check()?;
                let [server, client] = ["server", "client"].map(|part| format!("kubernetes-{part}=={version}"));
                conda::install(cache, &[&server, &client], &PROGRAMS, folder)
            }),
            Place::Release(site) => download(&|folder| {
                self.needed
                    .iter()
                    .try_for_each(|name| release::kubernetes(site, (version, self.architecture), name, folder))
            }),
        }
    }

    pub fn coredns(&self, cache: &Cache, references: &[String], progress: Progress) -> Result<PathBuf> {
        let folder = match &self.place {
            Place::Folder(folder) if folder.join("coredns").is_file() => folder.to_path_buf(),
            _ if conda::is_available() => cache.entry("coredns-conda-forge", |folder| {
                progress("fetching CoreDNS from conda-forge");
                conda::install(cache, &["coredns"], &["coredns"], folder)
            })?,
            _ => {
                let version = references.iter().find_map(|reference| Some(reference.split_once("/coredns:v")?.1));
                let version = version.context("kubeadm names no CoreDNS image")?;
                cache.entry(&format!("coredns-{version}"), |folder| {
                    progress(&format!("fetching CoreDNS {version}"));
                    release::coredns(release::COREDNS, version, folder)
                })?
            }
        };
        Ok(folder.join("coredns"))
    }
}

impl std::fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.place {
            Place::Folder(folder) => folder.display().fmt(f),
            Place::CondaForge => f.write_str("conda-forge"),
            Place::Release(site) => f.write_str(site),
        }
    }
}

impl Programs {
    /// The images that kubeadm will ask for.
    pub fn image_references(&self, version: &str) -> Result<Vec<String>> {
        // An image's tag must not claim a version that its program is not.
        for path in PROGRAMS.iter().filter(|name| !["kubeadm", "kubectl"].contains(name)).map(|it| self.folder.join(it))
        {
            let found = version_of(&path)?;
            ensure!(found == version, "{} is version {found}, not {version}: replace it", path.display());
        }
        let mut kubeadm = Command::new(self.folder.join("kubeadm"));
        kubeadm.args(["config", "images", "list", "--image-repository", IMAGE_REPOSITORY]);
        Ok(run::output(kubeadm.args(["--kubernetes-version", version]))?.lines().map(String::from).collect())
    }

    /// Makes a layer of the nodes' root filesystem.
    pub fn install(&self, layer: &Path) -> Result<()> {
        let programs = ON_NODES.map(|name| self.folder.join(name));
        run::output(Command::new("install").args(["-D", "-t"]).arg(layer.join("usr/bin")).args(programs)).map(drop)
    }
}

#[cfg(test)]
mod tests;
