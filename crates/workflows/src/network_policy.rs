//! `network.policy` is an add-on of kubeplumb's own: kube-router with only its firewall, which suits any pod network
//! whose traffic passes the node's iptables.

use std::collections::BTreeMap;

use anyhow::Result;
use kubeplumb_cluster::names::NAMESPACE;
use kubeplumb_cluster::{NodeInfo, trial};
use kubeplumb_plan::InvalidSpec;
use kubeplumb_protocol::add_on::AddOn;
use kubeplumb_protocol::image_archive::archive_images;
use kubeplumb_protocol::network_policy::{
    CONTAINER, FORBIDDEN_PORTS, Forbidden, IMAGE, SETTING, UPSTREAM, lacking_modules,
};
use kubeplumb_protocol::{Component, Observation, Verdict};
use kubeplumb_render::Rendered;
use kubeplumb_spec::{Plugin, Provider, Spec};
use kubeplumb_syntax::Diagnostic;
use serde_json::{Value, json};

const NAME: &str = "kubeplumb-network-policy";
const HEALTH_PORT: u16 = 20244;
const PROGRAM: &str = "/usr/local/bin/kube-router";
/// kube-router replaces the whole filter table, and so deletes the chains that a starting kube-proxy has just made.
/// That kube-proxy then writes no rule until a Service changes. The limit keeps a broken one from disabling policies.
const AFTER_KUBE_PROXY: &str = r#"trap exit TERM
until ((SECONDS > 120)) || timeout 1 bash -c ": </dev/tcp/$KUBERNETES_PORT_443_TCP_ADDR/443"
do sleep 0.1; done 2>/dev/null
exec "$0" "$@""#;

/// Whether a new cluster gets it unasked. A local one never pulls an image by itself.
pub fn suits(spec: &Spec) -> bool {
    let is_local = matches!(spec.provider, Provider::Local { .. });
    spec.network.plugin != Plugin::None && (!is_local || has_archive(spec) && lacking_modules("/".as_ref()).is_empty())
}

fn has_archive(spec: &Spec) -> bool {
    spec.image_archives.iter().flat_map(|it| archive_images(&it.value)).flatten().any(|name| name == image(spec))
}

fn image(spec: &Spec) -> String {
    format!("{}/{IMAGE}", spec.image_repository.as_deref().unwrap_or(UPSTREAM))
}

/// Nothing, or the one add-on.
pub fn add_on(spec: &Spec, endpoint: &str, salt: &str) -> Result<BTreeMap<String, Rendered>> {
    if spec.network.policy != Some(true) {
        return Ok(BTreeMap::new());
    }
    if let Some(at) = spec.declared.get(SETTING)
        && spec.provider == (Provider::Local { egress: false })
        && !has_archive(spec)
    {
        let message = format!("`{SETTING}` needs the image {}, which these nodes cannot pull", image(spec));
        let help = "put it under `images.archives`, set `provider.local.egress`, or set `policy: false`";
        Err(InvalidSpec(vec![Diagnostic::error("conflict", at.clone(), message, help)]))?;
    }
    let add_on = AddOn { namespace: "kube-system".into(), inputs: None, objects: objects(spec, endpoint) };
    let (bundle, secrets) = add_on.pack(SETTING, salt)?;
    Ok([(SETTING.into(), Rendered { bundle, secrets })].into())
}

