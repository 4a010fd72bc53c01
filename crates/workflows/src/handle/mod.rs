//! Finds one cluster from this machine: its folder here, its machines and its API.

mod guard;
pub(crate) mod state;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Result, anyhow, bail, ensure};
use jiff::SignedDuration;
use kube::config::{Cluster, Kubeconfig};
use kubeplumb_clouds::Found;
use kubeplumb_cluster::failure::is_outage;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{NodeInfo, list_nodes};
use kubeplumb_infra::{Cache, CloudAccount, Host, Infra, Machine};
use kubeplumb_plan::{ENDPOINT, PROVIDER, Snapshot};
use kubeplumb_protocol::endpoint::BALANCER;
use kubeplumb_protocol::paths::ADMIN_KUBECONFIG;
use kubeplumb_spec::{Provider, Spec};

use crate::api::Api;
use crate::home::{ADMIN, Home, Record, expires_in, read_kubeconfig};
use crate::{Event, Progress};

pub use self::guard::Guard;
pub use self::state::ClusterState;

pub(crate) const DETACHED: &str =
    "kubeplumb was detached from this cluster; `kubeplumb apply --adopt` takes it over again";

pub struct Access {
    pub home: PathBuf,
    pub cache: PathBuf,
    pub kubeconfig: Option<PathBuf>,
    pub signing_key: Option<PathBuf>,
    pub ask_passphrase: fn(&Path) -> Result<String>,
}

pub struct ClusterHandle {
    /// `None` for the cluster behind `--kubeconfig`, whatever its name.
    name: Option<String>,
    pub(crate) home: Home,
    pub(crate) infra: Box<dyn Infra>,
    pub(crate) cache: Cache,
    kubeconfig: Option<PathBuf>,
    /// Those of the spec.
    signers: Option<Vec<String>>,
    /// A cloud makes its machines.
    is_on_cloud: bool,
    /// Set once the cluster has been looked for. It says why that left a doubt, if it did.
    search: OnceLock<Option<String>>,
}

impl ClusterHandle {
    pub fn new(spec: Option<&Spec>, Access { home, cache, kubeconfig, signing_key, ask_passphrase }: Access) -> Self {
        let name = spec.map(|spec| spec.name.clone());
        let home =
            Home::new(home.join("clusters").join(name.as_deref().unwrap_or_default()), signing_key, ask_passphrase);
        Self {
            name,
            infra: kubeplumb_infra::open(spec, &home.folder, &cache, &home.key_path()),
            home,
            cache: Cache::at(cache),
            kubeconfig,
            signers: spec.and_then(|spec| spec.signers.clone()),
            is_on_cloud: spec.is_some_and(|spec| matches!(spec.provider, Provider::Cloud(_))),
            search: OnceLock::new(),
        }
    }

    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    /// Whether only the cluster's API can be used from here, and nothing is known of its machines.
    pub fn is_remote(&self) -> Result<bool> {
        self.locate()?;
        Ok(self.kubeconfig.is_some() && self.home.record()?.is_none())
    }

    pub fn must_be_here(&self) -> Result<()> {
        let (is_remote, doubt) =
            (self.is_remote()?, self.doubt().map(|doubt| format!(" ({doubt})")).unwrap_or_default());
        ensure!(
            !is_remote,
            "this needs the cluster's machines, which cannot be reached from here{doubt}. Those of a `local` cluster, or of \
             one that kubeplumb 0.2.0 last applied, are reached only from the home that made it"
        );
        ensure!(
            self.home.record()?.is_some(),
            "there is no cluster `{}` in {} or on the spec's machines{doubt}: make it with `kubeplumb apply`, or reach \
             it with --kubeconfig",
            self.name(),
            self.home.folder.ancestors().nth(2).unwrap_or(&self.home.folder).display()
        );
        Ok(())
    }

    /// Why a cluster that was not found may exist all the same.
    pub fn doubt(&self) -> Option<&str> {
        self.search.get()?.as_deref()
    }

    pub(crate) fn has_kubeconfig(&self) -> bool {
        self.kubeconfig.is_some()
    }

    /// `None` while the cluster is stopped.
    pub(crate) fn reach_api(&self) -> Result<Option<String>> {
        self.infra.reach_api(&self.endpoint()?)
    }

    fn endpoint(&self) -> Result<String> {
        Ok(self.home.record()?.and_then(|mut record| record.fixed.remove(ENDPOINT)).unwrap_or_default())
    }

