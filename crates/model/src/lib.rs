//! How a node's programs read their configuration.

pub mod cloud;
pub mod config;
pub mod containerd;
pub mod document;
mod environment;
mod etcd;
pub mod files;
pub mod host;
pub mod invocation;
pub mod kubeconfig;
pub mod kubelet;
pub mod launch;
pub mod node;
pub mod openshift;
pub mod process;
pub mod program;
pub mod rancher;
pub mod shape;
mod shell;
pub mod sources;
mod specifiers;
pub mod static_pods;
pub mod systemd;
pub mod version;

pub use files::{Files, Overlay, Tree};
pub use node::{Extent, Node, Versions};
pub use sources::{Source, SourceKind};
