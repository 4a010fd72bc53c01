//! What each command does: it observes, has `kubeplumb_plan` decide, and acts.
//!
//! Progress is reported as events. Only the warning that a request is retried is printed here.

mod add_ons;
pub mod adoption;
mod amendments;
mod api;
pub mod apply;
mod authority;
pub mod backup;
mod bootstrap;
pub mod cloud;
pub mod cloud_config;
pub mod defragment;
pub mod desired;
pub mod doctor;
pub mod explain;
mod handle;
pub mod history;
mod home;
pub mod kubeconfig;
mod network_policy;
pub mod observe;
mod operator;
pub mod pause;
mod preflight;
mod progress;
pub mod reboot;
pub mod renew;
pub mod restart;
pub mod restore;
pub mod rotation;
mod runtime;
mod safeguards;
pub mod saved_plan;
pub mod status;
pub mod verify;
mod workloads;

pub use handle::{Access, ClusterHandle, ClusterState, Guard};
pub use progress::{Event, Progress};
