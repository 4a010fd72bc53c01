//! Makes the machines that become nodes.

mod archive;
mod layout;
pub mod local;
mod provider;
pub mod ssh;

use std::path::Path;

pub use archive::archive_images;
pub use layout::Layout;
pub use provider::{Listed, Machine, Progress, Provider, Unreachable};

/// `state` is the cluster's own folder. Clusters and processes may share `cache`.
pub fn provider(_spec: Option<&kubeplumb_spec::Spec>, state: &Path, cache: &Path) -> Box<dyn Provider> {
    Box::new(local::Local::new(state.into(), cache.into()))
}
