//! Makes a node of this machine, or takes over the node that it is.

use anyhow::{Result, ensure};
use kubeplumb_node::balancer;
use kubeplumb_node::disk::Tree;
use kubeplumb_node::{adoption, bootstrap, instance, programs, state};
use kubeplumb_protocol::Release;
use kubeplumb_protocol::cloud::Platform;
use kubeplumb_protocol::paths::STAGED;
use kubeplumb_protocol::request::{Adopt, BootstrapData, Examine, Takeover};

use crate::runtime::without_api;

pub fn has_joined() -> Result<bool> {
    let _lock = bootstrap::lock()?;
    bootstrap::has_joined()
}

/// Of this machine, which is to be the Node `name`.
pub fn provider_id(platform: &Platform, name: &str) -> Result<String> {
    let instance = instance::identify(platform)?;
    let is_misnamed = matches!(platform, Platform::Gce { .. }) && name.split('.').next() != Some(&instance.name);
    ensure!(!is_misnamed, "GCE's controller needs the Node to be named {}, as its instance is", instance.name);
    Ok(instance.provider_id)
}

pub fn run(mut data: BootstrapData, progress: &dyn Fn(&str)) -> Result<()> {
    let lock = bootstrap::lock()?;
    if !bootstrap::has_joined()? {
        data.identity.provider_id =
            data.bundle.platform().map(|it| provider_id(it, &data.identity.name)).transpose()?;
        // The command line runs a staged kubeplumb where the machine's own is too old, and the agent must be as new.
        if let Ok(digest) = std::env::current_exe()?.strip_prefix(STAGED) {
            data.programs.insert(Release::AGENT.into(), digest.display().to_string());
        }
        programs::install(&data.programs)?;
        state::save(&Tree::node(), &data.trust)?;
        if !data.api_servers.is_empty() {
            balancer::set(&data.api_servers).and_then(|()| bootstrap::start_balancer())?;
        }
        without_api(data.identity.clone(), |live| match &data.role {
            Some(role) => bootstrap::join(&data, role, live, &lock, progress),
            None => bootstrap::write_ahead(&data, live, progress),
        })?;
    }
    if data.role.is_some() { bootstrap::start_units(data.bundle.is_control_plane()) } else { Ok(()) }
}

pub fn examine(Examine(Takeover { identity, bundle, secrets, kubelet, .. }): Examine) -> Result<Vec<String>> {
    without_api(identity, |live| {
        live.take_kubelet_config(kubelet)?;
        adoption::obstacles(&bundle, &secrets, live)
    })
}

pub fn adopt(Adopt(Takeover { identity, bundle, secrets, trust, .. }): Adopt) -> Result<()> {
    let lock = bootstrap::lock()?;
    if !bootstrap::has_joined()? {
        state::save(&Tree::node(), &trust)?;
        without_api(identity, |live| adoption::adopt(&bundle, &secrets, live))?;
    }
    drop(lock);
    bootstrap::start_units(bundle.is_control_plane())
}
