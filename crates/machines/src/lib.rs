//! Makes the machines that become nodes.

mod archive;
mod layout;
mod load;
pub mod local;
mod parallel;
mod provider;
mod run;
mod ssh;

use std::path::Path;

pub use archive::archive_images;
use kubeplumb_spec::Spec;
pub use layout::Layout;
pub use parallel::in_parallel;
pub use provider::{Listed, Machine, Progress, Provider, Unreachable};

/// `state` is the cluster's own folder. Clusters and processes may share `cache`.
/// A cluster that exists keeps its provider, whatever the spec has come to say.
pub fn provider(spec: Option<&Spec>, state: &Path, cache: &Path) -> Box<dyn Provider> {
    let asks_for_ssh = spec.is_some_and(|spec| matches!(spec.provider, kubeplumb_spec::Provider::Ssh(_)));
    match spec {
        Some(spec) if state.join("ssh").exists() || (asks_for_ssh && !state.join("local").exists()) => {
            Box::new(ssh::Ssh::new(spec, state.join("ssh"), cache.into()))
        }
        _ => Box::new(local::Local::new(state.into(), cache.into())),
    }
}
