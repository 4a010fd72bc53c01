//! The default pod network of real hosts: flannel, over VXLAN.

use kubeplumb_spec::Spec;
use serde_json::{Value, json};

const NAMESPACE: &str = "kube-flannel";
const UPSTREAM: &str = "ghcr.io/flannel-io";
const DAEMON: &str = "flannel:v0.28.9";
const PLUGIN: &str = "flannel-cni-plugin:v1.9.1-flannel3";
pub const CONFIGURATION: &str = "10-flannel.conflist";

/// In the order in which they can be made.
pub fn objects(spec: &Spec) -> Vec<Value> {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let namespaced = json!({"name": "flannel", "namespace": NAMESPACE});
    let rule = |resource: &str, verbs: &[&str]| json!({"apiGroups": [""], "resources": [resource], "verbs": verbs});
    let network = json!({"Network": spec.network.pod_cidr, "Backend": {"Type": "vxlan"}});
    let chain = json!({"name": "cbr0", "cniVersion": "0.3.1", "plugins": [
        {"type": "flannel", "delegate": {"isDefaultGateway": true, "hairpinMode": true}},
        {"type": "portmap", "capabilities": {"portMappings": true}},
    ]});
    let labels = json!({"app": "flannel"});
    vec![
        json!({"apiVersion": "v1", "kind": "Namespace",
            "metadata": {"name": NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "privileged"}}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": namespaced}),
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole", "metadata": {"name": "flannel"}, "rules": [
            rule("nodes", &["get", "list", "watch"]), rule("nodes/status", &["patch"]), rule("pods", &["get"]),
        ]}),
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRoleBinding", "metadata": {"name": "flannel"},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "flannel"},
            "subjects": [{"kind": "ServiceAccount", "name": "flannel", "namespace": NAMESPACE}]}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": namespaced,
            "data": {"net-conf.json": network.to_string(), "cni-conf.json": chain.to_string()}}),
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": namespaced, "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod(spec.image_repository.as_deref().unwrap_or(UPSTREAM))},
        }}),
    ]
}

fn pod(repository: &str) -> Value {
    let (daemon, plugin) = (format!("{repository}/{DAEMON}"), format!("{repository}/{PLUGIN}"));
    let host_paths = [
        ("programs", "/opt/cni/bin", "DirectoryOrCreate"),
        ("networks", "/etc/cni/net.d", "DirectoryOrCreate"),
        ("state", "/run/flannel", "DirectoryOrCreate"),
        ("lock", "/run/xtables.lock", "FileOrCreate"),
    ];
    let volumes = host_paths.map(|(name, path, kind)| json!({"name": name, "hostPath": {"path": path, "type": kind}}));
    let [programs, networks, state, lock] = host_paths.map(|(name, path, _)| json!({"name": name, "mountPath": path}));
    let settings = json!({"name": "settings", "mountPath": "/etc/kube-flannel"});
    let variables =
        [("POD_NAME", "metadata.name"), ("POD_NAMESPACE", "metadata.namespace"), ("NODE_IP", "status.hostIP")]
            .map(|(name, field)| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}}));
    json!({
        "hostNetwork": true,
        "priorityClassName": "system-node-critical",
        "serviceAccountName": "flannel",
        "tolerations": [{"operator": "Exists"}],
        "volumes": ([&volumes[..], &[json!({"name": "settings", "configMap": {"name": "flannel"}})]].concat()),
        "initContainers": [
            {"name": "plugin", "image": plugin, "volumeMounts": [programs],
                "command": ["cp", "-f", "/flannel", "/opt/cni/bin/flannel"]},
            {"name": "network", "image": daemon, "volumeMounts": [networks, settings], "command":
                ["/opt/bin/install-conf", "/etc/kube-flannel/cni-conf.json", format!("/etc/cni/net.d/{CONFIGURATION}")]},
        ],
        "containers": [{
            "name": "flannel",
            "image": daemon,
            // By itself it would take the default route's interface, which may not be the node's.
            "command": ["/opt/bin/flanneld", "--kube-subnet-mgr", "--ip-masq", "--iface=$(NODE_IP)"],
            "env": variables,
            "resources": {"requests": {"cpu": "100m", "memory": "50Mi"}},
            "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}},
            "volumeMounts": [state, lock, settings],
        }],
    })
}
