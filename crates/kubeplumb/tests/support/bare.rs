//! A cluster over SSH on hosts that have neither containerd nor images, and get both over the network.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use kubeplumb_cluster::backoff::retry;
use kubeplumb_infra::local::layout::IMAGE_REPOSITORY;
use serde_json::{Value, json};

use super::hosts::{Hosts, OPERATOR, containerd};
use super::registry::Registry;
use super::{Cluster, mirror};

pub struct BareHosts {
    /// First, because it is destroyed first.
    pub cluster: Cluster,
    pub registry: Registry,
    pub hosts: Hosts,
}

impl BareHosts {
    /// Each host comes with the containerd that its packages offer. Those named `cp*` are the control plane.
    pub fn new(containerds: &[(&str, &str)]) -> Self {
        let names: Vec<&str> = containerds.iter().map(|(name, _)| *name).collect();
        let hosts = Hosts::new(&names);
        containerds.iter().for_each(|(name, containerd)| hosts.strip(name, containerd));
        let registry = Registry::start(&hosts);
        let (control_plane, workers): (Vec<&str>, Vec<&str>) = names.iter().partition(|name| name.starts_with("cp"));
        let mut spec = hosts.spec();
        let settings = json!({
            "proxy": {"http": mirror::serve(hosts.cache.join("packages")), "noProxy": [OPERATOR]},
            "rollout": {"timeout": "10m"},
            "defaults": {"containerd": containerd()},
            "controlPlane": {"hosts": control_plane},
            "nodeGroups": {"compute": {"hosts": workers}},
        });
        json_patch::merge(&mut spec, &settings);
        spec["defaults"]["containerd"]["mirrors"] = json!({IMAGE_REPOSITORY: [registry.url]});
        Self { cluster: Cluster::new(spec), registry, hosts }
    }

    /// Puts that version's images in the registry, and returns what the spec needs for it.
    pub fn publish(&self, version: &str, folder: Option<&Path>) -> Value {
        let (programs, images) = self.hosts.artifacts(version, folder);
        self.registry.push(&images);
        json!({"kubernetes": version, "binaries": {"folder": programs}})
    }

    /// Keeps that host from the registry while `work` runs.
    pub fn without_registry(&self, name: &str, work: impl FnOnce()) {
        let chain = format!("type filter hook output priority 0; ip daddr {OPERATOR} tcp dport 5000 reject;");
        self.hosts.sh(name, &format!("nft 'add table ip cut {{ chain out {{ {chain} }}; }}'"));
        work();
        self.hosts.sh(name, "nft delete table ip cut");
    }

    /// Kubernetes takes its own taints off a moment after a node is Ready.
    pub fn await_marks(&self, marks: &[Value]) {
        let _ = retry(Duration::from_mins(3), || (self.node_marks() == marks).then_some(()).context("they differ"));
        assert_eq!(self.node_marks(), marks);
    }

    /// The labels, taints and pod range of each Node.
    pub fn node_marks(&self) -> Vec<Value> {
        let marks = |node: &Value| json!([node["metadata"]["labels"], node["spec"]["taints"], node["spec"]["podCIDR"]]);
        self.cluster.get(&["nodes"])["items"].as_array().unwrap().iter().map(marks).collect()
    }
}
