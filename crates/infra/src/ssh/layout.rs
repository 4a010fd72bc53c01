//! What kubeadm and containerd are told on real hosts.

use kubeplumb_spec::Spec;
use serde_json::json;

use super::preflight;
use crate::Layout;

const UPSTREAM: &str = "registry.k8s.io";

pub fn layout(spec: &Spec) -> Layout {
    let repository = spec.image_repository.as_deref().unwrap_or(UPSTREAM);
    // kubeadm's own choice, so that its list of images is all that a host needs.
    let pause = match spec.kubernetes.minor {
        ..=33 => "3.10",
        34 | 35 => "3.10.1",
        _ => "3.10.2",
    };
    let allows_cgroup_v1 = spec.groups.iter().any(preflight::allows_cgroup_v1);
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
        controller_manager_flags: &[],
        kubeadm_documents: Vec::new(),
        ignored_preflight_errors: allows_cgroup_v1.then(|| "SystemVerification".into()).into_iter().collect(),
        corefile: None,
    }
}
