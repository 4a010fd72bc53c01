//! Machines that already exist, reached with the operator's own ssh.

pub(crate) mod connection;
pub(crate) mod flannel;
pub(crate) mod install;
mod inventory;
mod layout;
mod preflight;
mod roster;
mod survey;
pub(crate) mod tunnel;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kubeplumb_spec::{Spec, SshAddress};

use self::connection::Connection;
pub use self::inventory::Inventory;
use self::inventory::Member;
pub use self::layout::layout;
pub use self::preflight::allows_cgroup_v1;
use self::roster::{ListedHost, Surveyed};
use crate::local::cache::Cache;
use crate::{CloudAccount, InfraState, Listed, Machine, Progress, Provider, Unreachable, in_parallel};
use kubeplumb_clouds::Found;

pub struct Ssh {
    spec: Spec,
    folder: PathBuf,
    cache: Cache,
    account: Option<CloudAccount>,
    /// These three are by address, and last for one command.
    connections: Mutex<BTreeMap<String, Arc<Connection>>>,
    surveys: Mutex<BTreeMap<String, Surveyed>>,
    names: Mutex<BTreeMap<String, String>>,
    programs: Mutex<Option<PathBuf>>,
}

impl Ssh {
    pub fn new(spec: &Spec, cluster: &Path, cache: PathBuf) -> Self {
        let (folder, account) = (cluster.join("ssh"), spec.provider.cloud().map(|_| CloudAccount::new(spec, cluster)));
        let (connections, surveys, names, programs) = Default::default();
        Self { spec: spec.clone(), folder, cache: Cache::at(cache), account, connections, surveys, names, programs }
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

    fn record(&self, ListedHost { group, host, name }: ListedHost, node_ip: Ipv4Addr) -> Result<Machine> {
        let member = Member { name, group: group.name.clone(), ssh: host.address.to_string(), node_ip };
        let machine = member.machine();
        Inventory::update(&self.folder, |members| {
            members.retain(|other| other.name != member.name);
            members.push(member);
        })?;
        Ok(machine)
    }

    fn reset(&self, name: &str) -> Result<()> {
        install::reset(&*self.connection(name)?, &Inventory::load(&self.folder)?.mark(name))
    }

    fn forget(&self, name: &str) -> Result<()> {
        Inventory::update(&self.folder, |members| members.retain(|member| member.name != name))
    }
}

impl Provider for Ssh {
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

    fn on_control_plane(&self, argv: &[&str]) -> Result<Vec<(String, Command)>> {
        let addresses = self.spec.groups[0].hosts.iter().map(|host| &host.address);
        addresses.map(|address| Ok((address.to_string(), self.connection_to(address)?.command(argv)?))).collect()
    }

    fn preflight(&self, spec: &Spec) -> Result<()> {
        self.cache.check_source(spec)
    }

    fn check_new(&self, _spec: &Spec, version: &str, names: &[&str]) -> Result<()> {
        refuse(&self.problems(version, names)?)
    }

    fn listed(&self, _spec: &Spec, down: &[&str]) -> Result<Option<Vec<Listed>>> {
        self.list(down).map(Some)
    }

    fn default_endpoint(&self, spec: &Spec) -> Result<String> {
        let group = &spec.groups[0];
        let host = group.hosts.first().context("the control plane has no host")?;
        let address = self.survey(group, host).map_err(|failure| anyhow!(failure)).and_then(|it| it.node_ip(host));
        if address.is_err() {
            refuse(&self.problems(&self.resolve_version(spec)?, &[])?)?;
        }
        Ok(format!("{}:6443", address?))
    }

    fn resolve_version(&self, spec: &Spec) -> Result<String> {
        self.cache.resolve_version(spec)
    }

    fn fetch(&self, spec: &Spec, version: &str, progress: Progress) -> Result<()> {
        install::node_programs(&self.cache, spec, version, progress).map(drop)
    }

    fn offer(&self, _name: &str, spec: &Spec, version: &str, progress: Progress) -> Result<PathBuf> {
        install::node_programs(&self.cache, spec, version, progress)
    }

    fn prepare(&self, spec: &Spec, version: &str, progress: Progress) -> Result<()> {
        *self.programs.lock().expect("no holder panics") =
            Some(install::node_programs(&self.cache, spec, version, progress)?);
        Ok(())
    }

    fn machines(&self) -> Result<Vec<Machine>> {
        Ok(Inventory::load(&self.folder)?.members.iter().map(Member::machine).collect())
    }

    fn create(&self, name: &str, _group: &str) -> Result<Machine> {
        let entry = self.entry(name)?;
        let node_ip = self.survey(entry.group, entry.host).map_err(|failure| anyhow!(failure))?.node_ip(entry.host)?;
        self.record(entry, node_ip)
    }

    fn adopt(&self, name: &str, _group: &str, address: Ipv4Addr) -> Result<Machine> {
        let machine = self.record(self.entry(name)?, address)?;
        install::claim(&*self.connection(name)?, &Inventory::load(&self.folder)?.mark(name))
            .context(name.to_owned())?;
        Ok(machine)
    }

    fn start(&self, name: &str, progress: Progress) -> Result<()> {
        let programs = self.programs.lock().expect("no holder panics").clone().context("nothing was fetched")?;
        let mark = Inventory::load(&self.folder)?.mark(name);
        install::everything(&*self.connection(name)?, &mark, &programs, (&self.spec, self.entry(name)?.group), progress)
    }

    fn load_images(&self, name: &str, archive: &Path) -> Result<()> {
        install::images(&*self.connection(name)?, archive).with_context(|| name.to_owned())
    }

    fn command(&self, name: &str, argv: &[OsString]) -> Result<Command> {
        self.connection(name)?.command(argv)
    }

    fn reach_api(&self, endpoint: &str) -> Result<Option<String>> {
        if tunnel::is_direct(endpoint) {
            return Ok(Some(endpoint.into()));
        }
        tunnel::reach(&self.folder, endpoint, &self.machines()?, |name| self.connection(name)).map(Some)
    }

    fn stop(&self) -> Result<()> {
        bail!("only a `local` cluster can be stopped")
    }

    fn delete(&self, name: &str) -> Result<()> {
        if Inventory::load(&self.folder)?.named(name).is_none() {
            return Ok(());
        }
        match self.reset(name) {
            Err(error) if error.is::<Unreachable>() => {
                self.forget(name)?;
                let advice = "If it returns, run `kubeplumb node reset` on it";
                Err(Unreachable(format!("{name} has left the cluster, but was not reset: {error}. {advice}")).into())
            }
            reset => reset.with_context(|| format!("cannot reset {name}")).and_then(|()| self.forget(name)),
        }
    }

    fn destroy(&self) -> Result<()> {
        tunnel::close(&self.folder)?;
        let outcomes = in_parallel(self.machines()?, |Machine { name, .. }| {
            let failure = self.reset(&name).and_then(|()| self.forget(&name)).err()?;
            Some(format!("\n  {name}: {failure:#}"))
        });
        let failures: String = outcomes.into_iter().flatten().collect();
        ensure!(
            failures.is_empty(),
            "these hosts were not reset:{failures}\nRun this again from this home when they are back; if they are gone for good, remove {}",
            self.folder.parent().unwrap_or(&self.folder).display()
        );
        Ok(())
    }
}

fn refuse(problems: &[String]) -> Result<()> {
    ensure!(problems.is_empty(), "these hosts cannot join, so nothing was changed:\n  {}", problems.join("\n  "));
    Ok(())
}
