//! Everything that `apply` will do, decided before any of it is done.

pub(crate) mod agents;
mod changes;
pub(crate) mod etcd;
pub(crate) mod machines;
mod release;
pub mod saved;
mod upgrade;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{Program, Proof, random_hex};
use kubeplumb_infra::{CloudAccount, Layout};
use kubeplumb_protocol::BundleRef;
use kubeplumb_spec::{Provider, Spec, end_of_life_warning};
use kubeplumb_syntax::Diagnostic;
use serde::Serialize;

pub use changes::Change;
pub use machines::{Action, MachineChange};
pub use release::NodeRepair;
pub(crate) use release::author;

use crate::api::{Api, Snapshot};
use crate::desired::{Desired, InvalidSpec, Private, VERSION};
use crate::site::Record;
use crate::{Site, cloud, diagnosis, version};

#[derive(Serialize)]
pub struct Plan {
    /// The release that it starts from; 0 for a new cluster.
    pub release: u64,
    /// Whether it publishes the next one.
    pub publishes: bool,
    pub changes: Vec<Change>,
    pub machines: Vec<MachineChange>,
    pub repairs: Vec<NodeRepair>,
    /// Objects of the cloud's add-ons that were edited by hand, and are put back.
    pub overwrites: Vec<String>,
    /// kubeplumb's own objects in the API that are missing or changed, and are put back.
    pub reinstalls: Vec<String>,
    pub warnings: Vec<String>,
    /// Its machines exist before they join, and stay when they leave.
    #[serde(skip)]
    pub has_hosts: bool,
    /// `None` unless a cloud makes the machines.
    #[serde(skip)]
    pub(crate) works: Option<cloud::plan::Works>,
    /// For the release, in place of the last one's.
    #[serde(skip)]
    pub(crate) programs: BTreeMap<String, Program>,
    #[serde(skip)]
    pub(crate) upgrades: upgrade::Upgrades,
    #[serde(skip)]
    pub(crate) agents: agents::Agents,
    #[serde(skip)]
    pub(crate) desired: Desired,
    #[serde(skip)]
    pub(crate) basis: Basis,
}

/// How a plan learns of hand edits.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Evidence {
    /// What the agents last said, which takes no write.
    Reports,
    Challenge,
}

pub(crate) enum Basis {
    New(Record),
    Running(Box<Running>),
}

pub(crate) struct Running {
    pub api: Api,
    pub snapshot: Snapshot,
    pub proofs: BTreeMap<String, Proof>,
    pub summary: String,
    /// The parts of the cluster that did not work.
    pub faults: Vec<String>,
}

impl Plan {
    pub fn for_spec(spec: &Spec, site: &Site) -> Result<Self> {
        Self::new(spec, site, Evidence::Challenge)
    }

    /// Writes nothing to the cluster or its machines. It warns of hosts that `apply` would refuse.
    pub fn preview(spec: &Spec, site: &Site) -> Result<Self> {
        let mut plan = Self::new(spec, site, Evidence::Reports)?;
        let joining: Vec<&str> = plan.to_join().map(|machine| &*machine.name).collect();
        if !joining.is_empty() && !plan.desired.lacks_secrets && !site.is_remote()? {
            let refusal = site.provider().check_new(spec, plan.desired.version(), &joining).err();
            plan.warnings.extend(refusal.map(|refusal| format!("{refusal:#}")));
        }
        Ok(plan)
    }

    fn new(spec: &Spec, site: &Site, evidence: Evidence) -> Result<Self> {
        let mut plan = Self::for_any_cluster(spec, site, evidence)?;
        plan.check_settings(spec)?;
        let today = Timestamp::now().to_zoned(TimeZone::UTC).date();
        plan.warnings.extend(end_of_life_warning(spec.kubernetes.minor, today));
        Ok(plan)
    }

    /// A fault that the cluster runs already holds up no other change, upgrade or restore.
    fn check_settings(&mut self, spec: &Spec) -> Result<()> {
        let mut findings = diagnosis::of_spec(spec, &self.desired.groups);
        if let Basis::Running(running) = &self.basis
            && !findings.is_empty()
        {
            let Snapshot { members, history } = &running.snapshot;
            let reported = members.iter().filter_map(|member| Some(member.report.as_ref()?.bundle.clone()));
            let newest = history.newest().filter(|release| !history.rollout.failed.contains(&release.sequence));
            let names: BTreeSet<String> =
                reported.chain(newest.iter().flat_map(|it| it.groups.values()).map(BundleRef::name)).collect();
            let bundles = names.iter().filter_map(|name| history.bundle_named(name).ok());
            let known: BTreeSet<String> = bundles.flat_map(|bundle| diagnosis::of_bundle(spec, &bundle)).collect();
            let old = findings.extract_if(.., |finding| known.contains(&finding.message));
            self.warnings.extend(old.map(|it| format!("{}: {}; {}", it.at, it.message, it.help)));
        }
        Ok(InvalidSpec::unless_empty(findings)?)
    }