    /// For the nodes' balancers. It is empty where they have none.
    pub(crate) fn api_servers(&self) -> Result<BTreeSet<IpAddr>> {
        let machines = if self.endpoint()? == BALANCER { self.machines()? } else { Vec::new() };
        Ok(machines.iter().filter(|it| it.group == CONTROL_PLANE).map(|it| it.identity().address).collect())
    }

    /// What kubeplumb itself connects with.
    pub(crate) fn kubeconfig(&self) -> Result<Kubeconfig> {
        if let Some(path) = &self.kubeconfig {
            // This also resolves the paths in it.
            return read_kubeconfig(path).and_then(|_| Ok(Kubeconfig::read_from(path)?));
        }
        self.must_be_here()?;
        let Some(address) = self.reach_api()? else {
            bail!("cluster `{}` is stopped; `kubeplumb apply` starts it", self.name());
        };
        self.refresh_kubeconfig()?;
        let mut document = self.home.stored_kubeconfig()?;
        document["clusters"][0]["cluster"]["server"] = format!("https://{address}").into();
        if self.home.record()?.is_some_and(|record| record.adopted) || self.infra.account().is_some() {
            // Its certificate may not name the address of a tunnel, or a cloud's outside address.
            document["clusters"][0]["cluster"]["tls-server-name"] = "kubernetes".into();
        }
        Ok(serde_json::from_value(document)?)
    }

    /// The nodes renew theirs, and this copy follows in time.
    fn refresh_kubeconfig(&self) -> Result<()> {
        let stored = self.home.path(ADMIN).exists().then(|| self.home.stored_kubeconfig()).transpose()?;
        let own = stored.as_ref().map_or(Some(SignedDuration::MIN), expires_in);
        let Some(own) = own.filter(|left| left.as_hours() < 120 * 24) else { return Ok(()) };
        let theirs = self.control_plane()?.iter().flat_map(|host| host.read_file(ADMIN_KUBECONFIG)).next();
        match theirs.as_ref().and_then(|bytes| Some((expires_in(&serde_saphyr::from_slice(bytes).ok()?)?, bytes))) {
            Some((left, bytes)) if left > own => self.home.save(ADMIN, bytes),
            _ if stored.is_none() => {
                bail!("no control-plane node gives its admin.conf; if they are lost, see `kubeplumb restore`")
            }
            _ if own.is_negative() => bail!("the cluster's certificates have expired; `kubeplumb renew` repairs that"),
            _ => Ok(()),
        }
    }

    /// Takes the control plane's, whatever this home has. Returns whether that is another.
    pub(crate) fn fetch_admin_kubeconfig(&self) -> Result<bool> {
        let theirs = self.control_plane()?.iter().flat_map(|host| host.read_file(ADMIN_KUBECONFIG)).next();
        let theirs = theirs.filter(|bytes| fs_err::read(self.home.path(ADMIN)).ok().as_ref() != Some(bytes));
        theirs.map_or(Ok(false), |bytes| self.home.save(ADMIN, &bytes).map(|()| true))
    }

    pub(crate) fn connect(&self) -> Result<Api> {
        let mut kubeconfig = self.kubeconfig()?;
        // A command must outlast the one server that a kubeconfig can name.
        if !self.has_kubeconfig()
            && self.endpoint()? == BALANCER
            && let Some(Cluster { server: Some(server), .. }) = &mut kubeconfig.clusters[0].cluster
            && !server.starts_with("https://127.0.0.1:")
        {
            *server = format!("https://{}", self.infra.balance()?);
        }
        Api::new(kubeconfig)
    }

    /// Connects, and makes sure that it is the cluster that was meant.
    pub(crate) fn open(&self) -> Result<(Api, Snapshot)> {
        self.locate()?;
        ensure!(self.home.record()?.is_none_or(|record| !record.detached), DETACHED);
        let mut api = self.connect()?;
        let snapshot = match api.snapshot() {
            // Another operator may have rotated the CA.
            Err(error) if !is_outage(&error) && !self.has_kubeconfig() && self.fetch_admin_kubeconfig()? => {
                api = self.connect()?;
                api.snapshot()?
            }
            read => read?,
        };
        if let Some((meant, found)) = self.name.as_ref().zip(snapshot.history.newest()) {
            ensure!(
                *meant == found.name,
                "the kubeconfig leads to cluster `{}`, and the spec is for `{meant}`",
                found.name
            );
        }
        ensure!(
            self.home.record()?.is_none_or(|record| record.id == snapshot.history.trust.cluster),
            "the kubeconfig leads to another cluster than the one in {}",
            self.home.folder.display()
        );
        if self.home.record()?.is_some() {
            self.follow_api(&api, &snapshot)?;
        }
        Ok((api, snapshot))
    }

