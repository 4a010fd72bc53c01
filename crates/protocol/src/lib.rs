//! What a node is given, and how its settings are judged.

mod bundle;
pub mod change;
pub mod cloud;
pub mod compare;
pub mod containerd;
mod digest;
pub mod format;
mod gates;
mod observation;
pub mod paths;
mod reader;
mod secrets;
mod setting;
mod version;

pub use bundle::{Bundle, BundleRef, Content, File, Taint, base64_text};
pub use digest::{file_digest, sha256};
pub use gates::{Gates, Trial, TrialOutcome};
pub use kubeplumb_catalog::Component;
pub use observation::{Drift, DriftKind, Observation, Repair, Verdict};
pub use reader::{Reader, leaves_election};
pub use secrets::{SecretValue, Secrets};
pub use setting::{Disruption, Probe, Setting, plain};
pub use version::{bare_version, etcd_version};

/// On each Node. A kubelet can set no label with this prefix.
pub const GROUP_LABEL: &str = "node-restriction.kubernetes.io/kubeplumb-group";
