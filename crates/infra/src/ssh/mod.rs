//! Machines that already exist, reached with the operator's own ssh.

pub(crate) mod connection;
pub(crate) mod install;
mod preflight;
mod roster;
mod survey;
pub(crate) mod tunnel;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kubeplumb_clouds::Found;
use kubeplumb_protocol::endpoint::{API_PORT, BALANCER};
use kubeplumb_spec::CONTROL_PLANE_GROUP;
use kubeplumb_spec::{Spec, SshAddress};

use self::connection::Connection;
use self::roster::{ListedHost, Surveyed};
use crate::inventory::{Inventory, Member};
use crate::{CloudAccount, Host, Infra, InfraState, Listed, Machine, Progress, Transport, Unreachable, in_parallel};

pub struct Ssh {
    spec: Spec,
    folder: PathBuf,
    account: Option<CloudAccount>,
    /// These three are by address, and last for one command.
    connections: Mutex<BTreeMap<String, Arc<Connection>>>,
    surveys: Mutex<BTreeMap<String, Surveyed>>,
    names: Mutex<BTreeMap<String, String>>,
}

impl Ssh {
    pub fn new(spec: &Spec, cluster: &Path) -> Self {
        let (folder, account) = (cluster.join("ssh"), spec.provider.cloud().map(|_| CloudAccount::new(spec, cluster)));
        let (connections, surveys, names) = Default::default();
        Self { spec: spec.clone(), folder, account, connections, surveys, names }
    }

    fn connection_to(&self, address: &SshAddress) -> Result<Arc<Connection>> {
        if let Some(known) = self.connections.lock().expect("no holder panics").get(&address.to_string()) {
            return Ok(known.clone());
        }
        let settings = match &self.spec.provider {
            kubeplumb_spec::Provider::Ssh(settings) => settings,
            _ => bail!("the cluster was made with the `ssh` provider: put that back in the spec"),
        };
        let made = Arc::new(Connection::new(settings, address, &self.folder.join("known_hosts"))?);
        Ok(self.connections.lock().expect("no holder panics").entry(address.to_string()).or_insert(made).clone())
    }

    /// The spec may name another user than it did when the host joined.
    fn connection(&self, name: &str) -> Result<Arc<Connection>> {
        let inventory = Inventory::load(&self.folder)?;
        let recorded = inventory.named(name).with_context(|| format!("there is no host {name}"))?.address()?;
        let mut listed = self.spec.groups.iter().flat_map(|group| &group.hosts).map(|host| &host.address);
        self.connection_to(listed.find(|address| address.is_same_place(&recorded)).unwrap_or(&recorded))
    }

    fn reset(&self, name: &str) -> Result<()> {
        install::reset(&self.connect(name)?, &Inventory::load(&self.folder)?.mark(name))
    }

    fn forget(&self, name: &str) -> Result<()> {
        Inventory::update(&self.folder, |members| members.retain(|member| member.name != name))
    }
}

fn api_servers(folder: &Path) -> Vec<SocketAddr> {
    let members = Inventory::load(folder).into_iter().flat_map(|inventory| inventory.members);
    members.filter(|it| it.group == CONTROL_PLANE_GROUP).map(|it| (it.node_ip, API_PORT).into()).collect()
}

impl Infra for Ssh {
    fn account(&self) -> Option<&CloudAccount> {
        self.account.as_ref()
    }

    fn state(&self) -> Result<Option<InfraState>> {
        let cloud = self.account.as_ref().map(CloudAccount::public_record).transpose()?;
        Ok(Some(InfraState { hosts: Some(Inventory::load(&self.folder)?), cloud }))
    }

    fn set_state(&self, InfraState { hosts, cloud }: &InfraState, found: &Found) -> Result<()> {
        self.account.iter().zip(cloud).try_for_each(|(account, record)| account.set_record(record, found))?;
        self.names.lock().expect("no holder panics").clear();
        hosts.as_ref().context("the cluster was not made with the `ssh` provider")?.save(&self.folder)
    }

    fn check_new(&self, version: &str, names: &[&str]) -> Result<()> {
        let problems = self.problems(version, names)?.join("\n  ");
        ensure!(problems.is_empty(), "these hosts cannot join, so nothing was changed:\n  {problems}");
        Ok(())
    }

    fn listed(&self, down: &[&str]) -> Result<Option<Vec<Listed>>> {
        self.list(down).map(Some)
    }

