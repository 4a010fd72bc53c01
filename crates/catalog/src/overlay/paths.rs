//! The flags and fields whose value is a path.

use super::find;
use crate::PathUse::{ReadsFile, ReadsFolder, WritesFile, WritesFolder};
use crate::{Component, PathUse};

/// Flags whose value only contains paths, such as `--tls-sni-cert-key`, are left out.
pub fn path_use(component: Component, flag: &str) -> Option<PathUse> {
    match component {
        Component::Etcd => find(ETCD_FLAGS, flag),
        _ => find(KUBERNETES_FLAGS, flag),
    }
}

/// `field` is a dotted path.
pub fn kubelet_field_path_use(field: &str) -> Option<PathUse> {
    find(KUBELET_FIELDS, field)
}

/// A name means the same in every program that has it.
pub(super) const KUBERNETES_FLAGS: &[(&str, PathUse)] = &[
    ("admission-control-config-file", ReadsFile),
    ("allow-metric-labels-manifest", ReadsFile),
    ("audit-log-path", WritesFile),
    ("audit-policy-file", ReadsFile),
    ("audit-webhook-config-file", ReadsFile),
    ("authentication-config", ReadsFile),
    ("authentication-kubeconfig", ReadsFile),
    ("authentication-token-webhook-config-file", ReadsFile),
    ("authorization-config", ReadsFile),
    ("authorization-kubeconfig", ReadsFile),
    ("authorization-policy-file", ReadsFile),
    ("authorization-webhook-config-file", ReadsFile),
    ("azure-container-registry-config", ReadsFile),
    ("basic-auth-file", ReadsFile),
    ("bootstrap-kubeconfig", ReadsFile),
    ("cert-dir", WritesFolder),
    ("client-ca-file", ReadsFile),
    ("cloud-config", ReadsFile),
    ("cluster-signing-cert-file", ReadsFile),
    ("cluster-signing-key-file", ReadsFile),
    ("cluster-signing-kube-apiserver-client-cert-file", ReadsFile),
    ("cluster-signing-kube-apiserver-client-key-file", ReadsFile),
    ("cluster-signing-kubelet-client-cert-file", ReadsFile),
    ("cluster-signing-kubelet-client-key-file", ReadsFile),
    ("cluster-signing-kubelet-serving-cert-file", ReadsFile),
    ("cluster-signing-kubelet-serving-key-file", ReadsFile),
    ("cluster-signing-legacy-unknown-cert-file", ReadsFile),
    ("cluster-signing-legacy-unknown-key-file", ReadsFile),
    ("cni-cache-dir", WritesFolder),
    ("cni-conf-dir", ReadsFolder),
    ("config", ReadsFile),
    ("config-dir", ReadsFolder),
    ("debug-socket-path", WritesFile),
    ("dynamic-config-dir", WritesFolder),
    ("egress-selector-config-file", ReadsFile),
    ("encryption-provider-config", ReadsFile),
    ("etcd-cafile", ReadsFile),
    ("etcd-certfile", ReadsFile),
    ("etcd-keyfile", ReadsFile),
    ("experimental-bootstrap-kubeconfig", ReadsFile),
    ("experimental-encryption-provider-config", ReadsFile),
    ("experimental-mounter-path", ReadsFile),
    ("flex-volume-plugin-dir", WritesFolder),
    ("image-credential-provider-bin-dir", ReadsFolder),
    ("image-credential-provider-config", ReadsFile),
    ("kubeconfig", ReadsFile),
    ("kubelet-certificate-authority", ReadsFile),
    ("kubelet-client-certificate", ReadsFile),
    ("kubelet-client-key", ReadsFile),
    ("leader-migration-config", ReadsFile),
    ("lock-file", WritesFile),
    ("log-dir", WritesFolder),
    ("log-file", WritesFile),
    ("oidc-ca-file", ReadsFile),
    ("peer-ca-file", ReadsFile),
    ("pod-manifest-path", ReadsFolder),
    ("policy-config-file", ReadsFile),
    ("proxy-client-cert-file", ReadsFile),
    ("proxy-client-key-file", ReadsFile),
    ("pv-recycler-pod-template-filepath-hostpath", ReadsFile),
    ("pv-recycler-pod-template-filepath-nfs", ReadsFile),
    ("requestheader-client-ca-file", ReadsFile),
    ("resolv-conf", ReadsFile),
    ("root-ca-file", ReadsFile),
    ("root-dir", WritesFolder),
    ("seccomp-profile-root", ReadsFolder),
    ("service-account-key-file", ReadsFile),
    ("service-account-private-key-file", ReadsFile),
    ("service-account-signing-key-file", ReadsFile),
    ("ssh-keyfile", ReadsFile),
    ("tls-cert-file", ReadsFile),
    ("tls-private-key-file", ReadsFile),
    ("token-auth-file", ReadsFile),
    ("tracing-config-file", ReadsFile),
    ("volume-plugin-dir", WritesFolder),
    ("write-config-to", WritesFile),
];

pub(super) const ETCD_FLAGS: &[(&str, PathUse)] = &[
    ("cert-file", ReadsFile),
    ("client-cert-file", ReadsFile),
    ("client-crl-file", ReadsFile),
    ("client-key-file", ReadsFile),
    ("config-file", ReadsFile),
    ("data-dir", WritesFolder),
    ("discovery-cacert", ReadsFile),
    ("discovery-cert", ReadsFile),
    ("discovery-key", ReadsFile),
    ("key-file", ReadsFile),
    ("peer-cert-file", ReadsFile),
    ("peer-client-cert-file", ReadsFile),
    ("peer-client-key-file", ReadsFile),
    ("peer-crl-file", ReadsFile),
    ("peer-key-file", ReadsFile),
    ("peer-trusted-ca-file", ReadsFile),
    ("trusted-ca-file", ReadsFile),
    ("wal-dir", WritesFolder),
];

pub(super) const KUBELET_FIELDS: &[(&str, PathUse)] = &[
    ("authentication.x509.clientCAFile", ReadsFile),
    ("podLogsDir", WritesFolder),
    ("resolvConf", ReadsFile),
    ("staticPodPath", ReadsFolder),
    ("tlsCertFile", ReadsFile),
    ("tlsPrivateKeyFile", ReadsFile),
    ("volumePluginDir", WritesFolder),
];
