//! Machines that a cloud makes. The control plane's are set up over ssh, and workers join by themselves.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kubeplumb_clouds::{Found, Instance};
use kubeplumb_spec::{CONTROL_PLANE_GROUP, Spec, SshAddress};

use crate::login::{self, FOLDER};
use crate::ssh::connection::Connection;
use crate::ssh::{install, tunnel};
use crate::{CloudAccount, Host, Infra, InfraState, Listed, Machine, Progress, Transport};

const BOOT: Duration = Duration::from_secs(600);

pub struct CloudMachines {
    spec: Spec,
    cluster: PathBuf,
    key: PathBuf,
    account: CloudAccount,
    /// By the instance's ID.
    connections: Mutex<BTreeMap<String, Arc<Connection>>>,
    /// Those in ssh's configuration, as it was last written.
    configured: Mutex<Option<(Vec<Instance>, PathBuf)>>,
}

impl CloudMachines {
    pub fn new(spec: &Spec, cluster: &Path, key: &Path) -> Self {
        let (account, (connections, configured)) = (CloudAccount::new(spec, cluster), Default::default());
        Self { spec: spec.clone(), cluster: cluster.into(), key: key.into(), account, connections, configured }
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

impl Infra for CloudMachines {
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

    fn listed(&self, _down: &[&str]) -> Result<Option<Vec<Listed>>> {
        let listed = |Instance { name, group, .. }| Listed { name, group, is_bare: false };
        Ok(Some(self.account.status()?.instances.into_iter().map(listed).collect()))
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
        let (host, began) = (self.connect(name)?, Instant::now());
        self.account.enlist(name, self.create(name, CONTROL_PLANE_GROUP)?.address)?;
        progress("booting");
        while let Err(error) = host.output(&["true"]) {
            if began.elapsed() > BOOT {
                return Err(error.context("its image must run the user data, and `allowFrom` must let this machine in"));
            }
            sleep(Duration::from_secs(2));
        }
        self.connection(name)?.keep_open();
        install::prepare(&host, &self.account.owner()?, (&self.spec, &self.spec.groups[0]), progress)
    }

    fn connect(&self, name: &str) -> Result<Host> {
        Ok(Host::new(name, self.connection(name)?))
    }

    fn connect_control_plane(&self) -> Result<Vec<Host>> {
        self.account.as_whoever_owns_it(|| {
            let instances = self.account.status()?.instances.into_iter().filter(|it| it.group == CONTROL_PLANE_GROUP);
            instances.map(|it| self.connect(&it.name)).collect()
        })
    }

    fn reach_api(&self, endpoint: &str) -> Result<Option<String>> {
        let outside = self.account.outside()?.unwrap_or_else(|| endpoint.into());
        if tunnel::is_direct(&outside) {
            return Ok(Some(outside));
        }
        tunnel::reach(&self.cluster.join(FOLDER), endpoint, &self.machines()?, |name| self.connection(name)).map(Some)
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.instance(name)?.map_or(Ok(()), |instance| self.account.remove(&instance))?;
        if self.account.control_plane()?.contains_key(name) {
            // It may lead through that machine. `reach_api` opens it again, on the same port.
            tunnel::close(&self.cluster.join(FOLDER))?;
        }
        self.account.discharge(name)
    }

    fn destroy(&self, progress: Progress) -> Result<()> {
        tunnel::close(&self.cluster.join(FOLDER))?;
        self.account.destroy(progress)
    }
}
