use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Component;

/// A process that must restart to take up a change. The order is that of restarting.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reader {
    Containerd,
    Unit(String),
    Kubelet,
    StaticPod(Component),
}

/// Whether that argument takes a scheduler or controller manager out of the election that kubeadm sets up.
pub fn leaves_election(argument: &str) -> bool {
    argument == "--leader-elect=false" || argument.starts_with("--leader-elect-resource-n")
}

impl Reader {
    /// They keep the certificates that they started with. etcd reads its own for each connection.
    pub const OF_CERTIFICATES: [Self; 3] = [
        Self::StaticPod(Component::ApiServer),
        Self::StaticPod(Component::ControllerManager),
        Self::StaticPod(Component::Scheduler),
    ];

    /// While an API server runs without its etcd, the kubelet waits minutes on it before it starts any static pod.
    pub fn add_dependants(restarts: &mut BTreeSet<Self>) {
        if restarts.contains(&Self::StaticPod(Component::Etcd)) {
            restarts.insert(Self::StaticPod(Component::ApiServer));
        }
    }

    pub fn of_unit(name: &str) -> Self {
        match name {
            "containerd.service" => Self::Containerd,
            "kubelet.service" => Self::Kubelet,
            _ => Self::Unit(name.to_owned()),
        }
    }

    pub fn of_component(component: Component) -> Self {
        match component {
            Component::Kubelet => Self::Kubelet,
            _ => Self::StaticPod(component),
        }
    }

    pub fn unit(&self) -> Option<&str> {
        match self {
            Self::Containerd => Some("containerd.service"),
            Self::Kubelet => Some("kubelet.service"),
            Self::Unit(name) => Some(name),
            Self::StaticPod(_) => None,
        }
    }
}

impl fmt::Display for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Containerd => "containerd",
            Self::Kubelet => "kubelet",
            Self::Unit(name) => name,
            Self::StaticPod(component) => component.program(),
        })
    }
}
