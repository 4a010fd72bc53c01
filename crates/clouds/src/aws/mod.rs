//! AWS, through CloudFormation.
//!
//! A cluster is one stack of what is shared, one for each group and one for each control-plane machine. So no template
//! grows with the cluster, and no edit is ever sent to a stack that holds a server.

mod api;
mod base;
mod build;
mod inspect;
mod machines;
mod network;
mod resolve;
mod roles;
mod stacks;
mod survey;
mod tags;
mod teardown;
mod template;

use std::collections::BTreeSet;
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use kubeplumb_spec::{Aws, CONTROL_PLANE_GROUP, Cloud, CloudKind, Provider, Spec};
use serde_json::{Map, Value, json};

use self::api::{Api, STS};
pub(crate) use self::inspect::live_machines;
use crate::driver::survivors_if_known;
use crate::fields::Fields;
use crate::groups::groups_to_build;
use crate::{Comparison, ConfigKey, Driver, Found, InfraSpec, InfraStatus, Inspection, Instance, Progress};

const ACCOUNT: &str = "account";
/// Before base64.
const MOST_USER_DATA: usize = 16_384;

struct Amazon {
    spec: Spec,
    cloud: Cloud,
    section: Aws,
    owner: String,
    known: Found,
    api: Api,
    account: OnceLock<String>,
}

/// Panics unless the spec's cloud is AWS.
pub fn driver(spec: &Spec, owner: &str, known: &Found) -> Box<dyn Driver> {
    let Some(cloud @ Cloud { kind: CloudKind::Aws(section), .. }) = spec.provider.cloud() else { panic!("not AWS") };
    Box::new(Amazon {
        spec: spec.clone(),
        cloud: cloud.clone(),
        section: section.clone(),
        owner: owner.into(),
        known: known.clone(),
        api: Api::new(&section.region),
        account: OnceLock::new(),
    })
}

fn stack_name(cluster: &str, group: Option<&str>) -> String {
    group.map_or_else(|| format!("kubeplumb-{cluster}"), |group| format!("kubeplumb-{cluster}--{group}"))
}

/// No group's name starts with a dash, so no group's stack has this name.
fn server_stack_name(cluster: &str, machine: &str) -> String {
    stack_name(cluster, Some(&format!("-{machine}")))
}

impl Amazon {
    /// Only once the credentials are known to lead to the cluster's account.
    fn api(&self) -> Result<&Api> {
        self.account().map(|_| &self.api)
    }

    fn account(&self) -> Result<&str> {
        if let Some(account) = self.account.get() {
            return Ok(account);
        }
        let account = self.api.call(STS, "GetCallerIdentity", json!({}))?.text("Account").to_owned();
        if let Some(own) = self.known.0.get(ACCOUNT) {
            let name = &self.spec.name;
            ensure!(*own == account, "`{name}` is in the AWS account {own}, and these credentials are for {account}");
        }
        Ok(self.account.get_or_init(|| account))
    }

    fn makes_machines(&self) -> bool {
        matches!(self.spec.provider, Provider::Cloud(_))
    }

    fn has_volume_driver(&self) -> bool {
        crate::volume_driver(&self.spec, &self.known).is_some()
    }

    fn marks(&self, group: Option<&str>) -> tags::Tags {
        let marks = [(tags::CLUSTER, &*self.spec.name), (tags::OWNER, &self.owner)];
        marks.into_iter().chain(group.map(|it| (tags::GROUP, it))).map(|(key, it)| (key.into(), it.into())).collect()
    }

    fn zones(&self) -> BTreeSet<&str> {
        self.spec.groups.iter().flat_map(|group| &group.order.zones).map(String::as_str).collect()
    }
}

impl Driver for Amazon {
    fn config(&self, _: &Found) -> Vec<ConfigKey> {
        vec![
            ConfigKey::known("Global", "Region", &self.section.region),
            ConfigKey::known("Global", "KubernetesClusterID", &self.spec.name),
        ]
    }

    fn find(&self) -> Result<Found> {
        Ok(self.known.clone())
    }

    fn complete(&self) -> Result<Found> {
        let mut found = self.known.clone();
        if self.makes_machines() {
            found = crate::volumes::remembered(&self.spec, found);
            found.0.insert(ACCOUNT.into(), self.account()?.into());
        }
        Ok(found)
    }

    fn template(&self, infra_spec: &InfraSpec) -> Result<Value> {
        let name = |part| stack_name(&self.spec.name, part);
        let layout = self.grow_layout(None, self.spec.groups[0].order.zones.clone(), true)?;
        let mut stacks = Map::from_iter([(name(None), self.base_template(&layout).0)]);
        for (group, script) in groups_to_build(&self.spec, infra_spec, "aws", MOST_USER_DATA)? {
            stacks.insert(name(Some(&group.name)), self.group_template(group, script, None).0);
        }
        for machine in &infra_spec.control_plane {
            stacks.insert(
                server_stack_name(&self.spec.name, machine),
                self.server_template(machine, CONTROL_PLANE_GROUP).0,
            );
        }
        Ok(json!({"Stacks": stacks}))
    }

    fn check(&self) -> Result<()> {
        self.stack(&stack_name(&self.spec.name, None))?;
        self.resolve().map(drop)
    }

    fn survey(&self) -> Result<InfraStatus> {
        self.status()
    }

    fn compare(&self, infra_spec: &InfraSpec) -> Result<Vec<Comparison>> {
        self.comparisons(infra_spec)
    }

    fn inspect(&self) -> Result<Vec<Inspection>> {
        self.inspections()
    }

    fn cautions(&self) -> Result<Vec<String>> {
        self.public_workers()
    }

    fn build(&self, infra_spec: &InfraSpec, progress: Progress) -> Result<()> {
        self.build_all(infra_spec, progress)
    }

    fn remove(&self, instance: &Instance, progress: Progress) -> Result<()> {
        self.remove_one(instance, progress)
    }

    fn survivors(&self) -> Result<Vec<String>> {
        Ok(survivors_if_known("load balancers and volumes", self.left_behind()))
    }

    fn destroy(&self, progress: Progress) -> Result<()> {
        if self.makes_machines() { self.destroy_all(progress) } else { Ok(()) }
    }
}
