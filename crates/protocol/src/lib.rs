//! What the command line, the controller and the nodes store and send to each other.

pub mod add_on;
mod amendments;
mod bundle;
pub mod change;
pub mod cloud;
pub mod compare;
pub mod containerd;
mod digest;
pub mod encryption;
pub mod endpoint;
mod envelope;
mod etcd_health;
pub mod format;
mod gates;
mod identity;
pub mod image_archive;
mod join_config;
pub mod network_policy;
mod observation;
pub mod paths;
mod reader;
mod record;
mod release;
pub mod request;
pub mod rotation;
pub mod runtime;
mod secrets;
mod setting;
mod signing;
mod trust;
pub mod upkeep;
pub mod version;
pub mod virtual_ip;

pub use amendments::Amendments;
pub use bundle::{Bundle, BundleRef, Content, File, Taint, base64_text};
pub use digest::{file_digest, sha256};
pub use envelope::{Envelope, Signed};
pub use etcd_health::{EtcdHealth, NO_SPACE};
pub use gates::{Gates, Trial, TrialOutcome};
pub use identity::Identity;
pub use join_config::JoinConfig;
pub use kubeplumb_catalog::Component;
pub use observation::{Drift, DriftKind, Observation, Repair, Verdict};
pub use reader::{Reader, leaves_election};
pub use record::Record;
pub use release::{Budget, Program, Release, ReleaseFormat, RolloutStrategy, SignerChange};
pub use secrets::{SecretValue, Secrets};
pub use setting::{Disruption, Probe, Setting, plain};
pub use signing::{Signer, SigningKey, random_hex};
pub use trust::{Refusal, Trust};
pub use version::{bare_version, etcd_version};

/// On each Node. A kubelet can set no label with this prefix.
pub const GROUP_LABEL: &str = "node-restriction.kubernetes.io/kubeplumb-group";
