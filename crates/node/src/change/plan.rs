//! Every byte that a change will write, decided before any is written.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use kubeplumb_bundle::format::Document;
use kubeplumb_bundle::paths::{self, CONTAINERD_CONFIG, STATE};
use kubeplumb_bundle::{Bundle, Component, Reader, Repair, Secrets, containerd};
use serde::{Deserialize, Serialize};

use super::{Intent, encryption};
use crate::disk::{Disk, Entry};
use crate::state::{self, Applied};

pub struct Target<'a> {
    pub release: u64,
    pub bundle: &'a Bundle,
    pub secrets: &'a Secrets,
    pub repair: &'a Repair,
    pub timeout_seconds: u64,
}

/// What planning asks of the node, besides its files.
pub trait Surroundings {
    fn sysctl(&self, name: &str) -> Result<String>;
    fn manifest(&self, component: Component, bundle: &Bundle) -> Result<String>;
}

pub struct Plan {
    /// `None` removes the file.
    pub writes: BTreeMap<String, Option<Entry>>,
    pub work: Work,
}

/// What is owed besides the files. The journal keeps it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Work {
    pub release: u64,
    pub sysctls: BTreeMap<String, SysctlChange>,
    pub restarts: BTreeSet<Reader>,
    pub state_files: BTreeSet<String>,
    pub prove: BTreeSet<String>,
    pub watch_pressure: bool,
    pub timeout_seconds: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SysctlChange {
    pub old: String,
    pub new: String,
}

impl Plan {
    pub fn new(
        old: &Applied,
        target: &Target,
        intent: &Intent,
        disk: &dyn Disk,
        node: &dyn Surroundings,
    ) -> Result<Self> {
        let mut next = Applied { release: target.release, bundle: target.bundle.clone(), ..old.clone() };
        let mut wanted = BTreeMap::new();
        for (path, file) in target.bundle.files.iter().filter(|(path, _)| intent.files.contains(*path)) {
            let bytes = target.secrets.bytes(&file.content);
            let bytes = bytes.with_context(|| format!("the secret for {path} is missing, or is not the signed one"))?;
            wanted.insert(path.clone(), Entry::file(bytes, file.mode));
        }
        for component in intent.static_pods() {
            let manifest = node.manifest(component, target.bundle)?;
            crate::kubeadm::check_mounted_files(&manifest, |path| {
                wanted.contains_key(path) || disk.locate(path).is_file() && !intent.files.contains(path)
            })?;
            wanted.insert(paths::manifest(component), Entry::private(manifest));
        }
        encryption::check(&old.bundle, target, disk)?;

        let mut writes = BTreeMap::new();
        for path in &intent.files {
            let present = disk.read(path)?;
            match (old.managed.get(path), present) {
                (None, Some(original)) => {
                    next.original_files.insert(path.clone(), original);
                }
                (Some(written), Some(edited)) if edited.fingerprint() != *written => {
                    let copy = match edited {
                        Entry::File { bytes, .. } => Entry::private(bytes),
                        link => link,
                    };
                    writes.insert(format!("{STATE}/overwritten/{}{path}", target.release), Some(copy));
                }
                _ => {}
            }
            let mut entry = wanted.remove(path);
            if let (CONTAINERD_CONFIG, Some(Entry::File { bytes, .. })) = (path.as_str(), &mut entry)
                && let Some(original) = next.original_files.get(path)
            {
                *bytes = keep_containerd_settings(original, bytes, disk)?.into();
            }
            match &entry {
                Some(entry) => next.managed.insert(path.clone(), entry.fingerprint()),
                None => next.managed.remove(path),
            };
            writes.insert(path.clone(), entry.or_else(|| next.original_files.remove(path)));
        }

        let mut sysctls = BTreeMap::new();
        for name in &intent.sysctls {
            let old = node.sysctl(name)?;
            let new = match target.bundle.sysctls.get(name) {
                Some(value) => {
                    next.original_sysctls.entry(name.clone()).or_insert_with(|| old.clone());
                    value.clone()
                }
                None => next.original_sysctls.remove(name).unwrap_or_else(|| old.clone()),
            };
            sysctls.insert(name.clone(), SysctlChange { old, new });
        }

        writes.insert(state::path_of::<Applied>(), Some(Entry::private(next.encode())));
        let Intent { restarts, state_files, prove, watch_pressure, .. } = intent.clone();
        let Target { release, timeout_seconds, .. } = *target;
        Ok(Self {
            writes,
            work: Work { release, sysctls, restarts, state_files, prove, watch_pressure, timeout_seconds },
        })
    }
}

fn keep_containerd_settings(original: &Entry, ours: &[u8], disk: &dyn Disk) -> Result<String> {
    let hosts = match original {
        Entry::File { bytes, .. } => bytes.clone(),
        Entry::Link(target) => {
            fs_err::read(disk.locate(&Path::new(CONTAINERD_CONFIG).with_file_name("").join(target).to_string_lossy()))?
        }
    };
    containerd::lay_over(&String::from_utf8_lossy(&hosts), &String::from_utf8_lossy(ours))
        .map_err(|conflict| anyhow!("this host's own {CONTAINERD_CONFIG} cannot be kept: {conflict}"))
}