fn objects(spec: &Spec, endpoint: &str) -> Vec<Value> {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let read = |group: &str, resources: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": ["get", "list", "watch"]});
    let (metadata, labels) = (json!({"name": NAME}), json!({"k8s-app": NAME}));
    let [low, high] = FORBIDDEN_PORTS;
    let tcp = |first: u16, last: u16| json!({"protocol": "TCP", "port": first, "endPort": last});
    vec![
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole", "metadata": metadata, "rules": [
            read("", &["endpoints", "namespaces", "nodes", "pods", "services"]),
            read("discovery.k8s.io", &["endpointslices"]),
            read("networking.k8s.io", &["networkpolicies"]),
        ]}),
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": NAME},
            "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": "kube-system"}]}),
        // The proof rests on it.
        json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
            "metadata": {"name": "trial", "namespace": NAMESPACE}, "spec": {
            "podSelector": {"matchExpressions": [{"key": trial::LABEL, "operator": "Exists"}]},
            "policyTypes": ["Egress"],
            "egress": [{"ports": [{"protocol": "UDP"}, tcp(1, low - 1), tcp(low + 1, high - 1), tcp(high + 1, u16::MAX)]}],
        }}),
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": {
            "selector": {"matchLabels": labels},
            "updateStrategy": {"rollingUpdate": {"maxUnavailable": "25%"}},
            "template": {"metadata": {"labels": labels}, "spec": pod(spec, endpoint)},
        }}),
    ]
}

fn pod(spec: &Spec, endpoint: &str) -> Value {
    let mut flags = vec![
        "--run-firewall=true".to_owned(),
        "--run-router=false".into(),
        "--run-service-proxy=false".into(),
        "--enable-cni=false".into(),
        format!("--enable-ipv6={}", spec.network.ipv6.is_some()),
        format!("--service-cluster-ip-range={}", spec.network.service_ranges()),
        format!("--health-port={HEALTH_PORT}"),
    ];
    let node_ports = spec.components[&Component::ApiServer].flags.get("service-node-port-range");
    flags.extend(node_ports.and_then(|it| it.last()).map(|range| format!("--service-node-port-range={range}")));
    let mut variables = vec![json!({"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}})];
    // Policies must not depend on kube-proxy.
    variables.extend(kubeplumb_infra::flannel::api_variables(endpoint));
    let command =
        if spec.network.kube_proxy { &["/bin/bash", "-c", AFTER_KUBE_PROXY, PROGRAM][..] } else { &[PROGRAM] };
    let probe = |seconds: u32, failures: u32| json!({"httpGet": {"path": "/healthz", "port": HEALTH_PORT}, "periodSeconds": seconds, "failureThreshold": failures});
    json!({
        "hostNetwork": true,
        "priorityClassName": "system-node-critical",
        "serviceAccountName": NAME,
        "tolerations": [{"operator": "Exists"}],
        "volumes": [
            {"name": "xtables-lock", "hostPath": {"path": "/run/xtables.lock", "type": "FileOrCreate"}},
        ],
        "containers": [{
            "name": CONTAINER,
            "image": image(spec),
            "command": command,
            "args": flags,
            "env": variables,
            "startupProbe": probe(1, 300),
            "livenessProbe": probe(10, 6),
            "resources": {"requests": {"cpu": "25m", "memory": "50Mi"}},
            "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}},
            "volumeMounts": [{"name": "xtables-lock", "mountPath": "/run/xtables.lock"}],
        }],
    })
}

/// `running` is what the node's agent says of the enforcer. Only its last trial shows the effect.
pub fn observation(node: &NodeInfo, running: &Observation) -> Observation {
    let declared = running.declared.clone();
    let trial = node.report.as_ref().filter(|it| !it.is_trying).and_then(|it| it.trial.as_ref());
    let (holds, evidence) = match trial.and_then(|trial| trial.forbidden) {
        _ if running.verdict != Verdict::Holds => return running.clone(),
        Some(Forbidden::Untried) => return running.clone(),
        Some(Forbidden::Denied) => (true, "enforced: a new pod was denied a connection that a policy forbids"),
        Some(Forbidden::Allowed) => {
            (false, "a new pod made a connection that a policy forbids; `policy: false` does without")
        }
        None => return Observation::unknown(&declared, "no trial pod has tried a forbidden connection"),
    };
    let verdict = if holds { Verdict::Holds } else { Verdict::Differs };
    Observation { declared, observed: holds.into(), verdict, evidence: evidence.into() }
}
