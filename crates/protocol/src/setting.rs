//! A declared value, and where to read it back.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cloud::{ControllerProbe, Platform};
use crate::{Component, Reader};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setting {
    pub declared: Value,
    pub probe: Probe,
    /// The file on the node that carries it.
    pub file: Option<String>,
    pub readers: BTreeSet<Reader>,
    pub disruption: Disruption,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Probe {
    /// `omits_zero` is for a field that `/configz` leaves out when it is false, 0 or empty.
    KubeletField {
        path: Vec<String>,
        omits_zero: bool,
    },
    Flag {
        reader: Reader,
        name: String,
    },
    Env {
        reader: Reader,
        name: String,
    },
    Mount {
        component: Component,
        host_path: String,
        mount_path: String,
        read_only: bool,
    },
    Containerd {
        path: Vec<String>,
    },
    /// A `hosts.toml`, which containerd reads at each pull.
    Mirror {
        path: String,
    },
    Sysctl {
        name: String,
    },
    File {
        path: String,
    },
    Image {
        name: String,
        /// The digest of the archive that holds it.
        archive: String,
    },
    /// A name in the API server's certificate.
    ServedName {
        name: String,
    },
    /// The tag of the image that a static pod runs.
    ImageTag {
        component: Component,
    },
    EmptyDirQuota {
        bytes: u64,
    },
    DataVolume,
    /// The folder that is mounted at that program's usual one.
    DataFolder {
        program: String,
    },
    VirtualIp,
    /// The Node's IPv6 range for pods.
    Ipv6Pods,
    /// The Node's own, where Nodes get no range.
    Ipv6Address,
    /// Of every Secret in etcd.
    EncryptedSecrets,
    Rotation(Box<crate::rotation::Rotation>),
    KernelModule {
        name: String,
    },
    KubeProxy,
    KubeProxyField {
        path: Vec<String>,
    },
    /// Of the kubelet and the control plane's programs.
    Version,
    ContainerdVersion,
    RuncVersion,
    CertificateValidity {
        seconds: u64,
    },
    Label {
        key: String,
    },
    Taint {
        key: String,
        effect: String,
    },
    ProviderId(Platform),
    /// Whether pods may reach the cloud's metadata service.
    PodMetadata,
    CloudController(ControllerProbe),
    /// A container in `kube-system` that every node runs.
    AddOn {
        container: String,
    },
}

impl Probe {
    /// The controller or the command line sets these, after the node has taken the rest of its bundle.
    pub fn is_set_by_controller(&self) -> bool {
        matches!(
            self,
            Self::Label { .. }
                | Self::Taint { .. }
                | Self::CloudController(_)
                | Self::AddOn { .. }
                | Self::KubeProxyField { .. }
                | Self::Ipv6Pods
        )
    }
}

/// What changing a setting costs, beyond restarting its readers.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Disruption {
    #[default]
    None,
    /// It can put the node under pressure, which shows only in the kubelet's next status.
    Pressure,
    /// Pods must leave, and the kubelet does not start while these files record the old value.
    Drain { state_files: Vec<String> },
}

/// A value as people write it: a string without quotes, anything else as JSON.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) if !text.is_empty() && !text.contains(char::is_control) => text.clone(),
        other => other.to_string(),
    }
}
