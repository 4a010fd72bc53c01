//! Installs the agent and the controller beside what already runs.

use std::collections::BTreeSet;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use kubeplumb_cluster::backoff::retry;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::registration;
use kubeplumb_infra::{Machine, each_in_parallel};
use kubeplumb_plan::{Action, MachineChange, Plan};
use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::paths::{ADMIN_KUBECONFIG, STATE};
use kubeplumb_protocol::request::{Adopt, Detach, Examine, Takeover};
use kubeplumb_protocol::{Identity, Trust};
use kubeplumb_spec::{Provider, Spec};

use super::found::Found;
use crate::api::STARTUP;
use crate::apply::init::publish_first;
use crate::home::{ADMIN, Record, first_trust};
use crate::observe::{self, Basis, Proposal};
use crate::{ClusterHandle, Event, Progress, apply};

#[derive(Debug, thiserror::Error)]
#[error("this cluster cannot be adopted, and was left as it was:\n  {}", .0.join("\n  "))]
pub struct Refused(Vec<String>);

pub struct Adoption<'a> {
    pub plan: Plan,
    record: Record,
    spec: &'a Spec,
    cluster: &'a ClusterHandle,
}

impl<'a> Adoption<'a> {
    /// `None` for a cluster that is kubeplumb's already.
    pub fn new(spec: &'a Spec, cluster: &'a ClusterHandle) -> Result<Option<Self>> {
        cluster.locate()?;
        let record = cluster.home.record()?.filter(|record| !record.detached);
        if record.as_ref().is_some_and(|record| record.initialized || !record.adopted) {
            return Ok(None);
        }
        ensure!(matches!(spec.provider, Provider::Ssh(_)), "only the `ssh` provider can adopt a cluster");
        ensure!(
            spec.provider.cloud().is_none(),
            "an adopted cluster keeps its own cloud set-up: remove `provider.ssh.cloud`"
        );
        ensure!(
            spec.kubernetes.patch.is_some(),
            "give the cluster's full version in `kubernetes`, as `import kubeadm` does"
        );
        let Proposal { mut plan, basis: Basis::New(record) } = observe::new_cluster(spec, cluster, record, true)?
        else {
            return Ok(None);
        };
        plan.summary = "adopted".into();
        plan.machines.retain(|machine| machine.action == Action::Create);
        plan.machines.iter_mut().for_each(|machine| machine.action = Action::Adopt);
        apply::check_key(cluster.home.signing_key()?.as_ref(), &plan)?;
        Ok(Some(Self { plan, record, spec, cluster }))
    }

    /// Returns the nodes.
    pub fn run(self, progress: Progress) -> Result<BTreeSet<String>> {
        let Self { plan, record, cluster, .. } = &self;
        let _lock = cluster.home.lock()?;
        let earlier = cluster.home.record()?;
        let was_begun = earlier.as_ref().is_some_and(|saved| saved.id == record.id);
        let record = Record { adopted: true, ..record.clone() };
        cluster.home.save_record(&record)?;
        if let Err(error) = self.record_hosts(was_begun) {
            return Err(if was_begun { error } else { self.withdraw(error, &[], earlier) });
        }
        let mut takeovers = match self.examine(progress) {
            Err(error) if !was_begun => return Err(self.withdraw(error, &self.machines()?, earlier)),
            examined => examined?,
        };

        let key = cluster.home.key_or_new()?;
        let trust = first_trust(plan, &record, &key);
        let api = cluster.connect()?;
        progress(Event::Step("publishing release 1"));
        api.retry(async |client| publish_first(client, plan, cluster, &trust, &key).await)?;
        takeovers.iter_mut().for_each(|takeover| takeover.trust = trust.clone());
        each_in_parallel(&takeovers, |takeover| {
            let Identity { name, group, .. } = &takeover.identity;
            progress(Event::Node { name, doing: "installing the agent" });
            api.retry(async |client| registration::place(client, name, group).await)?;
            cluster.infra.connect(name)?.call(&Adopt(takeover.clone()))
        })?;
        retry(STARTUP, || {
            let reporting = api.snapshot()?.nodes.iter().filter(|member| member.report.is_some()).count();
            ensure!(reporting >= takeovers.len(), "not every agent reports; see kubeplumb-agent.service on the nodes");
            Ok(())
        })?;
        cluster.home.save_record(&Record { initialized: true, ..record })?;
        cluster.share_state(Some(&api), Some(&trust.signers))?;
        Ok(takeovers.into_iter().map(|takeover| takeover.identity.name).collect())
    }

