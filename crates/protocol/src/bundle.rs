//! Everything that one group's nodes are given.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::cloud::Platform;
use crate::format::Document;
use crate::rotation::{self, Rotation};
use crate::{Component, Probe, Reader, Setting, paths, sha256};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Bundle {
    pub group: String,
    pub files: BTreeMap<String, File>,
    /// A digest of all that goes into each manifest; kubeadm makes the manifest on the node.
    pub static_pods: BTreeMap<Component, String>,
    pub sysctls: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub settings: BTreeMap<String, Setting>,
}

impl Document for Bundle {
    const NAME: &'static str = "bundle";
    const FORMAT: u32 = 1;
}

impl Bundle {
    /// Kubernetes refuses a ConfigMap or Secret that holds more.
    pub const MAX_BYTES: usize = 1 << 20;
    pub const VERSION: &str = "kubernetes";
    pub const ENCRYPTION: &str = "apiServer.flags.encryption-provider-config";
    pub const ETCD_TAG: &str = "images.etcdTag";
    /// How the names of those settings start.
    pub const SERVED_NAMES: &str = "certSANs.";
    pub const DATA_FOLDERS: &str = "machine.dataFolders.";
    pub const VIRTUAL_IP: &str = "virtualIP";

    /// A stored bundle must encode to the bytes that were signed, so a later field is left out while it is empty.
    pub fn reference(&self) -> BundleRef {
        BundleRef { group: self.group.clone(), digest: sha256(self.encode()) }
    }

    /// In full, such as `1.34.3`.
    pub fn version(&self) -> Option<&str> {
        self.settings.get(Self::VERSION)?.declared.as_str()
    }

    /// `None` where kubeadm chooses it, and for workers.
    pub fn etcd_tag(&self) -> Option<&str> {
        self.generated(paths::CLUSTER_CONFIGURATION, "imageTag: ")
    }

    pub fn sandbox_image(&self) -> Option<&str> {
        self.generated(paths::CONTAINERD_CONFIG, "sandbox_image = ")
    }

    fn generated(&self, path: &str, start: &str) -> Option<&str> {
        Some(self.text(path)?.lines().find_map(|line| line.trim_start().strip_prefix(start))?.trim_matches('"'))
    }

    /// In seconds, if the spec gives one.
    pub fn certificate_validity(&self) -> Option<u64> {
        self.settings.values().find_map(|setting| match setting.probe {
            Probe::CertificateValidity { seconds } => Some(seconds),
            _ => None,
        })
    }

    pub fn virtual_ip(&self) -> Option<&str> {
        self.settings.get(Self::VIRTUAL_IP)?.declared.as_str()
    }

    /// Those of the settings that are on by default in a new cluster, and that it has on.
    pub fn safeguards(&self) -> BTreeSet<String> {
        let is_on = |name: &&str| self.settings.get(*name).is_some_and(|setting| setting.declared == true);
        ["kubelet.serverTLSBootstrap", crate::network_policy::SETTING]
            .into_iter()
            .filter(is_on)
            .map(String::from)
            .collect()
    }

    pub fn is_dual_stack(&self) -> bool {
        self.settings.values().any(|setting| matches!(setting.probe, Probe::Ipv6Pods | Probe::Ipv6Address))
    }

    /// The cloud that its nodes are on.
    pub fn platform(&self) -> Option<&Platform> {
        self.settings.values().find_map(|setting| match &setting.probe {
            Probe::ProviderId(platform) => Some(platform),
            _ => None,
        })
    }

    /// Their digests.
    pub fn image_archives(&self) -> BTreeSet<&String> {
        let archives = self.settings.values().filter_map(|setting| match &setting.probe {
            Probe::Image { archive, .. } => Some(archive),
            _ => None,
        });
        archives.collect()
    }

    pub fn has_secrets(&self) -> bool {
        self.files.values().any(|file| matches!(file.content, Content::Secret(_)))
    }

    pub fn is_control_plane(&self) -> bool {
        !self.static_pods.is_empty()
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        match &self.files.get(path)?.content {
            Content::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The bytes of emptyDir space that each fsGroup may use.
    pub fn empty_dir_quota(&self) -> Option<u64> {
        self.settings.values().find_map(|setting| match setting.probe {
            Probe::EmptyDirQuota { bytes } => Some(bytes),
            _ => None,
        })
    }

    pub fn is_read_by(&self, reader: &Reader) -> bool {
        self.files.values().any(|file| file.readers.contains(reader))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BundleRef {
    pub group: String,
    /// SHA-256 of the encoded bundle.
    pub digest: String,
}

impl BundleRef {
    /// The name of its ConfigMap and Secret. Short enough to be a label's value.
    pub fn name(&self) -> String {
        format!("{}-{:.20}", self.group, self.digest)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub content: Content,
    pub mode: u32,
    pub readers: BTreeSet<Reader>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Content {
    Text(String),
    Binary(#[serde(with = "base64_text")] Vec<u8>),
    /// A salted digest, which is also its key among the group's `Secrets`.
    Secret(String),
}

impl From<Vec<u8>> for Content {
    fn from(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(|error| Self::Binary(error.into_bytes()), Self::Text)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    pub key: String,
    pub value: Option<String>,
    pub effect: String,
}

impl Taint {
    /// What a setting declares of a taint that the Node must not have.
    pub const ABSENT: &str = "absent";

    /// The one that kubeadm gives a control-plane node.
    pub fn of_control_plane() -> Self {
        Self { key: "node-role.kubernetes.io/control-plane".into(), value: None, effect: "NoSchedule".into() }
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value.as_deref() {
            None | Some("") => write!(f, "{}:{}", self.key, self.effect),
            Some(value) => write!(f, "{}={value}:{}", self.key, self.effect),
        }
    }
}

pub mod base64_text {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl Rotation {
    pub fn of(bundle: &Bundle) -> Option<&Self> {
        match &bundle.settings.get(rotation::SETTING)?.probe {
            Probe::Rotation(rotation) => Some(rotation),
            _ => None,
        }
    }
}
