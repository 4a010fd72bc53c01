//! Where things are on a node.

use crate::Component;

pub const KUBELET_DROP_INS: &str = "/etc/kubernetes/kubelet.conf.d";
pub const KUBELET_DROP_IN: &str = "/etc/kubernetes/kubelet.conf.d/50-kubeplumb.conf";
pub const KUBELET_UNIT: &str = "/etc/systemd/system/kubelet.service.d/20-kubeplumb.conf";
pub const KUBELET_KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
pub const ADMIN_KUBECONFIG: &str = "/etc/kubernetes/admin.conf";
pub const CLUSTER_CONFIGURATION: &str = "/etc/kubernetes/kubeplumb/cluster-configuration.yaml";
pub const MANIFESTS: &str = "/etc/kubernetes/manifests";
pub const PKI: &str = "/etc/kubernetes/pki";
pub const CONTAINERD_CONFIG: &str = "/etc/containerd/config.toml";
pub const CONTAINERD_HOSTS: &str = "/etc/containerd/certs.d";
pub const CONTAINERD_UNIT: &str = "/etc/systemd/system/containerd.service.d/20-kubeplumb.conf";
pub const CONTAINERD_SOCKET: &str = "/run/containerd/containerd.sock";
pub const SYSCTLS: &str = "/etc/sysctl.d/90-kubeplumb.conf";
pub const STATE: &str = "/var/lib/kubeplumb";
pub const PROGRAM: &str = "/usr/local/bin/kubeplumb";

pub fn manifest(component: Component) -> String {
    format!("{MANIFESTS}/{}.yaml", component.program())
}
