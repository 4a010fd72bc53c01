//! The default pod network of real hosts: flannel, over VXLAN.
//!
//! Names and mount paths are those of flannel's own manifest, so that applying it upgrades these objects in place.

use kubeplumb_spec::Spec;
use serde_json::{Value, json};

const NAMESPACE: &str = "kube-flannel";
const UPSTREAM: &str = "ghcr.io/flannel-io";
const DAEMON: &str = "flannel:v0.28.9";
const PLUGIN: &str = "flannel-cni-plugin:v1.9.1-flannel3";
const SETTINGS: &str = "kube-flannel-cfg";
pub const CONFIGURATION: &str = "10-flannel.conflist";
pub const HEALTH_PORT: u16 = 8081;

/// In the order in which they can be made.
pub fn objects(spec: &Spec, endpoint: &str) -> Vec<Value> {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let namespaced = |name: &str| json!({"name": name, "namespace": NAMESPACE});
    let rule = |resource: &str, verbs: &[&str]| json!({"apiGroups": [""], "resources": [resource], "verbs": verbs});
    let mut network = json!({"Network": spec.network.pod_cidr, "Backend": {"Type": "vxlan"}});
    if let Some(ipv6) = spec.network.ipv6 {
        (network["EnableIPv6"], network["IPv6Network"]) = (true.into(), json!(ipv6.pods));
    }
    let chain = json!({"name": "cbr0", "cniVersion": "0.3.1", "plugins": [
        {"type": "flannel", "delegate": {"isDefaultGateway": true, "hairpinMode": true}},
        {"type": "portmap", "capabilities": {"portMappings": true}},
    ]});
    // A selector cannot change. A release's manifest has both labels, and the one in flannel's tree merges into them.
    let labels = json!({"app": "flannel", "k8s-app": "flannel"});
    vec![
        json!({"apiVersion": "v1", "kind": "Namespace",
            "metadata": {"name": NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "privileged"}}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": namespaced("flannel")}),
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole", "metadata": {"name": "flannel"}, "rules": [
            rule("nodes", &["get", "list", "watch"]), rule("nodes/status", &["patch"]), rule("pods", &["get"]),
        ]}),
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRoleBinding", "metadata": {"name": "flannel"},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "flannel"},
            "subjects": [{"kind": "ServiceAccount", "name": "flannel", "namespace": NAMESPACE}]}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": namespaced(SETTINGS),
            "data": {"net-conf.json": network.to_string(), "cni-conf.json": chain.to_string()}}),
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": namespaced("kube-flannel-ds"), "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod(spec, endpoint)},
        }}),
    ]
}

fn pod(spec: &Spec, endpoint: &str) -> Value {
    let repository = spec.image_repository.as_deref().unwrap_or(UPSTREAM);
    let (daemon, plugin) = (format!("{repository}/{DAEMON}"), format!("{repository}/{PLUGIN}"));
    let host_paths = [
        ("cni-plugin", "/opt/cni/bin", "DirectoryOrCreate"),
        ("cni", "/etc/cni/net.d", "DirectoryOrCreate"),
        ("run", "/run/flannel", "DirectoryOrCreate"),
        ("xtables-lock", "/run/xtables.lock", "FileOrCreate"),
    ];
    let volumes = host_paths.map(|(name, path, kind)| json!({"name": name, "hostPath": {"path": path, "type": kind}}));
    let [programs, networks, state, lock] = host_paths.map(|(name, path, _)| json!({"name": name, "mountPath": path}));
    let settings = json!({"name": "flannel-cfg", "mountPath": "/etc/kube-flannel/"});
    let probe =
        |path: &str, seconds: u32| json!({"httpGet": {"path": path, "port": "healthz"}, "periodSeconds": seconds});
    let mut liveness = probe("/healthz", 30);
    liveness["initialDelaySeconds"] = 10.into();
    json!({
        "hostNetwork": true,
        "priorityClassName": "system-node-critical",
        "serviceAccountName": "flannel",
        "tolerations": [{"operator": "Exists"}],
        "volumes": ([&volumes[..], &[json!({"name": "flannel-cfg", "configMap": {"name": SETTINGS}})]].concat()),
        "initContainers": [
            {"name": "install-cni-plugin", "image": plugin, "volumeMounts": [programs],
                "command": ["cp"], "args": ["-f", "/flannel", "/opt/cni/bin/flannel"]},
            {"name": "install-cni", "image": daemon, "volumeMounts": [networks, settings],
                "command": ["/opt/bin/install-conf"],
                "args": ["/etc/kube-flannel/cni-conf.json", format!("/etc/cni/net.d/{CONFIGURATION}")]},
        ],
        "containers": [{
            "name": "kube-flannel",
            "image": daemon,
            "command": ["/opt/bin/flanneld"],
            "args": ["--kube-subnet-mgr", "--ip-masq", format!("--healthz-port={HEALTH_PORT}")],
            "env": variables(spec, endpoint),
            "ports": [{"name": "healthz", "containerPort": HEALTH_PORT, "protocol": "TCP"}],
            "livenessProbe": liveness,
            "readinessProbe": probe("/readyz", 10),
            "resources": {"requests": {"cpu": "100m", "memory": "50Mi"}},
            "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}},
            "volumeMounts": [state, lock, settings],
        }],
    })
}

