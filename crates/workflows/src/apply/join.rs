//! Adds machines to a running cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::ServiceAccount;
use kubeplumb_cluster::backoff::retry;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::registration::Token;
use kubeplumb_cluster::store;
use kubeplumb_infra::{Layout, Machine, each_in_parallel};
use kubeplumb_plan::{ENDPOINT, MachineChange, Snapshot, StepOutcome};
use kubeplumb_protocol::paths::PKI;
use kubeplumb_protocol::request::Role;
use kubeplumb_render::Rendered;
use kubeplumb_spec::Spec;

use crate::Event;
use crate::api::STARTUP;
use crate::apply::context::Running;
use crate::bootstrap::{self, Bootstrap};

impl Running<'_> {
    /// It is halted if a machine has to wait for the control plane's upgrade.
    pub fn join(&self, spec: &Spec) -> Result<StepOutcome> {
        let &Self { plan, cluster, api, progress } = self;
        let now = retry(STARTUP, || api.snapshot())?;
        let newest = now.history.trust.sequence;
        ensure!(newest == plan.last_release(), "release {newest} has superseded this one");
        let control_plane = cluster.healthy_control_plane(now.nodes.iter())?;
        let ca_base64 = BASE64_STANDARD.encode(control_plane.read_file(&format!("{PKI}/ca.crt"))?);

        let (mut starting_points, mut machines, mut outcome) = (BTreeMap::new(), Vec::new(), StepOutcome::Done);
        for planned @ MachineChange { name, group, .. } in plan.to_join() {
            if !starting_points.contains_key(group) {
                starting_points.insert(group, self.starting_point(group, &now)?);
            }
            let version = starting_points[group].1.bundle.version().unwrap_or_default();
            if plan.may_join_at(version, &now) {
                machines.push(planned);
            } else {
                progress(Event::Step(&format!("warning: {name} is not added until the control plane runs {version}")));
                outcome = StepOutcome::Halted;
            }
        }
        let Some(first) = machines.first() else { return Ok(outcome) };
        let version = starting_points[&first.group].1.bundle.version().unwrap_or(plan.desired.version());
        cluster.prepare(spec, version, progress)?;
        let machines = bootstrap::create(machines.into_iter(), cluster)?;
        cluster.share_state(Some(api), None)?;
        api.retry(async |client| store::amend_kubelet_configuration(client, &Layout::kubelet_fields(spec)).await)?;

        let bootstrap = Bootstrap { cluster, spec, trust: &now.history.trust, progress };
        let join = |machine: &Machine| {
            let host = bootstrap::start(&machine.name, spec, &*cluster.infra, progress)?;
            let (release, rendered @ Rendered { bundle, .. }) = &starting_points[&machine.group];
            let (has_joined, programs) = bootstrap.stage(&host, bundle.version().unwrap_or(version), false)?;
            bootstrap::reserve(machine, &host, bundle, has_joined, api)?;
            let mut files = BTreeMap::new();
            if machine.group == CONTROL_PLANE {
                api.retry(async |client| store::put_kubeadm_configuration(client, bundle).await)?;
                files = bootstrap::shared_files(&control_plane, bundle)?;
            }
            // A kubelet that must wait for its certificate backs off, and is Ready later than one that starts later.
            let _ = retry(Duration::from_secs(15), || api.call(controllers_run));
            let (endpoint, ca_base64) = (plan.desired.fixed[ENDPOINT].clone(), ca_base64.clone());
            // One each, since preparing many hosts can outlast a token.
            let token = api.retry(Token::issue)?;
            let role = Role::Join { endpoint, ca_base64, user: serde_json::json!({"token": token.reveal()}), files };
            let joined = bootstrap.run(machine, (*release, rendered), programs, Some(role));
            joined.and(api.retry(async |client| token.revoke(client).await))
        };
        // etcd takes one new member at a time.
        let (members, workers): (Vec<_>, Vec<_>) = machines.iter().partition(|it| it.group == CONTROL_PLANE);
        members.into_iter().try_for_each(join).and_then(|()| each_in_parallel(workers, join)).map(|()| outcome)
    }

    /// The release with which the group's new machines join, and their part of it.
    fn starting_point(&self, group: &str, now: &Snapshot) -> Result<(u64, Rendered)> {
        let Some(good) = self.plan.fallback_release(group, now) else {
            return Ok((self.plan.last_release(), self.plan.desired.groups[group].clone()));
        };
        let bundle = now.history.bundle(&good.groups[group])?;
        let secrets = self.api.retry(async |client| store::secrets(client, &bundle).await)?;
        Ok((good.sequence, Rendered { bundle, secrets }))
    }
}

/// The controller manager makes this as soon as its controllers have started. No pod can be made before.
async fn controllers_run(client: &kube::Client) -> Result<()> {
    kube::Api::<ServiceAccount>::namespaced(client.clone(), "default").get("default").await?;
    Ok(())
}
