//! What is the same in every local cluster, and what kubeadm and containerd must be told about it.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4};

use kubeplumb_protocol::endpoint::API_PORT;
use serde_json::{Value, json};

/// Each cluster has a network namespace of its own, so all use the same addresses.
pub const NODE_NETWORK: &str = "10.77.0.0/24";
pub const ENDPOINT: SocketAddr = SocketAddr::V4(SocketAddrV4::new(HUB, API_PORT));

/// Images are built on this machine. A reserved name makes an accidental pull fail.
pub const IMAGE_REPOSITORY: &str = "kubeplumb.invalid";

/// The etcd in Debian 13. Up to 1.35, kubeadm picks etcd's flags by this tag.
pub const ETCD_TAG: &str = "3.5.16-0";
/// For the versions of Kubernetes that cannot use Debian's.
pub const LATER_ETCD_TAG: &str = "3.6.13-0";

/// These checks judge the host, which a node can neither see in full nor change.
pub const IGNORED_PREFLIGHT_ERRORS: &[&str] = &["Swap", "NumCPU", "Mem"];

/// With its own defaults, it waits up to 4 s for its lease, and then throttles its start to 5 s.
pub const CONTROLLER_MANAGER_FLAGS: &[(&str, &str)] = &[("kube-api-burst", "200"), ("leader-elect-retry-period", "1s")];

pub(super) const HUB: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 1);

/// What the hub or a machine has beside that address in a dual-stack cluster, in a /64.
pub(super) fn ipv6_beside(address: Ipv4Addr) -> Ipv6Addr {
    Ipv6Addr::new(0xfd77, 0, 0, 0, 0, 0, 0, address.octets()[3].into())
}

/// `version` is in full, such as `1.34.3`.
pub fn pause_image(version: &str) -> String {
    let tag = if version.starts_with("1.33.") { "3.10" } else { "3.10.1" };
    format!("{IMAGE_REPOSITORY}/pause:{tag}")
}

pub fn etcd_tag(version: &str) -> &'static str {
    let minor = version.split('.').nth(1).and_then(|minor| minor.parse().ok()).unwrap_or_default();
    if kubeplumb_spec::etcd_minor_for(minor, None, false) == 5 { ETCD_TAG } else { LATER_ETCD_TAG }
}

pub fn containerd_config(version: &str) -> Value {
    json!({
        "version": 2,
        "plugins": {"io.containerd.grpc.v1.cri": {
            "sandbox_image": pause_image(version),
            // The host's root may lack CAP_SYS_RESOURCE.
            "restrict_oom_score_adj": true,
            "disable_hugetlb_controller": true,
            "cni": {"bin_dir": "/usr/lib/cni"},
            "containerd": {"runtimes": {"runc": {
                "runtime_type": "io.containerd.runc.v2",
                "options": {"SystemdCgroup": true},
            }}},
        }},
    })
}

/// conda-forge's CoreDNS rejects kubeadm's Corefile, and `forward` fails where there is no resolver.
pub fn corefile(egress: bool) -> String {
    let forward = if egress { "    forward . /etc/resolv.conf\n" } else { "" };
    format!(
        ".:53 {{\n    errors\n    health\n    ready\n    kubernetes cluster.local in-addr.arpa ip6.arpa {{\n        \
         pods insecure\n    }}\n    prometheus :9153\n{forward}    reload\n    loadbalance\n}}\n"
    )
}

/// A first readiness probe that comes a moment too soon would leave cluster DNS waiting 10 s for the second, and a
/// first call to the API's Service before kube-proxy is up would hang for seconds.
pub fn prompt_coredns() -> Value {
    let probe = json!({"httpGet": {"path": "/ready", "port": 8181}, "periodSeconds": 1, "failureThreshold": 600});
    let api = [("KUBERNETES_SERVICE_HOST", HUB.to_string()), ("KUBERNETES_SERVICE_PORT", API_PORT.to_string())];
    let env = api.map(|(name, value)| json!({"name": name, "value": value}));
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "coredns", "namespace": "kube-system"},
        "spec": {"template": {"spec": {"containers": [{"name": "coredns", "startupProbe": probe, "env": env}]}}},
    })
}

pub fn kubelet_fields() -> Value {
    json!({
        "cgroupDriver": "systemd",
        // Nodes see the host's swap, and have the host's kind of cgroups.
        "failSwapOn": false,
        "failCgroupV1": false,
        // A deleted image cannot be pulled again.
        "imageGCHighThresholdPercent": 100,
    })
}

pub fn kubeadm_documents() -> Vec<Value> {
    let mut kubelet = kubelet_fields();
    (kubelet["apiVersion"], kubelet["kind"]) = ("kubelet.config.k8s.io/v1beta1".into(), "KubeletConfiguration".into());
    vec![kubelet]
}
