//! Where things are on a node.

use crate::Component;

pub const KUBELET_DROP_INS: &str = "/etc/kubernetes/kubelet.conf.d";
pub const KUBELET_DROP_IN: &str = "/etc/kubernetes/kubelet.conf.d/50-kubeplumb.conf";
pub const KUBELET_UNIT: &str = "/etc/systemd/system/kubelet.service.d/20-kubeplumb.conf";
pub const KUBELET_KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
pub const ADMIN_KUBECONFIG: &str = "/etc/kubernetes/admin.conf";
pub const CLUSTER_CONFIGURATION: &str = "/etc/kubernetes/kubeplumb/cluster-configuration.yaml";
pub const CLOUD_CONFIG: &str = "/etc/kubernetes/kubeplumb/cloud.conf";
/// The addresses that the node's balancer leads to, one a line.
pub const API_SERVERS: &str = "/etc/kubernetes/kubeplumb/api-servers";
/// A list of objects that the controller makes.
pub const ADD_ONS: &str = "/etc/kubernetes/kubeplumb/add-ons.json";
/// For kubeadm's `--patches`.
pub const PATCHES: &str = "/etc/kubernetes/kubeplumb/patches";
pub const ETCD_PATCH: &str = "/etc/kubernetes/kubeplumb/patches/etcd.yaml";
pub const MANIFESTS: &str = "/etc/kubernetes/manifests";
pub const PKI: &str = "/etc/kubernetes/pki";
pub const CONTAINERD_CONFIG: &str = "/etc/containerd/config.toml";
pub const CONTAINERD_HOSTS: &str = "/etc/containerd/certs.d";
pub const CONTAINERD_UNIT: &str = "/etc/systemd/system/containerd.service.d/20-kubeplumb.conf";
pub const CONTAINERD_SOCKET: &str = "/run/containerd/containerd.sock";
/// Holds, under each archive's digest, the images that it gave. It goes when containerd's state does.
pub const ARCHIVE_RECEIPTS: &str = "/var/lib/containerd/kubeplumb-archives";
pub const SYSCTLS: &str = "/etc/sysctl.d/90-kubeplumb.conf";
pub const KERNEL_MODULES: &str = "/etc/modules-load.d/kubeplumb-spec.conf";
/// The kubelet gives these to containerd with each pull of its own.
pub const KUBELET_CREDENTIALS: &str = "/var/lib/kubelet/config.json";
pub const STATE: &str = "/var/lib/kubeplumb";
/// On a host that kubeplumb did not make: whose it is, and the files that were put there, one a line.
pub const OWNER: &str = "/var/lib/kubeplumb/owner";
/// On a control-plane node, for an operator who has no other way to the cluster's state.
pub const STATE_COPY: &str = "/var/lib/kubeplumb/cluster-state.json";
pub const INSTALLED: &str = "/var/lib/kubeplumb/installed";
/// On a cloud's control-plane node: what new workers fetch, by digest.
pub const ARTIFACTS: &str = "/var/lib/kubeplumb/shelf";
/// Large files wait here under their digests, until a signed release or a bootstrap names them.
pub const STAGED: &str = "/var/lib/kubeplumb/staged";
/// It exists once the machine is a node.
pub const JOINED: &str = "/var/lib/kubeplumb/joined";
pub const KUBELET_ROOT: &str = "/var/lib/kubelet";
/// First in containerd's PATH while there is an emptyDir quota.
pub const QUOTA_HOOKS: &str = "/usr/local/libexec/kubeplumb";
pub const PROGRAM: &str = "/usr/local/bin/kubeplumb";

pub fn manifest(component: Component) -> String {
    format!("{MANIFESTS}/{}.yaml", component.program())
}
