//! The trial pod. Pod Security `restricted` admits it, it fits on any node, and it displaces nothing.

use serde_json::{Value, json};

/// Its value is the trial's name.
pub const LABEL: &str = "kubeplumb.io/trial";
const PRIORITY_CLASS: &str = "kubeplumb-trial";

/// Below the priority for which cluster-autoscaler adds a node.
pub fn priority_class() -> Value {
    json!({
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": PRIORITY_CLASS},
        "value": -1000,
        "preemptionPolicy": "Never",
    })
}

/// Bound to the node already, so that thousands need not queue at the scheduler.
pub fn pod(name: &str, trial: &str, node: &str, image: &str) -> Value {
    let mut pod = template(trial, image);
    pod["metadata"]["name"] = name.into();
    pod["spec"]["nodeName"] = node.into();
    pod
}

/// For a control-plane node, whose trial goes through the controller manager and the scheduler too.
pub fn deployment(trial: &str, node: &str, image: &str) -> Value {
    let mut template = template(trial, image);
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    template["spec"]["affinity"] =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    json!({
        "metadata": {"name": trial, "labels": {LABEL: trial}},
        "spec": {"selector": {"matchLabels": {LABEL: trial}}, "template": template},
    })
}

/// Only the controller manager notices it: kube-proxy passes over a headless Service.
pub fn service(trial: &str) -> Value {
    json!({"metadata": {"name": trial, "labels": {LABEL: trial}}, "spec": {"clusterIP": "None", "selector": {LABEL: trial}}})
}

/// It keeps the service account's token and has limits, because most pods do and a setting can break either.
fn template(trial: &str, image: &str) -> Value {
    json!({
        "metadata": {"labels": {LABEL: trial}},
        "spec": {
            "priorityClassName": PRIORITY_CLASS,
            "tolerations": [{"operator": "Exists"}],
            "terminationGracePeriodSeconds": 0,
            "enableServiceLinks": false,
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65535, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": trial,
                "image": image,
                "imagePullPolicy": "IfNotPresent",
                "resources": {"requests": {"cpu": "0", "memory": "0"}, "limits": {"cpu": "2", "memory": "256Mi"}},
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    })
}
