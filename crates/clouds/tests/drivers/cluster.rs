//! A spec that a test can edit, and the calls that `apply` would make for it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;
use kubeplumb_clouds::{Driver, Found, InfraSpec, InfraStatus, Instance, control_plane_name};
use kubeplumb_spec::Spec;
use serde_json::{Value, json};

use crate::stand_ins::Reported;
use crate::stand_ins::server::Server;

pub struct Rig {
    pub server: Server,
    pub driver: fn(&Spec, &str, &Found) -> Box<dyn Driver>,
    pub provider: Value,
    pub defaults: Value,
    /// A second type and image.
    pub other_machine: Value,
    /// Part of what `Faults::fail` knows the API's load balancer by, and what a group's new machines get.
    pub fragile: [&'static str; 2],
}

#[derive(Clone)]
pub struct Cluster<'a> {
    rig: &'a Rig,
    pub name: String,
    pub spec: Value,
    pub owner: &'static str,
    pub known: Found,
    /// Ends each group's script.
    pub script: String,
    pub placed: BTreeMap<String, String>,
}

impl Rig {
    pub fn cluster(&self, control_plane: u32, groups: Value) -> Cluster<'_> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("test{}", MADE.fetch_add(1, Ordering::Relaxed));
        let spec = json!({
            "apiVersion": "kubeplumb/v1", "kind": "Cluster", "name": name, "kubernetes": "1.34",
            "provider": self.provider, "defaults": self.defaults,
            "controlPlane": {"count": control_plane}, "nodeGroups": groups,
        });
        let script = "echo '${AWS::Region} {{resolve:ssm:x}} \"é\" <&> %2B+'\n".into();
        Cluster { rig: self, name, spec, owner: "0a1b2c", known: Found::default(), script, placed: BTreeMap::new() }
    }
}

impl Cluster<'_> {
    fn parsed(&self) -> Spec {
        let checked = kubeplumb_spec::parse("cluster.yaml", &self.spec.to_string(), Path::new("."));
        checked.spec.unwrap_or_else(|| panic!("{:?}", checked.findings))
    }

    pub fn provider(&mut self) -> &mut Value {
        self.spec["provider"].as_object_mut().unwrap().values_mut().next().unwrap()
    }

    pub fn driver(&self) -> Box<dyn Driver> {
        (self.rig.driver)(&self.parsed(), self.owner, &self.known)
    }

    pub fn infra_spec(&self) -> InfraSpec {
        let groups = self.parsed().groups;
        let script = |group: &str| format!("#!/bin/sh\n# {group}\n{}", self.script);
        InfraSpec {
            control_plane: (1..=groups[0].count).map(|number| control_plane_name(&self.name, number)).collect(),
            user_data: groups.iter().map(|group| (group.name.clone(), script(&group.name))).collect(),
            placed: self.placed.clone(),
        }
    }

    pub fn build(&self) -> Result<()> {
        self.driver().build(&self.infra_spec(), &|_| ())
    }

    pub fn remove(&self, instance: &Instance) {
        self.driver().remove(instance, &|_| ()).unwrap();
    }

    pub fn destroy(&self) -> Result<()> {
        self.driver().destroy(&|_| ())
    }

    pub fn survey(&self) -> InfraStatus {
        self.driver().survey().unwrap()
    }

    pub fn members(&self, group: &str) -> Vec<Instance> {
        self.survey().instances.into_iter().filter(|instance| instance.group == group).collect()
    }

    /// Each is `GROUP SETTING`.
    pub fn differences(&self) -> Vec<String> {
        let all = self.driver().compare(&self.infra_spec()).unwrap().into_iter();
        all.filter(|it| it.wanted != it.found).map(|it| format!("{} {}", it.group, it.setting)).collect()
    }

    /// Each is `GROUP SETTING`, once for each machine.
    pub fn outdated(&self) -> Vec<String> {
        let all = self.driver().inspect().unwrap();
        all.iter().flat_map(|it| it.differences()).map(|it| format!("{} {}", it.group, it.setting)).collect()
    }

    /// What the stand-in itself says.
    pub fn machines(&self) -> Vec<Reported> {
        let mut all = self.rig.server.instances();
        all.retain(|machine| machine.name.starts_with(&format!("{}-", self.name)));
        all
    }

    #[track_caller]
    pub fn is_settled(&self) {
        assert_eq!(self.differences(), [""; 0]);
        assert!(!self.survey().is_unfinished);
    }
}

#[track_caller]
pub fn refused<T>(result: Result<T>, words: &[&str]) {
    let error = format!("{:#}", result.err().expect("it was not refused"));
    assert!(words.iter().all(|words| error.contains(words)), "{error}");
}