    fn machines(&self) -> Result<Vec<Machine>> {
        let is_listed = |machine: &Machine| self.plan.machines.iter().any(|planned| planned.name == machine.name);
        Ok(self.cluster.machines()?.into_iter().filter(is_listed).collect())
    }

    /// Changes nothing on them.
    fn record_hosts(&self, was_begun: bool) -> Result<()> {
        each_in_parallel(&self.plan.machines, |MachineChange { name, group, .. }| {
            self.cluster.infra.create(name, group)?;
            let script = r#"[ ! -e "$0" ] || { echo "another kubeplumb manages it" >&2; exit 1; }"#;
            let test = if was_begun { "true" } else { script };
            self.cluster
                .infra
                .connect(name)?
                .output(&["sh", "-c", test, &format!("{STATE}/{}.json", Identity::NAME)])
                .map(drop)
        })
    }

    /// Leaves only kubeplumb's program on the hosts, which does the looking.
    fn examine(&self, progress: Progress) -> Result<Vec<Takeover>> {
        let Self { plan, cluster, spec, .. } = self;
        let machines = self.machines()?;
        each_in_parallel(&machines, |Machine { name, .. }| {
            progress(Event::Node { name, doing: "examining" });
            cluster.infra.adopt(name)
        })?;
        let first = machines.iter().find(|machine| machine.group == CONTROL_PLANE).context("no control plane")?;
        cluster.home.save(ADMIN, &cluster.infra.connect(&first.name)?.read_file(ADMIN_KUBECONFIG)?)?;
        let found = Found::read(&cluster.connect()?)?;

        let mut obstacles: Vec<String> =
            found.unsupported().iter().map(|what| format!("kubeplumb cannot manage this: {what}")).collect();
        let endpoint = found.configuration["controlPlaneEndpoint"].as_str().unwrap_or_default();
        let given = spec.endpoint.as_deref().unwrap_or_default();
        // kubeadm's may lack the port, and a spec's always has one.
        if !endpoint.is_empty() && given != endpoint && !given.starts_with(&format!("{endpoint}:")) {
            obstacles.push(format!("its endpoint is {endpoint}: set `controlPlane.endpoint` to that"));
        }
        for node in found.nodes.iter().filter(|node| node.is_control_plane()).map(|node| node.object.name_any()) {
            if !machines.iter().any(|machine| machine.name == node && machine.group == CONTROL_PLANE) {
                obstacles.push(format!("{node} is a control-plane node: list it under `controlPlane.hosts`"));
            }
        }
        let mut takeovers = Vec::new();
        for machine in machines {
            let node = found.nodes.iter().find(|node| node.object.name_any() == machine.name);
            let Some(node) = node.filter(|node| node.address() == Some(&machine.address.to_string())) else {
                obstacles.push(format!(
                    "no Node is named {} at {}: set the host's `name` and `nodeIP`, or add it afterwards",
                    machine.name, machine.address
                ));
                continue;
            };
            let rendered = plan.desired.groups[&machine.group].clone();
            takeovers.push(Takeover {
                identity: machine.identity(),
                bundle: rendered.bundle,
                secrets: rendered.secrets,
                kubelet: node.kubelet.as_ref().ok().cloned().unwrap_or_default(),
                trust: Trust::default(),
            });
        }
        ensure!(obstacles.is_empty(), Refused(obstacles));

        let obstacles = Mutex::new(obstacles);
        each_in_parallel(&takeovers, |takeover| {
            let name = &takeover.identity.name;
            let lines = cluster.infra.connect(name)?.call(&Examine(takeover.clone()))?;
            obstacles.lock().expect("pushing cannot panic").extend(lines.iter().map(|line| format!("{name}: {line}")));
            Ok(())
        })?;
        let obstacles = obstacles.into_inner()?;
        ensure!(obstacles.is_empty(), Refused(obstacles));
        Ok(takeovers)
    }

    fn withdraw(&self, error: anyhow::Error, touched: &[Machine], earlier: Option<Record>) -> anyhow::Error {
        // A host that could not be reached has nothing on it.
        touched.iter().for_each(|it| drop(self.cluster.infra.connect(&it.name).and_then(|host| host.call(&Detach))));
        // A cluster that was detached still has its key and its backups here.
        let restored =
            earlier.map_or_else(|| self.cluster.home.forget(), |record| self.cluster.home.save_record(&record));
        match (restored, error.downcast::<Refused>()) {
            (Err(failure), _) => failure,
            (_, Ok(refused)) => refused.into(),
            (_, Err(other)) => Refused(vec![format!("{other:#}")]).into(),
        }
    }
}
