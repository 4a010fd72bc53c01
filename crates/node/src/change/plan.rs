//! Every byte that a change will write, decided before any is written.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::paths::{self, CONTAINERD_CONFIG, STATE};
use kubeplumb_protocol::{Bundle, Component, Gates, Identity, Reader, Repair, Secrets, containerd};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Intent, encryption};
use crate::disk::{Disk, DiskFile};
use crate::kubeadm::{self, Kubeadm};
use crate::live::{Baseline, sysctl};
use crate::state::{self, Applied};
use crate::{etcd, prerequisites, programs, rotation};

pub struct Target<'a> {
    pub release: u64,
    pub bundle: &'a Bundle,
    pub secrets: &'a Secrets,
    pub repair: &'a Repair,
    /// For an upgrade: where each of Kubernetes' programs is staged, by name.
    pub programs: &'a BTreeMap<String, PathBuf>,
    pub timeout_seconds: u64,
}

pub struct Plan {
    /// `None` removes the file.
    pub writes: BTreeMap<String, Option<DiskFile>>,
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
    pub upgrades: bool,
    /// Once the new etcd has opened its data, the old one may refuse it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub raises_etcd: bool,
    pub renews: bool,
    pub timeout_seconds: u64,
    #[serde(default, skip_serializing_if = "Baseline::is_empty")]
    pub before: Baseline,
    #[serde(default, skip_serializing_if = "Gates::is_empty")]
    pub gates: Gates,
    /// It is the first of its group to take the release, so it is watched for longer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_first: bool,
    /// The ID of the boot to leave, before all else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reboot: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SysctlChange {
    pub old: String,
    pub new: String,
}

impl Plan {
    /// New certificates, with the manifests as they are.
    pub fn renewal(bundle: &Bundle, disk: &dyn Disk, node: &Identity) -> Result<Self> {
        let mut plan = Self::only_files(Kubeadm::new(node).renewed_certificates(bundle)?);
        for reader in Reader::OF_CERTIFICATES {
            if let Reader::StaticPod(component) = reader {
                let path = paths::manifest(component);
                plan.writes
                    .insert(path.clone(), Some(disk.read(&path)?.with_context(|| format!("{path} is missing"))?));
            }
            plan.work.restarts.insert(reader);
        }
        (plan.work.renews, plan.work.timeout_seconds) = (true, 300);
        Ok(plan)
    }

    /// Those of the manifests that it writes.
    pub fn images(&self) -> impl Iterator<Item = String> {
        let manifests = Component::CONTROL_PLANE.into_iter().filter_map(|pod| self.writes.get(&paths::manifest(pod)));
        manifests.filter_map(|entry| match entry {
            Some(DiskFile::File { bytes, .. }) => kubeadm::image_in(str::from_utf8(bytes).ok()?).ok(),
            _ => None,
        })
    }

    pub fn only_files(files: BTreeMap<String, DiskFile>) -> Self {
        Self { writes: files.into_iter().map(|(path, entry)| (path, Some(entry))).collect(), work: Work::default() }
    }

