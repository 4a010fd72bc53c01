//! The external cloud-controller-manager: one pod on each control-plane node.

use kubeplumb_protocol::cloud::{CONFIG_FOLDER, CONTROLLER, config_in_pod};
use kubeplumb_spec::{Cloud, CloudKind, Spec};
use serde_json::{Value, json};

pub const NAMESPACE: &str = "kube-system";
pub const RBAC: &str = "rbac.authorization.k8s.io";

pub fn flags(spec: &Spec) -> Vec<(&'static str, String)> {
    let Some(cloud) = spec.provider.cloud() else { return Vec::new() };
    vec![
        ("cloud-provider", cloud.name().into()),
        ("cloud-config", config_in_pod()),
        // It is part of the names of load balancers, which two clusters must not share.
        ("cluster-name", spec.name.clone()),
        // The pod network carries pods' traffic, and kube-controller-manager hands out their ranges.
        ("configure-cloud-routes", "false".into()),
        ("controllers", "cloud-node-controller,cloud-node-lifecycle-controller,service-lb-controller".into()),
        ("bind-address", "127.0.0.1".into()),
    ]
}

pub fn objects(spec: &Spec, cloud: &Cloud, secret: &str) -> Vec<Value> {
    let metadata = json!({"name": CONTROLLER, "namespace": NAMESPACE});
    let subjects = json!([{"kind": "ServiceAccount", "name": CONTROLLER, "namespace": NAMESPACE}]);
    let binding = |kind: &str, metadata: Value, role: &str| {
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": format!("{kind}Binding"), "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": role}, "subjects": subjects})
    };
    let role = |kind: &str, metadata: Value, rules: Value| json!({"apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": metadata, "rules": rules});
    let reader = json!({"name": format!("{CONTROLLER}:authentication"), "namespace": NAMESPACE});
    let labels = json!({"k8s-app": CONTROLLER});
    vec![
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret, "namespace": NAMESPACE}, "immutable": true}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        role("ClusterRole", json!({"name": CONTROLLER}), cluster_rules()),
        binding("ClusterRole", json!({"name": CONTROLLER}), CONTROLLER),
        role("Role", metadata.clone(), namespace_rules(cloud)),
        binding("Role", metadata.clone(), CONTROLLER),
        binding("Role", reader, "extension-apiserver-authentication-reader"),
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": {
            "selector": {"matchLabels": labels},
            // A config that makes it exit then reaches only one node.
            "minReadySeconds": 10,
            "template": {"metadata": {"labels": labels}, "spec": pod(spec, cloud, secret)},
        }}),
    ]
}

pub fn rule(group: &str, resources: &[&str], verbs: &str) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs.split(' ').collect::<Vec<_>>()})
}

pub fn in_registry(spec: &Spec, image: &str) -> String {
    format!("{}/{image}", spec.image_repository.as_deref().unwrap_or("registry.k8s.io"))
}

fn cluster_rules() -> Value {
    json!([
        rule("", &["nodes"], "get list watch patch update delete"),
        rule("", &["services"], "get list watch patch update"),
        rule("", &["nodes/status", "services/status"], "patch update"),
        rule("", &["endpoints"], "get list watch"),
        rule("discovery.k8s.io", &["endpointslices"], "get list watch"),
        rule("", &["events"], "create patch update"),
    ])
}

fn namespace_rules(cloud: &Cloud) -> Value {
    let mut own_lease = rule("coordination.k8s.io", &["leases"], "get update");
    own_lease["resourceNames"] = json!([CONTROLLER]);
    // GCE's keeps the cluster's ID in one.
    let maps = matches!(cloud.kind, CloudKind::Gce(_)).then(|| rule("", &["configmaps"], "get list watch create"));
    [rule("coordination.k8s.io", &["leases"], "create"), own_lease].into_iter().chain(maps).collect()
}

fn pod(spec: &Spec, cloud: &Cloud, secret: &str) -> Value {
    let command = match cloud.kind {
        CloudKind::OpenStack(_) => Some(format!("/bin/openstack-{CONTROLLER}")),
        CloudKind::Aws(_) => None,
        CloudKind::Gce(_) => Some(format!("/{CONTROLLER}")),
    };
    let image = in_registry(spec, &crate::images::controller(&cloud.kind, spec.kubernetes.minor));
    let arguments: Vec<String> = flags(spec).iter().map(|(name, value)| format!("--{name}={value}")).collect();
    let mut container = json!({
        "name": CONTROLLER,
        "image": spec.cloud_controller_image.as_ref().unwrap_or(&image),
        "args": arguments,
        // No Service works until it has initialised the nodes.
        "env": [{"name": "KUBERNETES_SERVICE_HOST", "value": "127.0.0.1"}, {"name": "KUBERNETES_SERVICE_PORT", "value": "6443"}],
        "resources": {"requests": {"cpu": "100m", "memory": "100Mi"}},
        "securityContext": {"runAsUser": 65532, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "config", "mountPath": CONFIG_FOLDER, "readOnly": true}],
    });
    if let Some(command) = command {
        container["command"] = json!([command]);
    }
    json!({
        "hostNetwork": true,
        "priorityClassName": "system-cluster-critical",
        "serviceAccountName": CONTROLLER,
        "nodeSelector": {"node-role.kubernetes.io/control-plane": ""},
        "tolerations": [{"operator": "Exists"}],
        "terminationGracePeriodSeconds": 5,
        "volumes": [{"name": "config", "secret": {"secretName": secret}}],
        "containers": [container],
    })
}
