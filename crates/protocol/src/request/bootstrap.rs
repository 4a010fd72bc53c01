//! What a machine is given to become a node.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Staged;
use crate::paths::PKI;
use crate::rotation::Rotation;
use crate::{Bundle, Identity, SecretValue, Secrets, Trust};

const SHARED_PKI: [&str; 8] =
    ["ca.crt", "ca.key", "sa.pub", "sa.key", "front-proxy-ca.crt", "front-proxy-ca.key", "etcd/ca.crt", "etcd/ca.key"];

/// Installs the packages, units and kernel settings that a node needs.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Prepare {
    /// For the package manager.
    pub proxy_variables: Vec<(String, String)>,
    pub data_volume: Option<String>,
    /// On a cloud, the data volume is the one blank disk of this size.
    pub data_gib: Option<u64>,
    /// By program.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub data_folders: BTreeMap<String, String>,
    pub flannel: bool,
}

/// Every machine becomes a node by this, whether the command line sends it or a cloud's worker gathers it.
#[derive(Serialize, Deserialize)]
pub struct BootstrapData {
    /// The machine finds its own `provider_id`.
    pub identity: Identity,
    pub trust: Trust,
    pub release: u64,
    pub bundle: Bundle,
    pub secrets: Secrets,
    pub programs: Staged,
    pub timeout_seconds: u64,
    pub ignored_preflight_errors: Vec<String>,
    /// For the node's balancer. Without any, it runs none.
    pub api_servers: BTreeSet<IpAddr>,
    /// Without one, only the programs and the bundle are written, ahead of the join.
    pub role: Option<Role>,
}

#[derive(Serialize, Deserialize)]
pub enum Role {
    /// `documents` are the provider's own, for kubeadm. With `restores`, a rehearsal has left etcd's data ready.
    Init { documents: Vec<Value>, files: BTreeMap<String, SecretValue>, restores: bool },
    /// `files` are those at `shared_paths`, so a worker has none. `user` is as in a kubeconfig.
    Join { endpoint: String, ca_base64: String, user: Value, files: BTreeMap<String, SecretValue> },
}

impl Role {
    pub fn files(&self) -> &BTreeMap<String, SecretValue> {
        let (Self::Init { files, .. } | Self::Join { files, .. }) = self;
        files
    }
}

/// For a node that already runs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Takeover {
    pub identity: Identity,
    pub bundle: Bundle,
    pub secrets: Secrets,
    /// Its /configz, as an admin has just read it.
    pub kubelet: Value,
    pub trust: Trust,
}

/// What control-plane nodes must have in common, and no bundle holds.
pub fn shared_paths(bundle: &Bundle) -> Vec<String> {
    let encryption = bundle.settings.get(Bundle::ENCRYPTION).and_then(|setting| setting.declared.as_str());
    let encryption = encryption.filter(|path| !bundle.files.contains_key(*path)).map(String::from);
    let rotation = Rotation::of(bundle).into_iter().flat_map(Rotation::paths).map(String::from);
    SHARED_PKI.iter().map(|name| format!("{PKI}/{name}")).chain(encryption).chain(rotation).collect()
}