    pub fn new(old: &Applied, target: &Target, intent: &Intent, disk: &dyn Disk, node: &Identity) -> Result<Self> {
        prerequisites::meet(&old.bundle, target.bundle, target.secrets, disk)?;
        let mut next = Applied { release: target.release, bundle: target.bundle.clone(), ..old.clone() };
        next.owes_etcd = intent.defers_etcd;
        let kubeadm = Kubeadm::new(node).at(target.programs.get("kubeadm"));
        let mut wanted = BTreeMap::new();
        for (path, file) in target.bundle.files.iter().filter(|(path, _)| intent.files.contains(*path)) {
            let bytes = target.secrets.bytes(&file.content);
            let bytes = bytes.with_context(|| format!("the secret for {path} is missing, or is not the signed one"))?;
            wanted.insert(path.clone(), DiskFile::file(bytes, file.mode));
        }
        let takes_stage = intent.prove.contains(kubeplumb_protocol::rotation::SETTING);
        let rotated = rotation::writes(&old.bundle, target.bundle, takes_stage, disk, &kubeadm)?;
        let mut raises_etcd = false;
        for component in intent.static_pods() {
            let manifest = kubeadm.manifest(component, target.bundle)?;
            if component == Component::Etcd {
                raises_etcd = etcd::raises_minor(disk, &manifest)?;
            }
            kubeadm::check_mounted_files(&manifest, |path| {
                wanted.contains_key(path)
                    || rotated.contains_key(path)
                    || disk.locate(path).is_file() && !intent.files.contains(path)
            })?;
            wanted.insert(paths::manifest(component), DiskFile::private(manifest));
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
                        DiskFile::File { bytes, .. } => DiskFile::private(bytes),
                        link => link,
                    };
                    writes.insert(format!("{STATE}/overwritten/{}{path}", target.release), Some(copy));
                }
                _ => {}
            }
            let mut entry = wanted.remove(path);
            if let (CONTAINERD_CONFIG, Some(DiskFile::File { bytes, .. })) = (path.as_str(), &mut entry)
                && let Some(original) = next.original_files.get(path)
            {
                // An adopted node's pod network is already installed, wherever that is.
                if old.adopted && !target.bundle.settings.keys().any(|name| name.ends_with(".cni.bin_dir")) {
                    let lines = bytes.split_inclusive(|byte| *byte == b'\n');
                    *bytes = lines.filter(|line| !line.starts_with(b"bin_dir =")).flatten().copied().collect();
                }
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
            let old = sysctl::read(name)?;
            let new = match target.bundle.sysctls.get(name) {
                Some(value) => {
                    next.original_sysctls.entry(name.clone()).or_insert_with(|| old.clone());
                    value.clone()
                }
                None => next.original_sysctls.remove(name).unwrap_or_else(|| old.clone()),
            };
            sysctls.insert(name.clone(), SysctlChange { old, new });
        }

        let mut unmanaged = if intent.renews { kubeadm.renewed_certificates(target.bundle)? } else { BTreeMap::new() };
        if intent.reissues {
            unmanaged.extend(kubeadm.reissued_certificate(target.bundle)?);
        }
        if intent.upgrades {
            unmanaged.extend(kubeadm.upgraded_kubelet_files()?);
            if target.bundle.is_control_plane() {
                unmanaged
                    .extend(with_own_api_server(disk, node)?.map(|entry| (paths::KUBELET_KUBECONFIG.into(), entry)));
            }
            for (name, staged) in target.programs {
                let places = programs::places(name, disk).into_iter();
                unmanaged.extend(places.map(|path| (path, DiskFile::Program(staged.clone()))));
            }
        }
        writes.extend(unmanaged.into_iter().map(|(path, entry)| (path, Some(entry))));

        writes.extend(rotated);
        writes.insert(state::path_of::<Applied>(), Some(DiskFile::private(next.encode())));
        let Intent { mut restarts, state_files, prove, watch_pressure, upgrades, renews, .. } = intent.clone();
        if upgrades && target.bundle.is_control_plane() {
            // etcd stops and starts with the others, as the version that it is.
            let path = paths::manifest(Component::Etcd);
            writes.insert(path.clone(), Some(disk.read(&path)?.with_context(|| format!("{path} is missing"))?));
            restarts.insert(Reader::StaticPod(Component::Etcd));
        }
        let Target { release, timeout_seconds, .. } = *target;
        Ok(Self {
            writes,
            work: Work {
                release,
                sysctls,
                restarts,
                state_files,
                prove,
                watch_pressure,
                upgrades,
                raises_etcd,
                renews,
                reboot: intent.reboot.clone(),
                timeout_seconds,
                ..Work::default()
            },
        })
    }
}

/// The kubelet's kubeconfig, if it names another API server. A kubelet makes a mirror pod before it starts etcd, and
/// another node's API server leaves that request hanging while etcd has no quorum.
fn with_own_api_server(disk: &dyn Disk, node: &Identity) -> Result<Option<DiskFile>> {
    let Some(DiskFile::File { bytes, .. }) = disk.read(paths::KUBELET_KUBECONFIG)? else { return Ok(None) };
    // The parser's own message could quote a key.
    let mut kubeconfig: Value = serde_saphyr::from_slice(&bytes).ok().context("the kubelet's kubeconfig is damaged")?;
    let own = format!("https://{}:6443", node.address);
    let is_other = |server: &&mut Value| {
        ![&*own, "https://127.0.0.1:6443", "https://localhost:6443"].iter().any(|it| **server == *it)
    };
    let Some(server) = kubeconfig.pointer_mut("/clusters/0/cluster/server").filter(is_other) else { return Ok(None) };
    *server = own.into();
    Ok(Some(DiskFile::private(serde_saphyr::to_string(&kubeconfig)?)))
}

fn keep_containerd_settings(original: &DiskFile, ours: &[u8], disk: &dyn Disk) -> Result<String> {
    let hosts = match original {
        DiskFile::File { bytes, .. } => bytes.clone(),
        DiskFile::Link(target) | DiskFile::Program(target) => {
            fs_err::read(disk.locate(&Path::new(CONTAINERD_CONFIG).with_file_name("").join(target).to_string_lossy()))?
        }
    };
    containerd::lay_over(&String::from_utf8_lossy(&hosts), &String::from_utf8_lossy(ours))
        .map_err(|conflict| anyhow!("this host's own {CONTAINERD_CONFIG} cannot be kept: {conflict}"))
}
