//! A node may make no pod, so its agent asks the controller for a trial pod, and then runs the trial in it.

pub(crate) mod lead;
pub(crate) mod maker;
mod manifests;

use std::collections::BTreeMap;

use kubeplumb_protocol::TrialOutcome;

use crate::health::Parts;

pub use crate::messages::trial::{Lead, Stage, Surroundings, TrialAnswer, TrialRequest};
pub use manifests::LABEL;
pub(crate) use manifests::priority_class;

/// What the operator is to bring, and has yet to: a pod network, or a stand-in for kube-proxy.
#[derive(Debug, Clone, Copy, Default)]
pub struct Awaited {
    pub network: bool,
    pub services: bool,
}

impl Awaited {
    /// `best` is the furthest that any trial in the cluster has ever got.
    pub fn in_cluster(fixed: &BTreeMap<String, String>, best: Option<TrialOutcome>) -> Self {
        Self {
            network: fixed.get("network.plugin").is_some_and(|it| it == "none")
                && best <= Some(TrialOutcome::NoNetwork),
            services: !Parts::of(fixed).kube_proxy && !best.is_some_and(TrialOutcome::is_pass),
        }
    }

    pub fn explains(self, outcome: TrialOutcome) -> bool {
        match outcome {
            TrialOutcome::NoNetwork => self.network,
            TrialOutcome::NoDns | TrialOutcome::NoService => self.services,
            _ => false,
        }
    }
}