    fn for_any_cluster(spec: &Spec, site: &Site, evidence: Evidence) -> Result<Self> {
        let is_remote = site.is_remote()?;
        // Another operator may have finished what this home saw begun.
        if site.record()?.is_some_and(|record| !record.initialized) {
            site.follow_machines()?;
        }
        let record = site.record()?;
        let refresh = || site.provider().account().filter(|_| !is_remote).map_or(Ok(()), CloudAccount::refresh);
        if !is_remote && !record.as_ref().is_some_and(|record| record.initialized) {
            refresh()?;
            ensure!(
                record.as_ref().is_none_or(|it| !it.adopted),
                "an adoption was cut short; run `kubeplumb apply --adopt` again"
            );
            let mut plan = Self::for_new_cluster(spec, site, record)?;
            return plan.add_cloud(spec, site).map(|()| plan);
        }
        let (api, snapshot) = site.open()?;
        if site.record()?.is_some_and(|record| !record.salt.is_empty()) {
            refresh()?;
        }
        let desired = Desired::for_cluster(spec, site, &api, &snapshot)?;
        if let Some((message, help)) = version::refusal(desired.version(), &snapshot.members) {
            bail!(InvalidSpec(vec![Diagnostic::error("version-step", spec.declared[VERSION].clone(), message, help)]));
        }
        let machines = machines::plan(spec, site, &snapshot.members)?;
        let mut plan = Self::for_running(desired, machines, api, &snapshot, evidence)?;
        plan.has_hosts = matches!(spec.provider, Provider::Ssh(_));
        if snapshot.history.state().is_none() && site.owes_state(&snapshot)? && site.has_signing_key() {
            plan.reinstalls.push("ConfigMap kubeplumb/state".into());
        }
        if is_remote && plan.has_hosts {
            plan.warnings.push("hosts are only counted, until an `apply` from the home that made the cluster".into());
        }
        plan.add_upgrades(spec, site)?;
        plan.check_etcd(spec)?;
        plan.add_cloud(spec, site)?;
        if !is_remote {
            plan.add_agents();
        }
        Ok(plan)
    }

    /// What a stopped cluster's spec would delete, which can be told without its API.
    pub fn deletions(spec: &Spec, site: &Site) -> Result<Vec<MachineChange>> {
        let planned = machines::plan(spec, site, &[])?;
        Ok(planned.into_iter().filter(|machine| machine.action == Action::Delete).collect())
    }

    pub(crate) fn for_new_cluster(spec: &Spec, site: &Site, begun: Option<Record>) -> Result<Self> {
        let found = &cloud::known(site)?;
        let (desired, record) = match begun {
            Some(record) => (Desired::keeping(spec, &record.fixed, Private { salt: &record.salt, found })?, record),
            None => {
                let salt = random_hex(32)?;
                let version = site.provider().resolve_version(spec)?;
                let endpoint = Layout::of(spec, &version).endpoint;
                let endpoint = endpoint.map_or_else(|| site.provider().default_endpoint(spec), Ok)?;
                let desired = Desired::new(spec, &version, &endpoint, Private { salt: &salt, found })?;
                let record = Record {
                    id: random_hex(16)?,
                    salt,
                    fixed: desired.fixed.clone(),
                    initialized: false,
                    adopted: false,
                    detached: false,
                };
                (desired, record)
            }
        };
        Ok(Self {
            release: 0,
            publishes: true,
            changes: desired.groups.values().flat_map(|group| changes::for_group(&[], None, &group.bundle)).collect(),
            machines: machines::plan(spec, site, &[])?,
            repairs: Vec::new(),
            overwrites: Vec::new(),
            reinstalls: Vec::new(),
            warnings: Vec::new(),
            works: None,
            has_hosts: matches!(spec.provider, Provider::Ssh(_)),
            programs: BTreeMap::new(),
            upgrades: Default::default(),
            agents: Default::default(),
            desired,
            basis: Basis::New(record),
        })
    }

    pub fn is_empty(&self) -> bool {
        !self.publishes
            && self.agents.direct.is_empty()
            && self.machines.is_empty()
            && self.reinstalls.is_empty()
            && self.works.as_ref().is_none_or(|works| !works.is_owed)
    }

    /// The release that the cluster ends at. New agents get one of their own, ahead of the spec's.
    pub fn last_release(&self) -> u64 {
        self.release + u64::from(!self.agents.by_release.is_empty()) + u64::from(self.publishes_spec())
    }

    pub(crate) fn publishes_spec(&self) -> bool {
        self.publishes && !self.agents.are_all_that_changes
    }

    /// The new machines that this command must set up. A cloud's workers do that by themselves.
    pub(crate) fn to_join(&self) -> impl Iterator<Item = &MachineChange> {
        self.machines_to(Action::Create).filter(|machine| self.works.is_none() || machine.group == CONTROL_PLANE)
    }

    /// What takes --allow-delete or --overwrite-drift.
    pub(crate) fn losses(&self) -> BTreeSet<String> {
        let deletions = self.machines_to(Action::Delete).map(|machine| format!("delete {}", machine.name));
        deletions.chain(self.edits().into_iter().map(|edit| format!("replace {edit}"))).collect()
    }

    /// The hand edits that it replaces.
    pub fn edits(&self) -> Vec<String> {
        let edits =
            self.repairs.iter().flat_map(|on| on.overwrites.iter().map(|edit| format!("{edit} on {}", on.node)));
        edits.chain(self.overwrites.clone()).collect()
    }

    pub(crate) fn keeps(&self, node: &str) -> bool {
        self.machines_to(Action::Delete).all(|leaving| leaving.name != node)
    }

    pub fn machines_to(&self, action: Action) -> impl Iterator<Item = &MachineChange> {
        self.machines.iter().filter(move |machine| machine.action == action)
    }
}
