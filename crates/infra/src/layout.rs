//! What a provider's clusters have in common. It follows from the spec alone.

use kubeplumb_spec::{Plugin, Provider, Spec};
use serde_json::Value;

use crate::{local, ssh};

pub struct Layout {
    /// `host:port`. `None` where it is the first control-plane machine's own address.
    pub endpoint: Option<String>,
    pub node_network: Option<String>,
    pub image_repository: String,
    /// `None` leaves the choice to kubeadm.
    pub etcd_tag: Option<String>,
    pub containerd_base: Value,
    pub controller_manager_flags: &'static [(&'static str, &'static str)],
    /// For `kubeadm init`, beside the cluster's configuration.
    pub kubeadm_documents: Vec<Value>,
    pub ignored_preflight_errors: Vec<String>,
    /// `None` keeps kubeadm's.
    pub corefile: Option<String>,
}

impl Layout {
    pub fn of(spec: &Spec, version: &str) -> Self {
        match spec.provider {
            Provider::Local { egress } => Self::local(egress, version),
            Provider::Ssh(_) | Provider::Cloud(_) => ssh::layout(spec),
        }
    }

    /// The objects that a new cluster gets. `endpoint` is its `host:port`, which the spec may leave open.
    pub fn add_ons(spec: &Spec, endpoint: &str) -> Vec<Value> {
        match (&spec.provider, spec.network.plugin) {
            (Provider::Local { .. }, _) => vec![local::layout::prompt_coredns()],
            (_, Plugin::Flannel) => ssh::flannel::objects(spec, endpoint),
            _ => Vec::new(),
        }
    }

    /// What every kubelet needs on these machines, as a merge patch for kubeadm's KubeletConfiguration.
    pub fn kubelet_fields(spec: &Spec) -> Value {
        if matches!(spec.provider, Provider::Local { .. }) {
            local::layout::kubelet_fields()
        } else {
            serde_json::json!({})
        }
    }

    fn local(egress: bool, version: &str) -> Self {
        Self {
            endpoint: Some(local::layout::ENDPOINT.to_string()),
            node_network: Some(local::layout::NODE_NETWORK.into()),
            image_repository: local::layout::IMAGE_REPOSITORY.into(),
            etcd_tag: Some(local::layout::etcd_tag(version).into()),
            containerd_base: local::layout::containerd_config(version),
            controller_manager_flags: local::layout::CONTROLLER_MANAGER_FLAGS,
            kubeadm_documents: local::layout::kubeadm_documents(),
            ignored_preflight_errors: local::layout::IGNORED_PREFLIGHT_ERRORS.iter().map(|&it| it.into()).collect(),
            corefile: Some(local::layout::corefile(egress)),
        }
    }
}
