//! What kubeadm and containerd are told on real hosts.

use kubeplumb_spec::Spec;
use serde_json::json;

use crate::Layout;

const UPSTREAM: &str = "registry.k8s.io";

pub fn layout(spec: &Spec, _version: &str) -> Layout {
    let repository = spec.image_repository.as_deref().unwrap_or(UPSTREAM);
    let pause = if spec.kubernetes.minor == 33 { "3.10" } else { "3.10.1" };
    Layout {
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
        kubeadm_documents: Vec::new(),
        ignored_preflight_errors: Vec::new(),
        corefile: None,
        add_ons: Vec::new(),
    }
}
