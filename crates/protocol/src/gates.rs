//! What a changed node must pass, besides its settings holding.

use serde::{Deserialize, Serialize};

/// The spec's `rollout.soak` and `rollout.checks`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Gates {
    pub soak_seconds: u64,
    /// Each is `NAMESPACE/KIND/NAME`.
    pub workloads: Vec<String>,
    pub urls: Vec<String>,
}

impl Gates {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn has_checks(&self) -> bool {
        !self.workloads.is_empty() || !self.urls.is_empty()
    }
}

/// What became of a trial pod.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trial {
    pub outcome: TrialOutcome,
    /// The step that failed and its cause, or what was reached.
    pub detail: String,
    /// `None` unless the enforcer of NetworkPolicy runs on the node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forbidden: Option<crate::network_policy::Forbidden>,
}

/// The further a trial got, the greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TrialOutcome {
    NoNetwork,
    NoPod,
    /// The pod ran, and the cluster has no DNS pod that is ready.
    NoDns,
    NoService,
    /// The kubelet has all the pods that it takes, and Services work from one of those.
    Full,
    Passed,
}

impl TrialOutcome {
    pub fn because(self, detail: impl Into<String>) -> Trial {
        Trial { outcome: self, detail: detail.into(), forbidden: None }
    }

    pub fn is_pass(self) -> bool {
        self >= Self::Full
    }

    /// The least that a node which got this far before a change must reach after it.
    pub fn owed_afterwards(self) -> Self {
        match self {
            Self::NoNetwork | Self::NoPod => Self::NoNetwork,
            Self::NoDns | Self::NoService => Self::NoDns,
            Self::Full | Self::Passed => Self::Full,
        }
    }
}
