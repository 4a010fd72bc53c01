//! What a provider's clusters have in common. It follows from the spec alone.

use kubeplumb_spec::Network;
use kubeplumb_spec::{Group, Plugin, Provider, Spec};
use serde_json::{Value, json};

use crate::{flannel, local};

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
            Provider::Local { egress } => Self::local(egress, version, &spec.network.dns_domain),
            Provider::Ssh(_) | Provider::Cloud(_) => Self::of_hosts(spec),
        }
    }

    /// The objects that a new cluster gets. `endpoint` is its `host:port`, which the spec may leave open.
    pub fn add_ons(spec: &Spec, endpoint: &str) -> Vec<Value> {
        match (&spec.provider, spec.network.plugin) {
            (Provider::Local { .. }, _) => vec![local::layout::prompt_coredns()],
            (_, Plugin::Flannel) => flannel::objects(spec, endpoint),
            _ => Vec::new(),
        }
    }

    /// What every kubelet needs on these machines, as a merge patch for kubeadm's KubeletConfiguration.
    pub fn kubelet_fields(spec: &Spec) -> Value {
        if matches!(spec.provider, Provider::Local { .. }) { local::layout::kubelet_fields() } else { json!({}) }
    }

    pub(crate) fn of_hosts(spec: &Spec) -> Self {
        let repository = spec.image_repository.as_deref().unwrap_or("registry.k8s.io");
        // kubeadm's own choice, so that its list of images is all that a host needs.
        let pause = match spec.kubernetes.minor {
            ..=33 => "3.10",
            34 | 35 => "3.10.1",
            _ => "3.10.2",
        };
        let allows_cgroup_v1 = spec.groups.iter().any(allows_cgroup_v1);
        Self {
            endpoint: spec.endpoint.clone(),
            node_network: None,
            image_repository: repository.into(),
            etcd_tag: spec.etcd_tag.clone(),
            containerd_base: json!({
                "version": 2,
                "plugins": {"io.containerd.grpc.v1.cri": {
                    "sandbox_image": format!("{repository}/pause:{pause}"),
                    // Pod networks install their programs here, and Debian's containerd looks elsewhere.
                    "cni": {"bin_dir": "/opt/cni/bin"},
                    "containerd": {"runtimes": {"runc": {"runtime_type": "io.containerd.runc.v2"}}},
                }},
            }),
            controller_manager_flags: &[],
            kubeadm_documents: Vec::new(),
            ignored_preflight_errors: allows_cgroup_v1.then(|| "SystemVerification".into()).into_iter().collect(),
            corefile: None,
        }
    }

    fn local(egress: bool, version: &str, domain: &str) -> Self {
        Self {
            endpoint: Some(local::layout::ENDPOINT.to_string()),
            node_network: Some(local::layout::NODE_NETWORK.into()),
            image_repository: local::layout::IMAGE_REPOSITORY.into(),
            etcd_tag: Some(local::layout::etcd_tag(version).into()),
            containerd_base: local::layout::containerd_config(version),
            controller_manager_flags: local::layout::CONTROLLER_MANAGER_FLAGS,
            kubeadm_documents: local::layout::kubeadm_documents(),
            ignored_preflight_errors: local::layout::IGNORED_PREFLIGHT_ERRORS.iter().map(|&it| it.into()).collect(),
            corefile: Some(local::layout::corefile(egress).replace(Network::DNS_DOMAIN, domain)),
        }
    }
}

pub fn allows_cgroup_v1(group: &Group) -> bool {
    turns_off(group, "failCgroupV1", "fail-cgroupv1")
}

pub(crate) fn turns_off(group: &Group, field: &str, flag: &str) -> bool {
    group.kubelet.get(field) == Some(&false.into())
        || group.kubelet_flags.get(flag).is_some_and(|values| values == &["false"])
}
