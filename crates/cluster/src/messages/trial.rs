//! What an agent and the controller tell each other about a trial pod.

use std::net::SocketAddr;

use kubeplumb_protocol::sha256;
use serde::{Deserialize, Serialize};

/// The pod lasts until the agent takes this back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrialRequest {
    pub nonce: String,
    /// The node's sandbox image, which is the only one that it is sure to have.
    pub image: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lead: Option<Lead>,
}

impl TrialRequest {
    /// Of the container, and of the pod or its Deployment.
    pub fn name(&self, node: &str) -> String {
        format!("trial-{:.16}", sha256(format!("{node}/{}", self.nonce)))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrialAnswer {
    pub nonce: String,
    pub stage: Stage,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// The node's own scheduler or controller manager is being given the lead.
    Electing,
    /// What the control plane has yet to do.
    Pending(String),
    Refused(String),
    Made(Surroundings),
}

/// What the trial needs to know of the cluster, and a node may not read.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Surroundings {
    /// `None` where the scheduler found that the node has no room for another pod.
    pub pod: Option<String>,
    /// The DNS Service as `NAME.NAMESPACE`, if it has a pod that is ready.
    pub service: Option<String>,
    /// Pods on other nodes, of which one must be reached.
    pub peers: Vec<SocketAddr>,
    /// The peer is another trial pod, which can only refuse the connection.
    pub peers_refuse: bool,
    /// A checked workload that is less available than before the node's turn.
    pub shortfall: Option<String>,
    /// How long the checked workloads' probes can take to notice a fault.
    pub reaction_seconds: u64,
}

/// Asks that a control-plane node's own processes hold these Leases before its pod is made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lead {
    /// A holder's identity begins with its host's name.
    pub host: String,
    pub leases: Vec<String>,
}
