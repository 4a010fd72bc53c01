use anyhow::Result;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_protocol::ReleaseFormat;
use kubeplumb_protocol::cloud::is_cloud_add_on;
use kubeplumb_protocol::encryption::Encryption;
use kubeplumb_protocol::endpoint::BALANCER;
use kubeplumb_spec::{Provider, Spec};

use crate::ENDPOINT;
use crate::release::release_format;
use crate::{Desired, InvalidSpec, Observed, Plan, machines};

/// A rollback has no spec, and leaves the machines, the versions and the agents alone.
pub fn plan(spec: Option<&Spec>, desired: Desired, observed: Observed) -> Result<Plan, InvalidSpec> {
    let mut plan = Plan {
        release: observed.snapshot.last_release(),
        machines: spec
            .map(|it| machines::plan(it, observed.machines.as_ref(), &observed.snapshot.nodes))
            .unwrap_or_default(),
        reinstalls: observed.missing_objects.clone(),
        has_hosts: spec.is_some_and(|spec| matches!(spec.provider, Provider::Ssh(_))),
        desired,
        observed,
        ..Plan::default()
    };
    // 0.2.0's controller applies these itself, and its agents refuse a release with add-ons.
    if plan.observed.machines.is_none() && release_format(&plan.observed.snapshot) == ReleaseFormat::Plain {
        plan.desired.add_ons.retain(|name, _| !is_cloud_add_on(name));
    }
    plan.add_add_ons(spec.is_none());
    plan.add_upkeep(spec);
    plan.add_settings();
    plan.add_reboots();
    if let Some(spec) = spec {
        if plan.has_hosts && plan.observed.machines.is_none() {
            plan.warnings.push("hosts are only counted, until an `apply` from the home that made the cluster".into());
        }
        let endpoint = &plan.desired.fixed[ENDPOINT];
        if spec.endpoint.is_none() && spec.groups[0].hosts.len() > 1 && endpoint != BALANCER {
            plan.warnings
                .push(format!("this cluster keeps its endpoint, so its nodes reach the API only at {endpoint}"));
        }
        if spec.encrypt_secrets.is_none() && Encryption::of(&plan.desired.groups[CONTROL_PLANE].bundle).is_empty() {
            plan.warnings.push("Secrets are plain in etcd; `controlPlane.encryptSecrets: true` encrypts them".into());
        }
        plan.warn_of_safeguards(spec);
        if let Some(rotation) = plan.desired.rotation() {
            plan.warnings.push(format!("a rotation is under way; `kubeplumb rotate {}` finishes it", rotation.keys));
        }
        plan.check_runtimes(spec)?;
        plan.add_upgrades(spec)?;
        plan.add_etcd_upgrades(spec)?;
        plan.add_cloud(spec);
        plan.add_agents();
        plan.check_settings(spec)?;
        plan.add_replacements(spec);
    }
    plan.steps = plan.order_steps(spec);
    Ok(plan)
}