    fn machines(&self) -> Result<Vec<Machine>> {
        Ok(Inventory::load(&self.folder)?.members.iter().map(Member::machine).collect())
    }

    fn default_endpoint(&self, version: &str, is_adopted: bool) -> Result<String> {
        if !is_adopted {
            return Ok(BALANCER.into());
        }
        let group = &self.spec.groups[0];
        let host = group.hosts.first().context("the control plane has no host")?;
        let address = self.survey(group, host).map_err(|failure| anyhow!(failure)).and_then(|it| it.node_ip(host));
        if address.is_err() {
            self.check_new(version, &[])?;
        }
        Ok(format!("{}:6443", address?))
    }

    fn create(&self, name: &str, _group: &str) -> Result<Machine> {
        let ListedHost { group, host, name } = self.entry(name)?;
        let node_ip = self.survey(group, host).map_err(|failure| anyhow!(failure))?.node_ip(host)?;
        let member = Member { name, group: group.name.clone(), ssh: host.address.to_string(), node_ip };
        Inventory::update(&self.folder, |members| {
            members.retain(|other| other.name != member.name);
            members.push(member.clone());
        })?;
        Ok(member.machine())
    }

    fn adopt(&self, name: &str) -> Result<()> {
        install::claim(&self.connect(name)?, &Inventory::load(&self.folder)?.mark(name))
    }

    fn start(&self, name: &str, progress: Progress) -> Result<()> {
        self.connection(name)?.keep_open();
        let mark = Inventory::load(&self.folder)?.mark(name);
        install::prepare(&self.connect(name)?, &mark, (&self.spec, self.entry(name)?.group), progress)
    }

    fn connect(&self, name: &str) -> Result<Host> {
        Ok(Host::new(name, self.connection(name)?))
    }

    fn connect_control_plane(&self) -> Result<Vec<Host>> {
        let addresses = self.spec.groups[0].hosts.iter().map(|host| &host.address);
        addresses.map(|address| Ok(Host::new(&address.to_string(), self.connection_to(address)?))).collect()
    }

    fn reach_api(&self, endpoint: &str) -> Result<Option<String>> {
        let direct = match endpoint {
            BALANCER => kubeplumb_balancer::connect(&api_servers(&self.folder))
                .and_then(|it| Some(it.peer_addr().ok()?.to_string())),
            _ => tunnel::is_direct(endpoint).then(|| endpoint.into()),
        };
        if direct.is_some() {
            return Ok(direct);
        }
        tunnel::reach(&self.folder, endpoint, &self.machines()?, |name| self.connection(name)).map(Some)
    }

    fn balance(&self) -> Result<SocketAddr> {
        let (listener, folder) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, self.folder.clone());
        let address = listener.local_addr()?;
        std::thread::spawn(move || {
            kubeplumb_balancer::serve(&listener, Some(Duration::from_secs(10)), || api_servers(&folder))
        });
        Ok(address)
    }

    fn delete(&self, name: &str) -> Result<()> {
        if Inventory::load(&self.folder)?.named(name).is_none() {
            return Ok(());
        }
        match self.reset(name) {
            Err(error) if error.is::<Unreachable>() => {
                self.forget(name)?;
                let advice = "If it returns, run `kubeplumb node reset` on it";
                Err(Unreachable(format!(
                    "{name} has left the cluster, but was not reset: {}. {advice}",
                    error.root_cause()
                ))
                .into())
            }
            reset => {
                reset.with_context(|| format!("cannot reset {name}")).and_then(|()| self.forget(name))?;
                // The tunnel may have led to that host's balancer.
                if tunnel::leads_to_a_balancer(&self.folder) {
                    tunnel::reach(&self.folder, BALANCER, &self.machines()?, |name| self.connection(name))?;
                }
                Ok(())
            }
        }
    }

    fn destroy(&self, progress: Progress) -> Result<()> {
        tunnel::close(&self.folder)?;
        let outcomes = in_parallel(self.machines()?, |Machine { name, .. }| {
            let failure = self.reset(&name).and_then(|()| self.forget(&name)).err()?;
            Some(format!("\n  {name}: {}", failure.root_cause()))
        });
        let failures: String = outcomes.into_iter().flatten().collect();
        ensure!(
            failures.is_empty(),
            "these hosts were not reset:{failures}\nRun this again from this home when they are back; if they are gone for good, remove {}",
            self.folder.parent().unwrap_or(&self.folder).display()
        );
        self.account.iter().try_for_each(|account| account.destroy(progress))
    }
}
