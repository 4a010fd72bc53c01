//! The hosts that the tests share, and the cluster on them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::hosts::{Hosts, containerd};
use crate::support::{Cluster, Ran, mirror};

pub const ALL: [&str; 4] = ["cp1", "cp2", "cp3", "bare"];
/// Once cp2 has died.
pub const SUCCESSORS: [&str; 4] = ["cp1", "cp3", "cp4", "bare"];

pub struct Rack {
    /// First, because it is destroyed first.
    pub cluster: Cluster,
    pub hosts: Hosts,
    /// Each host's files before kubeplumb came.
    untouched: BTreeMap<String, String>,
    nodes: Vec<String>,
}

impl Rack {
    pub fn new() -> Self {
        let hosts = Hosts::with_kubernetes("1.34.0", &ALL);
        hosts.hide("cp3");
        hosts.strip("bare", "1.6");

        let mut spec = hosts.spec();
        let volume = json!({"name": "backups", "hostPath": "/srv", "mountPath": "/backups"});
        let settings = json!({
            "proxy": {"http": mirror::serve(hosts.cache.join("packages"))},
            "images": {"archives": [hosts.export_images("cp1", "pause|busybox|kube-proxy|coredns")]},
            "rollout": {"timeout": "15m"},
            "controlPlane": {"hosts": ["cp1"], "etcd": {"volumes": [volume]}},
            "nodeGroups": {"compute": {"containerd": containerd(), "kubelet": {"maxPods": 50}}},
        });
        json_patch::merge(&mut spec, &settings);
        let untouched = ALL.map(|name| (name.to_owned(), files(&hosts, name))).into();
        Self { cluster: Cluster::new(spec), hosts, untouched, nodes: Vec::new() }
    }

    /// Makes exactly these hosts the cluster's nodes.
    #[track_caller]
    pub fn with_nodes(&mut self, names: &[&str]) -> &Cluster {
        self.list(names);
        if self.nodes != names {
            self.apply_nodes(names).exits(0);
        }
        &self.cluster
    }

    pub fn apply_nodes(&mut self, names: &[&str]) -> Ran {
        self.list(names);
        self.nodes = names.iter().map(|&name| name.into()).collect();
        self.cluster.apply(&["--allow-delete"])
    }

    /// Only writes the spec.
    pub fn list(&mut self, names: &[&str]) {
        for name in names.iter().filter(|name| !self.hosts.has(name)) {
            self.hosts.add(name);
            self.untouched.insert(name.to_string(), files(&self.hosts, name));
        }
        let (control_plane, compute): (Vec<&str>, Vec<&str>) = names.iter().partition(|name| name.starts_with("cp"));
        self.cluster.revert();
        self.cluster
            .change(json!({"controlPlane": {"hosts": control_plane}, "nodeGroups": {"compute": {"hosts": compute}}}));
    }

    pub fn change_compute(&mut self, settings: Value) -> &Cluster {
        self.cluster.change(json!({"nodeGroups": {"compute": settings}}))
    }

    /// The files that the host has gained, lost or had changed.
    pub fn traces_on(&self, name: &str) -> Vec<String> {
        let (before, now) = (&self.untouched[name], &files(&self.hosts, name));
        let only_in = |one: &str, other: &str| -> Vec<String> {
            one.lines().filter(|line| !other.lines().any(|it| it == *line)).map(String::from).collect()
        };
        [only_in(now, before), only_in(before, now)].concat()
    }
}

fn files(hosts: &Hosts, name: &str) -> String {
    let folders = "/etc /usr/local /opt/cni /var/lib/kubeplumb /var/lib/kubelet /var/lib/etcd";
    let list = format!("find {folders} -type l -printf '%l  %p\\n' -o -type f -exec cksum {{}} + | sort");
    // These only by name, since an upgrade is not undone.
    hosts.sh(name, &format!("{list}; find /usr/bin -name '*kube*'"))
}
