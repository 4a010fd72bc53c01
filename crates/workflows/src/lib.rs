//! What each command does. Progress is reported as events. Only the warning that a request is retried is printed here.

pub mod adoption;
mod api;
pub mod apply;
pub mod backup;
pub mod cloud;
pub mod desired;
mod diagnosis;
pub mod doctor;
pub mod explain;
pub mod history;
pub mod kubeconfig;
pub mod on_node;
pub mod pause;
pub mod plan;
mod progress;
pub mod renew;
mod site;
pub mod status;
pub mod verify;
pub mod version;
mod workloads;

pub use progress::{Event, Progress};
pub use site::{Access, Guard, Site};
