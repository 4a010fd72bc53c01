//! Installs the agent and the controller beside what already runs.

use std::collections::BTreeSet;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{SigningKey, Trust, registration};
use kubeplumb_infra::Machine;
use kubeplumb_node::state::{self, Identity};
use kubeplumb_protocol::paths::{ADMIN_KUBECONFIG, PROGRAM};
use kubeplumb_spec::{Provider, Spec};

use super::found::Found;
use crate::api::retry;
use crate::apply::{self, in_parallel, init::publish_first};
use crate::on_node::Takeover;
use crate::plan::{Action, Basis, MachineChange, Plan};
use crate::site::{ADMIN, Record};
use crate::{Event, Progress, Site};

#[derive(Debug, thiserror::Error)]
#[error("this cluster cannot be adopted, and was left as it was:\n  {}", .0.join("\n  "))]
pub struct Refused(Vec<String>);

pub struct Adoption<'a> {
    pub plan: Plan,
    key: Option<SigningKey>,
    spec: &'a Spec,
    site: &'a Site,
}

impl<'a> Adoption<'a> {
    /// `None` for a cluster that is kubeplumb's already.
    pub fn new(spec: &'a Spec, site: &'a Site) -> Result<Option<Self>> {
        site.locate()?;
        let record = site.record()?.filter(|record| !record.detached);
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
        let mut plan = Plan::for_new_cluster(spec, site, record)?;
        plan.machines.retain(|machine| machine.action == Action::Create);
        plan.machines.iter_mut().for_each(|machine| machine.action = Action::Adopt);
        let key = site.signing_key()?;
        apply::check_key(key.as_ref(), &plan)?;
        Ok(Some(Self { plan, key, spec, site }))
    }

    /// Returns the nodes.
    pub fn run(self, progress: Progress) -> Result<BTreeSet<String>> {
        let Self { plan, key, site, .. } = &self;
        let Basis::New(record) = &plan.basis else { anyhow::bail!("the cluster is adopted already") };
        let _lock = site.lock()?;
        let earlier = site.record()?;
        let was_begun = earlier.as_ref().is_some_and(|saved| saved.id == record.id);
        let record = Record { adopted: true, ..record.clone() };
        site.save_record(&record)?;
        if let Err(error) = self.record_hosts(was_begun) {
            return Err(if was_begun { error } else { self.withdraw(error, &[], earlier) });
        }
        let mut takeovers = match self.examine(progress) {
            Err(error) if !was_begun => return Err(self.withdraw(error, &self.machines()?, earlier)),
            examined => examined?,
        };

        let key = site.key_or_new(key.clone())?;
        let trust = Trust::initial(&record.id, plan.desired.signers.clone().unwrap_or_else(|| [key.signer()].into()));
        let api = site.connect()?;
        progress(Event::Step("publishing release 1"));
        api.retry(async |client| publish_first(client, plan, site, &trust, &key).await)?;
        takeovers.iter_mut().for_each(|takeover| takeover.trust = trust.clone());
        in_parallel(&takeovers, |takeover| {
            let Identity { name, group, .. } = &takeover.identity;
            progress(Event::Node { name, doing: "installing the agent" });
            api.retry(async |client| registration::place(client, name, group).await)?;
            site.feed(name, &[PROGRAM, "node", "adopt"], &serde_json::to_vec(takeover)?[..]).map(drop)
        })?;
        retry(apply::STARTUP, || {
            let reporting = api.snapshot()?.members.iter().filter(|member| member.report.is_some()).count();
            ensure!(reporting >= takeovers.len(), "not every agent reports; see kubeplumb-agent.service on the nodes");
            Ok(())
        })?;
        site.save_record(&Record { initialized: true, ..record })?;
        site.share_state(Some(&api), Some(&trust.signers))?;
        Ok(takeovers.into_iter().map(|takeover| takeover.identity.name).collect())
    }

    fn machines(&self) -> Result<Vec<Machine>> {
        let is_listed = |machine: &Machine| self.plan.machines.iter().any(|planned| planned.name == machine.name);
        Ok(self.site.machines()?.into_iter().filter(is_listed).collect())
    }

    /// Changes nothing on them.
    fn record_hosts(&self, was_begun: bool) -> Result<()> {
        in_parallel(&self.plan.machines, |MachineChange { name, group, .. }| {
            self.site.provider().create(name, group)?;
            let script = r#"[ ! -e "$0" ] || { echo "another kubeplumb manages it" >&2; exit 1; }"#;
            let test = if was_begun { "true" } else { script };
            self.site.output(name, &["sh", "-c", test, &state::path_of::<Identity>()]).map(drop)
        })
    }

    /// Leaves only kubeplumb's program on the hosts, which does the looking.
    fn examine(&self, progress: Progress) -> Result<Vec<Takeover>> {
        let Self { plan, site, spec, .. } = self;
        let machines = self.machines()?;
        in_parallel(&machines, |Machine { name, group, address, .. }| {
            progress(Event::Node { name, doing: "examining" });
            site.provider().adopt(name, group, *address).map(drop)
        })?;
        let healthy_control_plane =
            machines.iter().find(|machine| machine.group == CONTROL_PLANE).context("no control plane")?;
        site.save(ADMIN, &site.read_file(&healthy_control_plane.name, ADMIN_KUBECONFIG)?)?;
        let found = Found::read(&site.connect()?)?;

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
                identity: Identity {
                    name: machine.name,
                    group: machine.group,
                    address: machine.address.into(),
                    provider_id: None,
                },
                bundle: rendered.bundle,
                secrets: rendered.secrets,
                kubelet: node.kubelet.as_ref().ok().cloned().unwrap_or_default(),
                trust: Trust::default(),
            });
        }
        ensure!(obstacles.is_empty(), Refused(obstacles));

        let obstacles = Mutex::new(obstacles);
        in_parallel(&takeovers, |takeover| {
            let name = &takeover.identity.name;
            let lines = String::from_utf8(site.feed(
                name,
                &[PROGRAM, "node", "examine"],
                &serde_json::to_vec(takeover)?[..],
            )?)?;
            obstacles.lock().expect("pushing cannot panic").extend(lines.lines().map(|line| format!("{name}: {line}")));
            Ok(())
        })?;
        let obstacles = obstacles.into_inner()?;
        ensure!(obstacles.is_empty(), Refused(obstacles));
        Ok(takeovers)
    }

    fn withdraw(&self, error: anyhow::Error, touched: &[Machine], earlier: Option<Record>) -> anyhow::Error {
        // A host that could not be reached has nothing on it.
        touched.iter().for_each(|it| drop(self.site.output(&it.name, &[PROGRAM, "node", "detach"])));
        // A cluster that was detached still has its key and its backups here.
        let restored = earlier.map_or_else(|| self.site.forget(), |record| self.site.save_record(&record));
        match (restored, error.downcast::<Refused>()) {
            (Err(failure), _) => failure,
            (_, Ok(refused)) => refused.into(),
            (_, Err(other)) => Refused(vec![format!("{other:#}")]).into(),
        }
    }
}
