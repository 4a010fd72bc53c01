//! How a node's programs read their configuration.

pub mod document;
pub mod files;
pub mod invocation;
pub mod kubelet;
pub mod launch;
mod shell;
pub mod sources;
pub mod static_pods;
pub mod systemd;
pub mod version;

pub use files::{Files, Overlay, Tree};
pub use sources::{Source, SourceKind};
