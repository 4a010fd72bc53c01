//! OpenStack: one Heat stack for each cluster.

mod access_rules;
mod change;
mod compare;
mod controller;
mod credentials;
mod firewall;
mod inspect;
mod machines;
mod record;
mod resolve;
mod server;
mod services;
mod session;
mod stack;
mod template;
#[cfg(test)]
mod tests;

use std::env;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Result, ensure};
use kubeplumb_spec::{Cloud, CloudKind, OpenStack, Provider, Spec};
use serde_json::Value;

use credentials::Credentials;
pub(crate) use inspect::live_machines;
use session::Session;

use crate::{Comparison, ConfigKey, Driver, Found, InfraSpec, InfraStatus, Inspection, Instance, Progress};

/// Panics unless the spec's cloud is OpenStack.
pub fn driver(spec: &Spec, owner: &str, known: &Found) -> Box<dyn Driver> {
    Box::new(Cluster::new(spec, owner, known))
}

struct Cluster {
    spec: Spec,
    cloud: Cloud,
    section: OpenStack,
    owner: String,
    /// Kept up to date, so that a second `complete` does not replace the credential of the first.
    known: Mutex<Found>,
    session: OnceLock<Session>,
}

impl Cluster {
    fn new(spec: &Spec, owner: &str, known: &Found) -> Self {
        let Some(cloud @ Cloud { kind: CloudKind::OpenStack(section), .. }) = spec.provider.cloud() else {
            panic!("the spec's cloud is not OpenStack")
        };
        Self {
            spec: spec.clone(),
            cloud: cloud.clone(),
            section: section.clone(),
            owner: owner.into(),
            known: Mutex::new(known.clone()),
            session: OnceLock::new(),
        }
    }

    fn known(&self) -> MutexGuard<'_, Found> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn session(&self) -> Result<&Session> {
        if let Some(session) = self.session.get() {
            return Ok(session);
        }
        let variables =
            env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let credentials = Credentials::find(self.section.cloud.as_deref(), &variables.collect())?;
        let Found(known) = self.known().clone();
        let region = self.section.region.as_ref().or(known.get(controller::REGION));
        let session = Session::open(credentials, region.map(String::as_str))?;
        if let Some(project) = known.get(controller::PROJECT) {
            ensure!(
                *project == session.project(),
                "the cluster is in the project {project}, and {} leads to {}; use credentials for the first",
                session.credentials.source,
                session.project()
            );
        }
        Ok(self.session.get_or_init(|| session))
    }

    /// The path of one of the provider's keys.
    fn key(&self, key: &str) -> String {
        format!("{}.{key}", self.cloud.key)
    }

    fn has_own_hosts(&self) -> bool {
        !matches!(self.spec.provider, Provider::Cloud(_))
    }

    fn cloud_setting(&self, section: &str, key: &str) -> Option<String> {
        let mut settings = self.spec.cloud_config.iter();
        let setting = settings.find(|it| it.section.eq_ignore_ascii_case(section) && it.key.eq_ignore_ascii_case(key));
        setting?.values.last().cloned()
    }
}

impl Driver for Cluster {
    fn config(&self, found: &Found) -> Vec<ConfigKey> {
        self.entries(found)
    }

    fn find(&self) -> Result<Found> {
        let session = self.session()?;
        self.look_around(session, &self.known())
    }

    fn complete(&self) -> Result<Found> {
        let mut found = self.find()?;
        self.add_credential(self.session()?, &mut found)?;
        self.known().clone_from(&found);
        Ok(found)
    }

    fn template(&self, infra_spec: &InfraSpec) -> Result<Value> {
        let layout = self.next(self.resolve(self.session()?)?, infra_spec, None, &[])?;
        let mut request = template::request(&layout, &Default::default());
        request["stack_name"] = self.stack_name().into();
        Ok(request)
    }

    fn check(&self) -> Result<()> {
        if self.has_own_hosts() { self.find().map(drop) } else { self.check_machines(self.session()?) }
    }

    fn survey(&self) -> Result<InfraStatus> {
        self.status(self.session()?)
    }

    fn compare(&self, infra_spec: &InfraSpec) -> Result<Vec<Comparison>> {
        self.comparisons(self.session()?, infra_spec)
    }

    fn inspect(&self) -> Result<Vec<Inspection>> {
        self.inspections(self.session()?)
    }

    fn cautions(&self) -> Result<Vec<String>> {
        let known = self.known().clone();
        let zones = self.zones_that_cinder_lacks(self.session()?, &known)?;
        Ok(controller::broad_credential(&known).into_iter().chain(zones).collect())
    }

    fn build(&self, infra_spec: &InfraSpec, progress: Progress) -> Result<()> {
        self.build_machines(self.session()?, infra_spec, progress)?;
        self.mend_firewall(self.session()?)
    }

    fn remove(&self, instance: &Instance, progress: Progress) -> Result<()> {
        self.remove_machine(self.session()?, instance, progress)
    }

    fn survivors(&self) -> Result<Vec<String>> {
        Ok(self.workloads_resources(self.session()?))
    }

    fn destroy(&self, progress: Progress) -> Result<()> {
        let session = self.session()?;
        if !self.has_own_hosts()
            && let Some(stack) = self.stack(session)?
        {
            progress(&format!("deleting the stack {}", self.stack_name()));
            self.delete_stack(session, &stack)?;
        }
        self.delete_credential(session, &self.known(), progress)
    }
}
