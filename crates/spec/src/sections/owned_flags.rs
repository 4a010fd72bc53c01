//! The flags that kubeplumb must set itself, or that would undo what it relies on.

use std::path::Path;

use kubeplumb_catalog::{Component, PathUse, overlay};

use super::kubelet;
use crate::findings::Problem;

pub const PROOF: &str = "remove it: kubeplumb relies on it to reach the program and prove its settings";
pub const IDENTITY: &str = "remove it: it is part of how nodes and components identify each other";
pub const LAYOUT: &str = "remove it: kubeadm, containerd and the agent must all agree on it";

pub fn refusal(component: Component, flag: &str) -> Option<Problem> {
    let help = match (component, flag) {
        (_, "help" | "version" | "write-config-to") => Some("remove it: the program would exit at once"),
        (Component::Kubelet, _) => {
            let by_field = || overlay::kubelet_field_for_flag(flag).and_then(kubelet::refusal);
            return kubelet_flag(flag).map(Problem::owned).or_else(by_field);
        }
        (Component::Etcd, _) => etcd_flag(flag),
        _ => control_plane_flag(flag),
    };
    help.map(Problem::owned)
}

/// The values that a flag with a refusal may have all the same: its own, or one that opens its metrics to other machines.
pub fn allowed(component: Component, flag: &str) -> &'static [&'static str] {
    match (component, flag) {
        (Component::Kubelet, _) => overlay::kubelet_field_for_flag(flag).map_or(&[], kubelet::allowed),
        (Component::ControllerManager | Component::Scheduler, "bind-address") => &["127.0.0.1", "0.0.0.0"],
        (Component::Etcd, "listen-metrics-urls") => &["http://127.0.0.1:2381", "http://0.0.0.0:2381"],
        (Component::Etcd, "data-dir") => &["/var/lib/etcd"],
        (Component::ApiServer, "bind-address") => &["0.0.0.0"],
        (Component::ApiServer, "secure-port") => &["6443"],
        (Component::ApiServer, "client-ca-file") => &["/etc/kubernetes/pki/ca.crt"],
        (_, "allocate-node-cidrs") => &["true", "false"],
        (_, "enable-bootstrap-token-auth" | "client-cert-auth" | "peer-client-cert-auth") => &["true"],
        _ => &[],
    }
}

fn kubelet_flag(flag: &str) -> Option<&'static str> {
    Some(match flag {
        "config" | "config-dir" => "put the fields under `kubelet` instead",
        "rotate-server-certificates" => "set `kubelet.serverTLSBootstrap` instead",
        "node-labels" => "use the group's `labels`, which also reach nodes that already run",
        "kubeconfig" | "bootstrap-kubeconfig" | "node-ip" | "hostname-override" | "cert-dir" => IDENTITY,
        "root-dir" => "set `machine.dataFolders.kubelet` instead",
        "pod-infra-container-image" => LAYOUT,
        _ => return None,
    })
}

fn control_plane_flag(flag: &str) -> Option<&'static str> {
    Some(match flag {
        "cluster-cidr" | "allocate-node-cidrs" => "set `network.podCIDR` instead",
        "service-cluster-ip-range" => "set `network.serviceCIDR` instead",
        "cluster-name" => "it follows from the spec's `name`",
        "advertise-address" | "bind-address" | "secure-port" => PROOF,
        "authorization-config" => "use `authorization-mode`, in which kubeplumb can see that Node and RBAC stay on",
        "etcd-servers" | "etcd-prefix" => "remove it: the API server would no longer find the cluster's data",
        "kubeconfig" | "authentication-kubeconfig" | "authorization-kubeconfig" | "master" => IDENTITY,
        "enable-bootstrap-token-auth" | "cert-dir" | "client-ca-file" | "root-ca-file" => IDENTITY,
        "tls-cert-file" | "tls-private-key-file" | "etcd-cafile" | "etcd-certfile" | "etcd-keyfile" => IDENTITY,
        "kubelet-client-certificate" | "kubelet-client-key" => IDENTITY,
        "kubelet-certificate-authority" => "it follows from `kubelet.serverTLSBootstrap: true` in every group",
        "proxy-client-cert-file" | "proxy-client-key-file" | "requestheader-client-ca-file" => IDENTITY,
        "service-account-key-file" | "service-account-signing-key-file" | "service-account-private-key-file" => {
            IDENTITY
        }
        _ if flag.starts_with("cluster-signing-") && flag.ends_with("-file") => IDENTITY,
        _ if flag.starts_with("node-cidr-mask-size") => "set `network.nodeMask` instead",
        _ => return None,
    })
}

fn etcd_flag(flag: &str) -> Option<&'static str> {
    Some(match flag.strip_prefix("peer-").unwrap_or(flag) {
        "data-dir" => "set `machine.dataFolders.etcd` instead",
        "wal-dir" => "remove it: etcd would no longer find the cluster's data",
        "crl-file" | "client-crl-file" => "remove it: kubeadm cannot mount the file in etcd's pod",
        "config-file" => "remove it: etcd would ignore every other flag",
        "name" | "force-new-cluster" | "proxy" | "auto-tls" | "client-cert-auth" => IDENTITY,
        "cert-file" | "key-file" | "trusted-ca-file" | "client-cert-file" | "client-key-file" => IDENTITY,
        _ if flag.starts_with("initial-cluster") || flag.starts_with("discovery") => IDENTITY,
        _ if flag.ends_with("-urls") => PROOF,
        _ => return None,
    })
}

/// Refuses the values that would let a node change its group or read another's secrets.
pub fn unsafe_value(component: Component, flag: &str, values: &[String]) -> Option<Problem> {
    let has = |word| values.iter().flat_map(|value| value.split(',')).any(|item| item.trim() == word);
    let (cause, help) = match (component, flag) {
        (Component::ApiServer, "disable-admission-plugins") if has("NodeRestriction") => {
            ("turns off NodeRestriction, which keeps a node from changing its own group", "take NodeRestriction out")
        }
        (Component::ApiServer, "authorization-mode") if !has("Node") || !has("RBAC") || has("AlwaysAllow") => (
            "must hold Node and RBAC, and not AlwaysAllow: they decide who can read a group's secrets",
            "start it with `Node,RBAC`",
        ),
        _ if values.iter().any(|value| needs_the_root(component, flag, value)) => (
            "would mount the node's whole filesystem in the pod",
            "use a folder of its own, such as /var/log/kubernetes",
        ),
        _ => return None,
    };
    Some(Problem::new("owned-setting", cause, help))
}

/// A pod is given the folder of a file that it writes.
fn needs_the_root(component: Component, flag: &str, value: &str) -> bool {
    let path = Path::new(value);
    let mounted = match overlay::path_use(component, flag).filter(|_| Component::CONTROL_PLANE.contains(&component)) {
        Some(PathUse::WritesFile) => path.parent(),
        other => other.map(|_| path),
    };
    mounted == Some(Path::new("/"))
}
