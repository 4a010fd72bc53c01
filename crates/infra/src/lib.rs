//! Makes the machines that become nodes.

mod archive;
mod cloud;
mod layout;
mod load;
pub mod local;
mod parallel;
mod provider;
mod run;
mod ssh;

use std::path::Path;

pub use archive::archive_images;
pub use cloud::{CloudAccount, CloudRecord, NO_ENDPOINT_YET};
use kubeplumb_spec::Spec;
pub use layout::Layout;
pub use load::load as load_archive;
pub use parallel::in_parallel;
pub use provider::{InfraState, Listed, Machine, Progress, Provider, Unreachable};
pub use ssh::allows_cgroup_v1;
pub use ssh::install::needs as host_needs;

/// `state` is the cluster's own folder. Clusters and processes may share `cache`.
/// `key` is the operator's signing key, with which a cloud's machines let them in.
/// A cluster that exists keeps its provider, whatever the spec has come to say.
pub fn provider(spec: Option<&Spec>, state: &Path, cache: &Path, key: &Path) -> Box<dyn Provider> {
    let asked = spec.map(|spec| match spec.provider {
        kubeplumb_spec::Provider::Local { .. } => "local",
        kubeplumb_spec::Provider::Ssh(_) => "ssh",
        kubeplumb_spec::Provider::Cloud(_) => cloud::FOLDER,
    });
    let made_by = ["ssh", cloud::FOLDER, "local"].into_iter().find(|folder| state.join(folder).exists());
    match spec.zip(made_by.or(asked)) {
        Some((spec, "ssh")) => Box::new(ssh::Ssh::new(spec, state, cache.into())),
        Some((spec, cloud::FOLDER)) => Box::new(cloud::CloudMachines::new(spec, state, cache.into(), key)),
        _ => Box::new(local::Local::new(state.into(), cache.into())),
    }
}
