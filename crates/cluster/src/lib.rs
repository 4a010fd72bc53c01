//! Signed releases, and their rollout through the Kubernetes API.

pub mod access;
pub mod add_on_record;
pub mod admission;
pub mod backoff;
pub mod challenge;
pub mod cloud_add_ons;
pub mod controller;
pub mod dns_spread;
pub mod drain;
pub mod event;
pub mod failure;
pub mod health;
mod history;
pub mod jitter;
pub mod join_token;
mod labels_and_taints;
pub mod lock;
mod messages;
pub mod names;
mod node_addresses;
mod node_info;
pub mod objects;
pub mod operators;
pub mod registration;
pub mod rollout;
mod signed_state;
mod slim;
pub mod store;
pub mod trial;
mod view;

pub use history::{NeedsNewer, Overtaken, ReleaseHistory, SignedRelease, last_good};
pub use messages::{Annotation, ApiServers, Backup, BackupReport, Challenge, Order, Proof, Report, State, Turn};
pub use node_info::{NodeInfo, is_ready, list_nodes};
pub use signed_state::{SignedState, StateCopy};
pub use view::View;
