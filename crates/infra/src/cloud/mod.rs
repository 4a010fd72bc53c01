//! Machines that a cloud makes. The control plane's are set up over ssh, and workers join by themselves.

mod account;
mod login;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use kubeplumb_clouds::{Found, Instance};
use kubeplumb_spec::{CONTROL_PLANE_GROUP, Spec, SshAddress};

pub use self::account::{CloudAccount, CloudRecord};
pub use self::login::FOLDER;
use crate::local::cache::Cache;
use crate::ssh::connection::Connection;
use crate::ssh::{install, tunnel};
use crate::{InfraState, Listed, Machine, Progress, Provider};

/// Stands for the endpoint until the cloud has made it.
pub const NO_ENDPOINT_YET: &str = "made-by-the-cloud.invalid:6443";
const BOOT: Duration = Duration::from_secs(600);

pub struct CloudMachines {
    spec: Spec,
    cluster: PathBuf,
    key: PathBuf,
    cache: Cache,
    account: CloudAccount,
    /// By the instance's ID.
    connections: Mutex<BTreeMap<String, Arc<Connection>>>,
    /// Those in ssh's configuration, as it was last written.
    configured: Mutex<Option<(Vec<Instance>, PathBuf)>>,
    programs: Mutex<Option<PathBuf>>,
}

impl CloudMachines {
    pub fn new(spec: &Spec, cluster: &Path, cache: PathBuf, key: &Path) -> Self {
        let (connections, configured, programs) = Default::default();
        let (account, cache) = (CloudAccount::new(spec, cluster), Cache::at(cache));
        Self {
            spec: spec.clone(),
            cluster: cluster.into(),
            key: key.into(),
            cache,
            account,
            connections,
            configured,
            programs,
        }
    }

    fn instance(&self, name: &str) -> Result<Option<Instance>> {
        Ok(self.account.status()?.instances.into_iter().find(|instance| instance.name == name))
    }

    fn ssh_config(&self) -> Result<PathBuf> {
        let instances = self.account.status()?.instances;
        let mut configured = self.configured.lock().expect("no holder panics");
        if let Some((_, path)) = configured.as_ref().filter(|(known, _)| *known == instances) {
            return Ok(path.clone());
        }
        let mut control_plane = instances.iter().filter(|instance| instance.group == CONTROL_PLANE_GROUP);
        let answers = |it: &&Instance| it.public.is_some_and(|address| tunnel::is_direct(&format!("{address}:22")));
        let jump = control_plane.clone().find(answers).or(control_plane.next()).map_or("none", |it| &it.name);
        let path = login::configure(&self.cluster, &self.key, &instances, jump)?;
        Ok(configured.insert((instances, path)).1.clone())
    }

    fn connection(&self, name: &str) -> Result<Arc<Connection>> {
        let instance = self.instance(name)?.with_context(|| format!("the cloud has no machine {name}"))?;
        let settings = kubeplumb_spec::Ssh { config_file: Some(self.ssh_config()?), ..Default::default() };
        let mut connections = self.connections.lock().expect("no holder panics");
        if let Some(known) = connections.get(&instance.id) {
            return Ok(known.clone());
        }
        let address = SshAddress::parse(name).with_context(|| format!("`{name}` is no host's name"))?;
        let made = Connection::new(&settings, &address, &self.cluster.join(FOLDER).join("known_hosts"))?;
        Ok(connections.entry(instance.id).or_insert(made.into()).clone())
    }
}

impl Provider for CloudMachines {
    fn account(&self) -> Option<&CloudAccount> {
        Some(&self.account)
    }

    fn state(&self) -> Result<Option<InfraState>> {
        Ok(Some(InfraState { hosts: None, cloud: Some(self.account.public_record()?) }))
    }

    fn set_state(&self, InfraState { hosts, cloud }: &InfraState, found: &Found) -> Result<()> {
        let record = cloud.as_ref().filter(|_| hosts.is_none()).context("no cloud made the cluster's machines")?;
        fs_err::create_dir_all(self.cluster.join(FOLDER))?;
        self.account.set_record(record, found)
    }

