//! The replacement of a cluster's keys. Each stage is a release, and holds only what is public.
//!
//! The private keys go to the control plane's disks beside the API, and the signed stage has their digest.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Component::{ApiServer, ControllerManager, Etcd, Scheduler};
use crate::Reader;

/// A bundle has it only while a rotation is under way.
pub const SETTING: &str = "rotation";
/// Holds `NewKeys`, until the rotation ends.
pub const NEW_KEYS: &str = "/etc/kubernetes/pki/rotation.json";
/// The controller manager signs only with a file of one certificate, and `ca.crt` has two meanwhile.
pub const SIGNING_CERTIFICATE: &str = "/etc/kubernetes/pki/rotation-signing.crt";
pub const SIGNING_FLAG: &str = "cluster-signing-cert-file";
/// The new CA, as the old one has signed it. The API server shows it after its own certificate, so that a program
/// which read the old CA at its start goes on working. No server trusts it.
pub const BRIDGE: &str = "/etc/kubernetes/pki/ca-bridge.crt";

/// The authorities, by their files' names among kubeadm's certificates.
pub const CA: &str = "ca";
pub const FRONT_PROXY_CA: &str = "front-proxy-ca";
pub const ETCD_CA: &str = "etcd/ca";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Keys {
    EncryptionKey,
    ServiceAccountKey,
    /// With the other two, since either would let its holder back in or read on.
    Ca,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// The new keys are accepted beside the old.
    Add,
    /// The control plane signs and encrypts with the new ones.
    Switch,
    /// Each kubelet gets new certificates, and new tokens for its pods.
    Refresh,
    Remove,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rotation {
    pub keys: Keys,
    pub stage: Stage,
    /// SHA-256 of the file `NEW_KEYS`.
    pub digest: String,
    /// The new certificates, in PEM.
    pub authorities: BTreeMap<String, String>,
    /// The public half of the new service-account key, in PEM.
    pub token_key: Option<String>,
    /// The new key's name, which etcd shows before each Secret.
    pub encryption_key: Option<String>,
}

/// The private parts, under the same names as in `Rotation`.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewKeys {
    pub authorities: BTreeMap<String, String>,
    pub token_key: Option<String>,
    pub encryption_key: Option<String>,
    pub bridge: Option<String>,
    /// A certificate and key from each old authority, and a token of the old key. The proof is that they work at first,
    /// and are refused in the end.
    pub old_clients: BTreeMap<String, (String, String)>,
    pub old_token: Option<String>,
}

impl Keys {
    pub fn stages(self) -> &'static [Stage] {
        match self {
            Self::EncryptionKey => &[Stage::Add, Stage::Switch, Stage::Remove],
            _ => &[Stage::Add, Stage::Switch, Stage::Refresh, Stage::Remove],
        }
    }

    /// What that stage restarts. A node on which it restarts nothing has no part in it.
    pub fn readers(self, stage: Stage, is_control_plane: bool) -> BTreeSet<Reader> {
        let (kubelet, pods) = match (self, stage) {
            (_, Stage::Refresh) => (true, &[][..]),
            // etcd reads its own certificates for each connection, and its authority only at its start.
            (Self::Ca, Stage::Switch) => (false, &[ApiServer, ControllerManager, Scheduler][..]),
            (Self::Ca, _) => (true, &[Etcd, ApiServer, ControllerManager, Scheduler][..]),
            (Self::ServiceAccountKey, Stage::Switch) => (false, &[ApiServer, ControllerManager][..]),
            _ => (false, &[ApiServer][..]),
        };
        let pods = pods.iter().filter(|_| is_control_plane).map(|&pod| Reader::StaticPod(pod));
        pods.chain(kubelet.then_some(Reader::Kubelet)).collect()
    }
}

impl Stage {
    /// The keys to accept at this stage. The first is the one in use.
    pub fn arrange<T: PartialEq>(self, mut present: Vec<T>, new: T) -> Vec<T> {
        present.retain(|key| *key != new && self != Self::Remove);
        present.insert(if self == Self::Add { present.len() } else { 0 }, new);
        present
    }
}

impl Rotation {
    pub fn has_two_authorities(&self) -> bool {
        self.keys == Keys::Ca && self.stage < Stage::Remove
    }

    /// What a backup must hold for this stage, beside the usual keys.
    pub fn paths(&self) -> impl Iterator<Item = &'static str> {
        [NEW_KEYS].into_iter().chain(self.has_two_authorities().then_some(SIGNING_CERTIFICATE))
    }
}

/// Each certificate or key of a PEM file, with plain line ends and no text around it.
pub fn pem_blocks(text: &str) -> Vec<String> {
    let (mut blocks, mut open) = (Vec::new(), None::<String>);
    for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        if line.starts_with("-----BEGIN ") {
            open = Some(String::new());
        }
        open.iter_mut().for_each(|block| block.extend([line, "\n"]));
        blocks.extend(open.take_if(|_| line.starts_with("-----END ")));
    }
    blocks
}

impl fmt::Display for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::EncryptionKey => "encryption-key",
            Self::ServiceAccountKey => "service-account-key",
            Self::Ca => "ca",
        })
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Add => "add",
            Self::Switch => "switch",
            Self::Refresh => "refresh",
            Self::Remove => "remove",
        })
    }
}

#[test]
fn the_same_blocks_come_from_any_spelling_of_a_file() {
    let block = "-----BEGIN A-----\nYQ==\n-----END A-----\n";
    let odd = format!("\u{feff}{}# a remark\r\n\t{}", block.replace('\n', "\r\n"), block.trim_end());
    assert_eq!(pem_blocks(&odd), [block, block]);
}
