//! `hardening: cis`: the benchmark's settings, laid under the spec's own.

use std::rc::Rc;

use kubeplumb_syntax::Location;
use serde_json::{Value, json};

use crate::tree::{Content, Item};

const UNIT: &str = "/etc/systemd/system/kubelet.service.d/30-kubeplumb-cis.conf";
const ETCD_UNIT: &str = "/etc/systemd/system/kubelet.service.d/31-kubeplumb-cis.conf";
const AUDIT_POLICY: &str = "/etc/kubernetes/audit-policy.yaml";
const CIPHERS: [&str; 6] = [
    "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
];

/// kubeadm and the kubelet's package write their files anew, so the modes are set each time the kubelet starts.
const MODES: &str = "[Service]
ExecStartPre=find /var/lib/kubelet -maxdepth 1 -name config.yaml -exec chmod 600 {} +
ExecStartPre=find /etc/systemd/system /usr/lib/systemd/system -maxdepth 2 -type f \
( -name kubelet.service -o -path */kubelet.service.d/10-kubeadm.conf ) -exec chmod 600 {} +
";
/// etcd itself runs as root, in its pod.
const ETCD_OWNER: &str = r#"[Service]
ExecStartPre=systemd-sysusers --inline "u etcd - etcd /var/lib/etcd"
ExecStartPre=install -d -m 700 -o etcd -g etcd /var/lib/etcd
"#;
/// Only who asked for what is logged, so that no Secret's contents are.
const POLICY: &str = "apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    nonResourceURLs: [/healthz*, /livez*, /readyz*]
  - level: None
    verbs: [get, update]
    namespaces: [kube-node-lease, kube-system]
    resources: [{group: coordination.k8s.io, resources: [leases]}]
  - level: Metadata
";

/// What lies under `defaults`. `at` is the spec's `hardening` key.
pub fn for_every_group(at: &Location) -> Item {
    let settings = json!({
        "kubelet": {"serverTLSBootstrap": true, "tlsCipherSuites": CIPHERS},
        "files": {UNIT: {"content": MODES, "mode": "0600"}},
    });
    item(settings, at)
}

pub fn for_control_plane(at: &Location) -> Item {
    let settings = json!({
        "apiServer": {"flags": {
            "audit-log-maxage": "30",
            "audit-log-maxbackup": "10",
            "audit-log-maxsize": "100",
            "audit-log-path": "/var/log/kubernetes/audit/audit.log",
            "audit-policy-file": AUDIT_POLICY,
            "profiling": "false",
            "service-account-extend-token-expiration": "false",
            "tls-cipher-suites": CIPHERS,
        }},
        "controllerManager": {"flags": {"profiling": "false", "terminated-pod-gc-threshold": "1000"}},
        "scheduler": {"flags": {"profiling": "false"}},
        "files": {AUDIT_POLICY: {"content": POLICY, "mode": "0600"}, ETCD_UNIT: {"content": ETCD_OWNER, "mode": "0600"}},
    });
    item(settings, at)
}

fn item(value: Value, at: &Location) -> Item {
    let content = match value {
        Value::Object(map) => Content::Map(map.into_iter().map(|(key, it)| (key, Rc::new(item(it, at)))).collect()),
        Value::Array(items) => Content::List(items.into_iter().map(|it| item(it, at)).collect()),
        scalar => Content::Scalar(scalar),
    };
    Item::new(content, at)
}
