//! What the controller, the command line and an agent tell each other, in annotations on its Node.

mod backups;
pub mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use kubeplumb_protocol::encryption::Encryption;
use kubeplumb_protocol::format::{Document, FormatError};
use kubeplumb_protocol::{Drift, EtcdHealth, Observation, Trial, Trust};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::backups::{Backup, BackupReport};
use self::trial::{TrialAnswer, TrialRequest};
use crate::slim::SlimNode;

pub trait Annotation: Document + Sync {
    fn key() -> String {
        format!("kubeplumb.io/{}", Self::NAME)
    }

    /// One that cannot be read counts as absent, so that its writer replaces it.
    fn on(node: &Node) -> Option<Self> {
        Self::decode(node.annotations().get(&Self::key())?).ok()
    }

    fn is_too_new_on(node: &Node) -> bool {
        let decoded = node.annotations().get(&Self::key()).map(|text| Self::decode(text));
        matches!(decoded, Some(Err(FormatError::Unknown { .. })))
    }

    fn post(&self, client: &Client, node: &str) -> impl Future<Output = kube::Result<()>> + Send {
        annotate(client, node, Self::key(), Some(self.encode()))
    }

    fn remove(client: &Client, node: &str) -> impl Future<Output = kube::Result<()>> + Send {
        annotate(client, node, Self::key(), None)
    }
}

async fn annotate(client: &Client, node: &str, key: String, text: Option<String>) -> kube::Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {key: text}}}));
    Api::<SlimNode>::all(client.clone()).patch(node, &PatchParams::default(), &patch).await.map(drop)
}

macro_rules! annotation {
    ($type:ty, $name:literal) => {
        impl Document for $type {
            const NAME: &'static str = $name;
            const FORMAT: u32 = 1;
        }

        impl Annotation for $type {}
    };
}

annotation!(Order, "order");
annotation!(ApiServers, "api-servers");
annotation!(BackupReport, "backups");
annotation!(Challenge, "challenge");
annotation!(Proof, "proof");
annotation!(TrialRequest, "trial-request");
annotation!(TrialAnswer, "trial-answer");

/// From the controller. It can only say when to take a release that someone else has signed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    pub release: u64,
    pub turn: Option<Turn>,
    /// How many there were when this was written. The more, the wider agents spread their retries.
    #[serde(default)]
    pub nodes: usize,
    /// It is the first of its group, and its turn follows the one that is under way.
    #[serde(default, rename = "isNext", skip_serializing_if = "std::ops::Not::not")]
    pub is_next: bool,
}

/// From the controller, for the node's balancer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApiServers {
    pub addresses: BTreeSet<IpAddr>,
}

/// Permission for one disruptive task.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    /// Counts this node's turns.
    pub number: u64,
    pub release: u64,
    /// Another node of the group has already come through this release.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows: bool,
}

impl Turn {
    /// In place of a release: the turn is for renewing certificates, or else for defragmenting etcd.
    pub const UPKEEP: u64 = 0;
}

/// Agents of two versions report side by side during kubeplumb's own upgrade.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    /// The release that `state` is about.
    pub release: u64,
    pub state: State,
    /// The last turn that it used or declined. It never takes that one up again.
    pub ended_turn: u64,
    /// The name of the bundle that it runs.
    pub bundle: String,
    pub proved: bool,
    pub held: bool,
    /// Whether the agent last saw its Node as Ready. Once the Node says otherwise, the agent is gone.
    pub saw_ready: bool,
    /// The versions that really run.
    pub kubernetes: String,
    pub kubeplumb: String,
    pub certificates_expire: Option<Timestamp>,
    pub renewal_due: bool,
    pub renewal_failure: Option<String>,
    pub drift: Vec<Drift>,
    pub trust: Trust,
    /// The cluster's releases have envelopes.
    pub enveloped: bool,
    /// The last that ended. An agent of 0.2.0 runs none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox_image: Option<String>,
    /// The node has changed or been challenged since that trial, and another is under way.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_trying: bool,
    /// The release in whose turn trials stopped passing, too late to roll it back. While it is trying, that is only a doubt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broken_by: Option<u64>,
    /// The soak or check that keeps its turn open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaits: Option<String>,
    #[serde(skip_serializing_if = "Encryption::is_empty")]
    pub encryption: Encryption,
    /// As `Bundle::safeguards`. They outlast a history that is lost.
    #[serde(skip_serializing_if = "std::collections::BTreeSet::is_empty")]
    pub safeguards: std::collections::BTreeSet<String>,
    #[serde(rename = "bootID", skip_serializing_if = "Option::is_none")]
    pub boot_id: Option<String>,
    /// The turn that it waits for is a reboot.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reboots: bool,
    /// Of a control-plane node's own member, while that answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub etcd: Option<EtcdHealth>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub defragment_due: bool,
}

impl Document for Report {
    const NAME: &'static str = "report";
    const FORMAT: u32 = 2;

    /// The controller of 0.2.0 reads only format 1. Its command line would publish over a release with an envelope,
    /// and stops when it can read no report.
    fn format(&self) -> u32 {
        if self.enveloped { Self::FORMAT } else { 1 }
    }
}

impl Annotation for Report {}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    #[default]
    Current,
    Waiting {
        drain: bool,
    },
    Applying,
    Held,
    /// Something on the node that is not kubeplumb's stands in the way.
    Blocked(String),
    Refused(String),
    Failed(String),
}

impl State {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Current => "current",
            Self::Waiting { .. } => "waiting",
            Self::Applying => "applying",
            Self::Held => "held",
            Self::Blocked(_) => "blocked",
            Self::Refused(_) => "refused",
            Self::Failed(_) => "failed",
        }
    }

    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Blocked(reason) | Self::Refused(reason) | Self::Failed(reason) => Some(reason),
            Self::Held => Some("run `kubeplumb resume` on the node to let releases reach it"),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Challenge {
    pub nonce: String,
    /// Asks for a new trial pod even if the last one passed and nothing has changed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trial: bool,
}

/// Everything observed afresh, after a challenge was seen.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub nonce: String,
    pub bundle: String,
    pub held: bool,
    pub observations: BTreeMap<String, Observation>,
    pub drift: Vec<Drift>,
    /// Why the node could not enforce an emptyDir quota.
    pub quota_obstacle: Option<String>,
    pub data_volume: Option<String>,
    /// By pod of kube-proxy and CoreDNS: the digest of the configuration that it was started on.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub mounted_configs: BTreeMap<String, String>,
}
