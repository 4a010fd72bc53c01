//! What an operator signs: one bundle for each group, and the terms of its rollout.

use std::collections::{BTreeMap, BTreeSet};

use crate::Amendments;
use crate::format::Document;
use crate::upkeep::Upkeep;
use crate::{Bundle, BundleRef, Gates, Repair};
use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Signer, SigningKey};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Release {
    /// The cluster's random ID.
    pub cluster: String,
    pub name: String,
    pub sequence: u64,
    pub author: String,
    pub time: Timestamp,
    pub summary: String,
    /// The Kubernetes version, and the settings that were fixed when the cluster was made.
    pub fixed: BTreeMap<String, String>,
    pub groups: BTreeMap<String, BundleRef>,
    #[serde(rename = "pace")]
    pub strategy: RolloutStrategy,
    #[serde(default, skip_serializing_if = "Gates::is_empty")]
    pub gates: Gates,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub add_ons: BTreeMap<String, BundleRef>,
    #[serde(default, skip_serializing_if = "Amendments::is_empty")]
    pub amendments: Amendments,
    #[serde(default, skip_serializing_if = "Upkeep::is_empty")]
    pub upkeep: Upkeep,
    /// By name. Only a node that is behind one of these needs it.
    pub programs: BTreeMap<String, Program>,
    /// By node.
    pub repairs: BTreeMap<String, Repair>,
    /// Every change since the cluster was made, for a node that has missed some.
    pub signer_changes: Vec<SignerChange>,
    /// The digests of the releases in the history, which stay good when their signer is revoked.
    pub earlier: Vec<String>,
    #[serde(skip)]
    pub format: ReleaseFormat,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReleaseFormat {
    /// The release alone, which is all that the agents of 0.2.0 read.
    Plain = 1,
    #[default]
    Enveloped = 2,
}

impl Document for Release {
    const NAME: &'static str = "release";
    const FORMAT: u32 = ReleaseFormat::Enveloped as u32;

    fn format(&self) -> u32 {
        self.format as u32
    }
}

impl Release {
    /// The key of kubeplumb itself among `programs`.
    pub const AGENT: &str = "kubeplumb";

    pub fn kubernetes(&self) -> &str {
        self.fixed.get(Bundle::VERSION).map_or("", String::as_str)
    }
}

/// It is part of the envelope, so its fields never change.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Program {
    pub version: String,
    /// One for each architecture.
    pub digests: BTreeSet<String>,
}

impl Program {
    /// The names of those that every node has.
    pub const KUBERNETES: [&str; 3] = ["kubeadm", "kubelet", "kubectl"];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RolloutStrategy {
    pub max_unavailable: Budget,
    pub timeout_seconds: u64,
}

impl Default for RolloutStrategy {
    fn default() -> Self {
        Self { max_unavailable: Budget::Count(1), timeout_seconds: 300 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Budget {
    Count(u32),
    Percent(u32),
}

impl Budget {
    pub fn among(self, nodes: usize) -> usize {
        match self {
            Self::Count(count) => count as usize,
            Self::Percent(percent) => nodes * percent as usize / 100,
        }
        .max(1)
    }
}

/// A new set of signers, signed by one of the old set. It is part of the envelope, so its fields never change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignerChange {
    /// The first release that it holds for.
    pub since: u64,
    pub signers: BTreeSet<Signer>,
    signature: String,
}

impl SignerChange {
    const PURPOSE: &str = "signers@kubeplumb";

    pub fn new(cluster: &str, since: u64, signers: BTreeSet<Signer>, key: &SigningKey) -> Result<Self> {
        let mut change = Self { since, signers, signature: String::new() };
        change.signature = key.sign(Self::PURPOSE, &change.statement(cluster))?;
        Ok(change)
    }

    pub(crate) fn signer(&self, cluster: &str) -> Option<Signer> {
        Signer::behind(&self.signature, Self::PURPOSE, &self.statement(cluster))
    }

    fn statement(&self, cluster: &str) -> String {
        json!([cluster, self.since, self.signers]).to_string()
    }
}
