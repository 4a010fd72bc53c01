//! Reads settings back from the live node.

mod cloud;
mod containerd;
mod containerd_drift;
mod drift;
mod kube_proxy;
mod network;
mod probes;
mod quota;
mod runtime;
mod secrets;
pub mod shadow;

pub use drift::{edited_files, survey};
pub use probes::observe;

use kubeplumb_protocol::{Observation, Verdict};
use serde_json::Value;

/// An observation that does not yet name the declared value.
struct Seen {
    observed: Value,
    holds: bool,
    evidence: String,
}

impl Seen {
    fn exactly(declared: &Value, observed: impl Into<Value>, evidence: String) -> Self {
        let observed = observed.into();
        Self { holds: observed == *declared, observed, evidence }
    }

    fn against(self, declared: &Value) -> Observation {
        let verdict = if self.holds { Verdict::Holds } else { Verdict::Differs };
        Observation { declared: declared.clone(), observed: self.observed, verdict, evidence: self.evidence }
    }
}
