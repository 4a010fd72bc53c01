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

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use kubeplumb_spec::Spec;

pub use cache::newest_minor;
pub use helper::helper_main;

use self::cache::Cache;
use self::machine::Container;
use self::state::{Cluster, Member, Settings, State};
use crate::{Machine, Progress, Provider, load};

pub struct Local {
    state: State,
    cache: Cache,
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

    /// Returns a folder with that version's kubeadm, kubelet and kubectl, and an OCI archive of its images.
    pub fn artifacts(&self, spec: &Spec, version: &str, progress: Progress) -> Result<(PathBuf, PathBuf)> {
        self.cache.upgrade(spec, version, progress)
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
            pod_cidr: Some(cluster.pod_range(member)?),
            running: Container::new(&self.state, &member.name).supervisor().pid()?.is_some(),
        })
    }
}

impl Provider for Local {
    fn preflight(&self, spec: &Spec) -> Result<()> {
        preflight::check(spec, &self.state, &self.cache)
    }

    fn resolve_version(&self, spec: &Spec) -> Result<String> {
        self.cache.resolve_version(spec)
    }

    fn fetch(&self, spec: &Spec, version: &str, progress: Progress) -> Result<()> {
        self.cache.fill(spec, version, progress).map(drop)
    }

    fn prepare(&self, spec: &Spec, version: &str, progress: Progress) -> Result<()> {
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

    fn load_images(&self, name: &str, archive: &Path) -> Result<()> {
        let container = self.container(name)?;
        load::load(&|argv| container.command(argv), archive)
            .with_context(|| format!("cannot load {} on {name}", archive.display()))
    }

    fn offer(&self, name: &str, spec: &Spec, version: &str, progress: Progress) -> Result<PathBuf> {
        let (programs, images) = self.artifacts(spec, version, progress)?;
        self.load_images(name, &images).map(|()| programs)
    }

    fn command(&self, name: &str, argv: &[OsString]) -> Result<Command> {
        self.container(name)?.command(argv)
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

    fn destroy(&self) -> Result<()> {
        self.stop()?;
        self.state.remove()
    }
}