    fn on_control_plane(&self, argv: &[&str]) -> Result<Vec<(String, Command)>> {
        self.account.as_whoever_owns_it(|| {
            let instances = self.account.status()?.instances.into_iter().filter(|it| it.group == CONTROL_PLANE_GROUP);
            instances.map(|it| Ok((it.name.clone(), self.connection(&it.name)?.command(argv)?))).collect()
        })
    }

    fn preflight(&self, spec: &Spec) -> Result<()> {
        self.cache.check_source(spec)
    }

    fn listed(&self, _spec: &Spec, _down: &[&str]) -> Result<Option<Vec<Listed>>> {
        let listed = |Instance { name, group, .. }| Listed { name, group, is_bare: false };
        Ok(Some(self.account.status()?.instances.into_iter().map(listed).collect()))
    }

    fn default_endpoint(&self, _spec: &Spec) -> Result<String> {
        Ok(NO_ENDPOINT_YET.into())
    }

    fn resolve_version(&self, spec: &Spec) -> Result<String> {
        self.cache.resolve_version(spec)
    }

    fn fetch(&self, spec: &Spec, version: &str, progress: Progress) -> Result<()> {
        self.offer("", spec, version, progress).map(drop)
    }

    fn offer(&self, _name: &str, spec: &Spec, version: &str, progress: Progress) -> Result<PathBuf> {
        install::node_programs(&self.cache, spec, version, progress)
    }

    fn prepare(&self, spec: &Spec, version: &str, progress: Progress) -> Result<()> {
        *self.programs.lock().expect("no holder panics") = Some(self.offer("", spec, version, progress)?);
        Ok(())
    }

    fn machines(&self) -> Result<Vec<Machine>> {
        let machine = |Instance { name, group, private, .. }| {
            Some(Machine { name, group, address: private?, pod_cidr: None, running: true })
        };
        Ok(self.account.status()?.instances.into_iter().filter_map(machine).collect())
    }

    fn create(&self, name: &str, _group: &str) -> Result<Machine> {
        if self.instance(name)?.is_none() {
            self.account.add_control_plane(&[name], &|_| ())?;
        }
        let made = self.machines()?.into_iter().find(|machine| machine.name == name);
        made.with_context(|| format!("the cloud has given {name} no address"))
    }

    fn start(&self, name: &str, progress: Progress) -> Result<()> {
        let programs = self.programs.lock().expect("no holder panics").clone().context("nothing was fetched")?;
        let (host, began) = (self.connection(name)?, Instant::now());
        self.account.enlist(name, self.create(name, CONTROL_PLANE_GROUP)?.address)?;
        progress("booting");
        while let Err(error) = host.output(&["true"], Stdio::null()) {
            if began.elapsed() > BOOT {
                return Err(error.context("its image must run the user data, and `allowFrom` must let this machine in"));
            }
            sleep(Duration::from_secs(2));
        }
        install::everything(&host, &self.account.owner()?, &programs, (&self.spec, &self.spec.groups[0]), progress)
    }

    fn load_images(&self, name: &str, archive: &Path) -> Result<()> {
        install::images(&*self.connection(name)?, archive).with_context(|| name.to_owned())
    }

    fn command(&self, name: &str, argv: &[OsString]) -> Result<Command> {
        self.connection(name)?.command(argv)
    }

    fn reach_api(&self, endpoint: &str) -> Result<Option<String>> {
        let outside = self.account.outside()?.unwrap_or_else(|| endpoint.into());
        if tunnel::is_direct(&outside) {
            return Ok(Some(outside));
        }
        tunnel::reach(&self.cluster.join(FOLDER), endpoint, &self.machines()?, |name| self.connection(name)).map(Some)
    }

    fn stop(&self) -> Result<()> {
        bail!("only a `local` cluster can be stopped")
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.instance(name)?.map_or(Ok(()), |instance| self.account.remove(&instance))?;
        self.account.discharge(name)
    }

    fn destroy(&self) -> Result<()> {
        tunnel::close(&self.cluster.join(FOLDER))
    }
}
