//! Makes the machines that become nodes, and reaches them.

mod account;
mod architecture;
mod cloud;
pub mod flannel;
mod host;
mod infra;
mod inventory;
mod layout;
pub mod local;
mod login;
mod machine;
mod node_binary;
mod parallel;
mod run;
mod ssh;

use std::path::Path;

pub use account::{CloudAccount, CloudRecord};
pub use architecture::Architecture;
pub use host::{Host, NoProgram, Streams, Transport, Unreachable};
pub use infra::{Infra, InfraState, NO_ENDPOINT_YET};
pub use kubeplumb_clouds::Progress;
use kubeplumb_spec::{Provider, Spec};
pub use layout::{Layout, allows_cgroup_v1};
pub use local::cache::Cache;
pub use machine::{Listed, Machine};
pub use node_binary::{Artifact, node_binary};
pub use parallel::{each_in_parallel, in_parallel};
pub use ssh::install::preparation;

/// `state` is the cluster's own folder. Clusters and processes may share `cache`.
/// `key` is the operator's signing key, with which a cloud's machines let them in.
/// A cluster that exists keeps its provider, whatever the spec has come to say.
pub fn open(spec: Option<&Spec>, state: &Path, cache: &Path, key: &Path) -> Box<dyn Infra> {
    let asked = spec.map(|spec| match spec.provider {
        Provider::Local { .. } => "local",
        Provider::Ssh(_) => "ssh",
        Provider::Cloud(_) => login::FOLDER,
    });
    let made_by = ["ssh", login::FOLDER, "local"].into_iter().find(|folder| state.join(folder).exists());
    match spec.zip(made_by.or(asked)) {
        Some((spec, "ssh")) => Box::new(ssh::Ssh::new(spec, state)),
        Some((spec, login::FOLDER)) => Box::new(cloud::CloudMachines::new(spec, state, key)),
        _ => Box::new(local::Local::new(state.into(), cache.into())),
    }
}
