use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

use kubeplumb_clouds::http::wait_for;
use kubeplumb_clouds::{Driver, Found, InfraSpec, Instance, control_plane_name, openstack};
use kubeplumb_spec::Spec;
use serde_json::{Value, json};

use crate::stand_ins::Reported;
use crate::stand_ins::openstack::{NEUTRON, OpenStack, text};

/// A spec that a test edits, and what has been found for it.
#[derive(Clone)]
pub struct Cluster {
    pub name: &'static str,
    pub owner: &'static str,
    pub spec: Value,
    pub found: Found,
    pub script: String,
}

impl Cluster {
    pub fn new(cloud: &OpenStack, name: &'static str) -> Self {
        let spec = json!({
            "apiVersion": "kubeplumb/v1", "kind": "Cluster", "name": name, "kubernetes": "1.34",
            "provider": cloud.provider(), "defaults": cloud.defaults(), "controlPlane": {"count": 1},
        });
        Self { name, owner: name, spec, found: Found::default(), script: "#!/bin/sh\n".into() }
    }

    pub fn driver(&self) -> Box<dyn Driver> {
        openstack::driver(&self.parsed(), self.owner, &self.found)
    }

    pub fn infra_spec(&self) -> InfraSpec {
        let groups = self.parsed().groups;
        InfraSpec {
            control_plane: (1..=groups[0].count).map(|number| control_plane_name(self.name, number)).collect(),
            user_data: groups
                .into_iter()
                .map(|it| (it.name.clone(), format!("{}# {}\n", self.script, it.name)))
                .collect(),
            ..InfraSpec::default()
        }
    }

    pub fn build(&self) -> anyhow::Result<()> {
        self.driver().build(&self.infra_spec(), &|step| eprintln!("{}: {step}", self.name))
    }

    pub fn instance(&self, suffix: &str) -> Instance {
        let name = format!("{}-{suffix}", self.name);
        self.driver().survey().unwrap().instances.into_iter().find(|it| it.name == name).expect(suffix)
    }

    pub fn remove(&self, instance: &Instance) {
        self.driver().remove(instance, &|_| ()).unwrap();
    }

    /// By name, without the cluster's.
    pub fn reported(&self, cloud: &OpenStack) -> BTreeMap<String, Reported> {
        let prefix = format!("{}-", self.name);
        cloud.instances().into_iter().filter_map(|it| Some((it.name.strip_prefix(&prefix)?.into(), it))).collect()
    }

    /// The settings that differ, as `group/setting`.
    pub fn differences(&self) -> Vec<String> {
        let all = self.driver().compare(&self.infra_spec()).unwrap();
        all.iter().filter(|it| it.wanted != it.found).map(|it| format!("{}/{}", it.group, it.setting)).collect()
    }

    /// By key.
    pub fn config(&self) -> BTreeMap<String, Option<String>> {
        self.driver().config(&self.found).into_iter().map(|entry| (entry.key, entry.value)).collect()
    }

    /// Checks that nothing with the cluster's name is left.
    pub fn destroy(&self, cloud: &OpenStack) {
        self.driver().destroy(&|_| ()).unwrap();
        assert_eq!(cloud.stack_status(self.name), None);
        assert_eq!(self.own(cloud.servers()), [Value::Null; 0]);
        for kind in ["networks", "subnets", "routers", "ports", "security_groups"] {
            let listed = cloud.demo.list(&format!("{NEUTRON}/{}", kind.replace('_', "-")), kind);
            assert_eq!(self.own(listed), [Value::Null; 0]);
        }
    }

    pub fn own(&self, mut listed: Vec<Value>) -> Vec<Value> {
        listed.retain(|it| it["name"].as_str().is_some_and(|name| name.starts_with(self.name)));
        listed.sort_by_key(|it| text(&it["name"]));
        listed
    }

    pub fn parsed(&self) -> Spec {
        let checked = kubeplumb_spec::parse("cluster.yaml", &self.spec.to_string(), Path::new("/"));
        checked.spec.unwrap_or_else(|| panic!("{:?}", checked.findings))
    }
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: anyhow::Result<T>, parts: &[&str]) {
    let error = format!("{:#}", result.unwrap_err());
    parts.iter().for_each(|part| assert!(error.contains(part), "`{part}` is not in: {error}"));
}

pub fn wait_until(what: &str, holds: impl Fn() -> bool) {
    wait_for(what, Duration::from_secs(300), || Ok(holds().then_some(()))).unwrap();
}
