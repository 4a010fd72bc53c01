//! Machines that are systemd containers on this host.
//!
//! A cluster mounts nothing on the host and adds nothing to its network. All its mounts and
//! namespaces belong to its processes, so ending those removes them.

mod boot;
pub(crate) mod cache;
mod cgroups;
mod daemon;
mod disk;
mod enter;
mod gateway;
mod helper;
pub mod layout;
mod machine;
mod network;
mod node_files;
mod preflight;
mod state;
mod sysctls;

use std::ffi::OsStr;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use kubeplumb_spec::Spec;

use self::cache::Cache;
use self::machine::Container;
use self::state::{Cluster, Member, Settings, State};
use crate::{Host, Infra, Machine, Progress, Transport};

pub use cache::newest_minor;
pub use helper::helper_main;

pub struct Local {
    state: State,
    cache: Cache,
}

/// The way into the machine of that name.
struct Namespaces(State, String);

impl Transport for Namespaces {
    fn command(&self, argv: &[&OsStr]) -> Result<Command> {
        Container::new(&self.0, &self.1).command(argv)
    }
}

impl Local {
    /// `state` is this cluster's own folder. Clusters and processes may share `cache`.
    pub fn new(state: PathBuf, cache: PathBuf) -> Self {
        Self { state: State::at(state.join("local")), cache: Cache::at(cache) }
    }

    /// `None` while the gateway is down.
    pub fn api_address(&self) -> Result<Option<SocketAddr>> {
        if self.state.gateway().pid()?.is_none() {
            return Ok(None);
        }
        Ok(Some((Ipv4Addr::LOCALHOST, self.state.cluster()?.port).into()))
    }

    fn container(&self, name: &str) -> Result<Container<'_>> {
        self.state.cluster()?.member(name)?;
        Ok(Container::new(&self.state, name))
    }

    fn describe(&self, cluster: &Cluster, member: &Member) -> Result<Machine> {
        Ok(Machine {
            name: member.name.clone(),
            group: member.group.clone(),
            address: member.address(),
            pod_cidr: Some(cluster.pod_ranges(member)?.join(",")),
            running: Container::new(&self.state, &member.name).supervisor().pid()?.is_some(),
        })
    }
}

impl Infra for Local {
    fn preflight(&self, spec: &Spec) -> Result<()> {
        preflight::check(spec, &self.state, &self.cache)
    }

    fn ensure(&self, spec: &Spec, version: &str, progress: Progress) -> Result<()> {
        let settings = Settings::new(spec, version, self.cache.fill(spec, version, progress)?);
        self.state.create()?;
        let _lock = self.state.lock()?;
        let mut cluster = match self.state.load()? {
            Some(cluster) => Cluster { settings, ..cluster },
            None => Cluster { settings, port: 0, members: Vec::new() },
        };
        for member in cluster.members.iter_mut().filter(|member| !member.layers.exist()) {
            member.layers = self.cache.fill(spec, &member.version, progress)?;
        }
        self.state.save(&cluster)?;
        network::bring_up(&self.state, &mut cluster).map(drop)
    }

    fn machines(&self) -> Result<Vec<Machine>> {
        let Some(cluster) = self.state.load()? else { return Ok(Vec::new()) };
        cluster.members.iter().map(|member| self.describe(&cluster, member)).collect()
    }

    fn create(&self, name: &str, group: &str) -> Result<Machine> {
        let _lock = self.state.lock()?;
        let mut cluster = self.state.cluster()?;
        let member = cluster.add(name, group)?;
        self.state.save(&cluster)?;
        self.describe(&cluster, &member)
    }

    fn start(&self, name: &str, progress: Progress) -> Result<()> {
        let container = self.container(name)?;
        let (hub, cluster) = {
            let _lock = self.state.lock()?;
            let mut cluster = self.state.cluster()?;
            (network::bring_up(&self.state, &mut cluster)?, cluster)
        };
        container.start(&hub, cluster.settings.egress, progress).with_context(|| format!("cannot start {name}"))
    }

    fn connect(&self, name: &str) -> Result<Host> {
        self.container(name)?;
        Ok(Host::new(name, Arc::new(Namespaces(self.state.clone(), name.into()))))
    }

    fn reach_api(&self, _endpoint: &str) -> Result<Option<String>> {
        Ok(self.api_address()?.map(|address| address.to_string()))
    }

    fn stop(&self) -> Result<()> {
        for name in self.state.machine_folders()? {
            Container::new(&self.state, &name).stop()?;
        }
        self.state.egress().kill()?;
        self.state.gateway().kill()
    }

    fn delete(&self, name: &str) -> Result<()> {
        if self.state.load()?.is_none_or(|cluster| cluster.member(name).is_err()) {
            return Ok(());
        }
        Container::new(&self.state, name).remove()?;
        let _lock = self.state.lock()?;
        let mut cluster = self.state.cluster()?;
        cluster.members.retain(|member| member.name != name);
        self.state.save(&cluster)
    }

    fn destroy(&self, _progress: Progress) -> Result<()> {
        self.stop()?;
        self.state.remove()
    }
}
