//! A structured file together with what its reader accepts.

pub mod named;

use kubeplumb_catalog::Component;

use crate::config::named::Kind;
use crate::document::Document;
use crate::launch::nearest_catalog;
use crate::shape::{Family, Mismatch, Shape};

#[derive(Debug, Clone)]
pub struct Config {
    pub format: Format,
    pub document: Document,
    pub shape: Shape,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Kubelet,
    KubeletDropIn,
    KubeProxy,
    Scheduler,
    Etcd,
    Pod,
    Containerd,
    /// `k3s server`, `rke2 agent` and so on.
    Rancher(&'static str),
    Registries,
    OpenShift,
    Azure,
    VSphere,
    Docker,
    /// One document of its file.
    Kubeadm,
    Named(&'static Kind),
    /// A CNI file.
    Network,
    CriO,
    K0s,
    /// The kubelet's fields in one of k0s's worker profiles.
    K0sProfile,
}

impl Format {
    pub fn reader(self) -> &'static str {
        match self {
            Self::Kubelet | Self::KubeletDropIn | Self::Pod | Self::K0sProfile => "the kubelet",
            Self::Named(kind) => kind.reader.program(),
            Self::Network => "the container runtime",
            Self::CriO => "CRI-O",
            Self::K0s => "k0s",
            Self::KubeProxy => "kube-proxy",
            Self::Scheduler => "kube-scheduler",
            Self::Etcd => "etcd",
            Self::Containerd | Self::Registries => "containerd",
            Self::Rancher(role) => role,
            Self::OpenShift => "OpenShift",
            Self::Azure => "the Azure provider",
            Self::VSphere => "the vSphere provider",
            Self::Docker => "Docker",
            Self::Kubeadm => "kubeadm",
        }
    }

    pub fn is(self, kind: &str) -> bool {
        matches!(self, Self::Named(named) if named.name == kind)
    }

    /// Whether an unknown key stops the reader in that version.
    pub fn is_strict(self, minor: Option<u32>) -> bool {
        self == Self::Scheduler || matches!(self, Self::Named(kind) if kind.strict_from <= minor.unwrap_or(0))
    }

    /// The `kind` and the API group that the file must state.
    pub fn header(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Kubelet | Self::KubeletDropIn => Some(("KubeletConfiguration", "kubelet.config.k8s.io/v1beta1")),
            Self::KubeProxy => Some(("KubeProxyConfiguration", "kubeproxy.config.k8s.io/v1alpha1")),
            Self::Pod => Some(("Pod", "v1")),
            _ => None,
        }
    }
}

impl Config {
    pub fn named(format: Format, document: Document, family: Family, name: &str) -> Self {
        Self { format, document, shape: Shape::named(family, name) }
    }

    /// The file that a component's `--config` names.
    pub fn of_component(component: Component, document: Document, minor: Option<u32>) -> Self {
        let catalog = nearest_catalog(minor);
        let open = minor != Some(catalog.minor());
        let (format, shape) = match component {
            Component::Kubelet => (Format::Kubelet, Shape::of_catalog(catalog.kubelet_fields(), open)),
            Component::KubeProxy => (Format::KubeProxy, Shape::of_catalog(catalog.kube_proxy_fields(), open)),
            Component::Etcd => (Format::Etcd, Shape::named(Family::Kubernetes, "etcd")),
            _ if document.text(&["apiVersion"]) == Some("kubescheduler.config.k8s.io/v1") => {
                (Format::Scheduler, Shape::named(Family::Kubernetes, "KubeSchedulerConfiguration"))
            }
            _ => (Format::Scheduler, Shape::Any),
        };
        Self { format, document, shape }
    }

    pub fn mismatches(&self) -> Vec<Mismatch<'_>> {
        let any_case = matches!(self.format, Format::Containerd | Format::Etcd | Format::OpenShift | Format::Azure);
        self.document.root.iter().flat_map(|root| self.shape.mismatches(root, any_case)).collect()
    }
}