    pub fn machines(&self) -> Result<Vec<Machine>> {
        if self.home.record()?.is_some() { self.infra.machines() } else { Ok(Vec::new()) }
    }

    pub fn command(&self, node: &str, argv: &[OsString]) -> Result<Command> {
        self.must_be_here()?;
        if self.machines()?.iter().all(|machine| machine.name != node) {
            self.follow_machines()?;
        }
        let machines = self.machines()?;
        let names: Vec<&str> = machines.iter().map(|machine| machine.name.as_str()).collect();
        ensure!(names.contains(&node), "there is no node `{node}`; the nodes are {}", names.join(", "));
        self.infra.connect(node)?.command(argv)
    }

    /// Returns the version that it fetched.
    pub fn fetch(&self, spec: &Spec, progress: Progress) -> Result<String> {
        let version = self.cache.resolve_version(spec)?;
        self.cache.fetch(spec, &version, &|step| progress(Event::Step(step))).map(|()| version)
    }

    /// The full version that the spec means for a cluster that has had these.
    pub(crate) fn version<'a>(&self, spec: &Spec, known: impl IntoIterator<Item = &'a str>) -> Result<String> {
        kubeplumb_plan::version::of_spec(spec, known).map_or_else(|| self.cache.resolve_version(spec), Ok)
    }

    pub(crate) fn preflight(&self, spec: &Spec) -> Result<()> {
        self.infra.preflight(spec).and_then(|()| self.cache.check_source(spec))
    }

    /// Comes before any machine is made or started.
    pub(crate) fn prepare(&self, spec: &Spec, version: &str, progress: Progress) -> Result<()> {
        let say = &|step: &str| progress(Event::Step(step));
        self.cache.fetch(spec, version, say).and_then(|()| self.infra.ensure(spec, version, say))
    }

    /// The cloud, where it is the one that makes the machines.
    pub(crate) fn cloud(&self) -> Option<&CloudAccount> {
        self.infra.account().filter(|_| self.is_on_cloud)
    }

    /// What this home has on record of the cloud.
    pub(crate) fn cloud_facts(&self) -> Result<Found> {
        self.infra.account().map_or_else(|| Ok(Found::default()), CloudAccount::found)
    }

    pub(crate) fn control_plane(&self) -> Result<Vec<Host>> {
        let machines = self.machines()?.into_iter().filter(|machine| machine.group == CONTROL_PLANE);
        machines.map(|machine| self.infra.connect(&machine.name)).collect()
    }

    /// One of these that has joined, and on which commands can be run.
    pub(crate) fn healthy_control_plane<'a>(&self, nodes: impl Iterator<Item = &'a NodeInfo>) -> Result<Host> {
        let mut candidates: Vec<_> = nodes.filter(|node| node.is_control_plane() && node.report.is_some()).collect();
        candidates.sort_by_key(|node| node.is_down());
        let mut failure = anyhow!("no control-plane node has joined");
        for node in candidates {
            match self.infra.connect(&node.name).and_then(|it| it.output(&["test", "-e", ADMIN_KUBECONFIG]).map(|_| it))
            {
                Ok(host) => return Ok(host),
                Err(error) => failure = error.context("no control-plane node can be reached"),
            }
        }
        Err(failure)
    }

    pub fn exists(&self) -> bool {
        self.home.has_record() || self.home.folder.exists() && matches!(self.infra.state(), Ok(None))
    }

    pub fn stop(&self) -> Result<()> {
        let _lock = self.home.lock()?;
        self.infra.stop()
    }

    pub fn must_be_own(&self) -> Result<()> {
        self.follow_machines()?;
        // Another operator may have detached it, which leaves no Node in a group.
        let has_no_groups = || self.connect().and_then(|api| api.call(list_nodes)).is_ok_and(|nodes| nodes.is_empty());
        let is_foreign = |record: Record| {
            record.adopted
                || record.fixed[PROVIDER] != "local" && (record.detached || record.initialized && has_no_groups())
        };
        ensure!(
            !self.home.record()?.is_some_and(is_foreign),
            "cluster `{}` was adopted or detached, so it is not kubeplumb's to destroy; `kubeplumb detach` lets go of it",
            self.name()
        );
        Ok(())
    }

    pub fn destroy(&self, progress: Progress) -> Result<()> {
        let _lock = self.home.lock()?;
        self.infra.destroy(&|step| progress(Event::Step(step)))?;
        self.home.forget()
    }
}