/// kubeplumb's own choices are variables, because `kubectl apply` keeps those and replaces the arguments.
fn variables(spec: &Spec, endpoint: &str) -> Vec<Value> {
    let fields = [
        ("POD_NAME", "metadata.name"),
        ("POD_NAMESPACE", "metadata.namespace"),
        // By itself flannel would take the default route's interface, which may not be the node's.
        ("FLANNELD_IFACE", "status.hostIP"),
    ];
    let mut variables =
        fields.map(|(name, field)| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}})).to_vec();
    // Without kube-proxy, the API's Service address leads nowhere until pods have a network.
    variables.extend(api_variables(endpoint).into_iter().filter(|_| !spec.network.kube_proxy));
    variables
}

/// Leads a pod on the host's network to the API without the API's Service.
pub fn api_variables(endpoint: &str) -> [Value; 2] {
    let (host, port) = endpoint.split_once(':').unwrap_or((endpoint, "6443"));
    [("KUBERNETES_SERVICE_HOST", host), ("KUBERNETES_SERVICE_PORT", port)]
        .map(|(name, value)| json!({"name": name, "value": value}))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn daemon_set(network: &str) -> Value {
        let text = format!(
            "{{apiVersion: kubeplumb/v1, kind: Cluster, name: a, kubernetes: '1.35', provider: ssh, \
             controlPlane: {{hosts: [cp]}}, network: {{{network}}}}}"
        );
        let spec = kubeplumb_spec::parse("cluster.yaml", &text, ".".as_ref()).spec.unwrap();
        objects(&spec, "192.0.2.1:8443").pop().unwrap()
    }

    fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
        list.as_array().unwrap().iter().filter_map(|item| item[key].as_str()).collect()
    }

    #[test]
    fn flannels_own_manifest_would_update_it_in_place() {
        let set = daemon_set("");
        let pod = &set["spec"]["template"]["spec"];
        let daemon = &pod["containers"][0];
        assert_eq!(set["metadata"]["name"], "kube-flannel-ds");
        assert_eq!(set["spec"]["selector"]["matchLabels"], json!({"app": "flannel", "k8s-app": "flannel"}));
        assert_eq!(each(&pod["initContainers"], "name"), ["install-cni-plugin", "install-cni"]);
        assert_eq!(each(&pod["containers"], "name"), ["kube-flannel"]);
        assert_eq!(each(&pod["volumes"], "name"), ["cni-plugin", "cni", "run", "xtables-lock", "flannel-cfg"]);
        assert_eq!(pod["volumes"][4]["configMap"]["name"], "kube-flannel-cfg");
        assert!(each(&daemon["volumeMounts"], "mountPath").contains(&"/etc/kube-flannel/"));
        assert!(each(&daemon["env"], "name").contains(&"FLANNELD_IFACE"));
        assert_eq!(daemon["readinessProbe"]["httpGet"]["path"], "/readyz");
    }

    #[test]
    fn without_kube_proxy_flannel_calls_the_endpoint() {
        let variables = |network| daemon_set(network)["spec"]["template"]["spec"]["containers"][0]["env"].clone();
        let direct = variables("kubeProxy: false");
        assert_eq!(each(&direct, "value"), ["192.0.2.1", "8443"]);
        assert!(each(&direct, "name").ends_with(&["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"]));
        assert_eq!(each(&variables(""), "value"), [""; 0]);
    }
}
