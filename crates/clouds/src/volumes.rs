//! The cloud's CSI driver, and a default StorageClass that uses it.

mod plugins;

use kubeplumb_spec::{CloudKind, Provider, Spec};
use serde_json::{Value, json};

use self::plugins::Plugin;
use crate::Found;
use crate::controller::{NAMESPACE, RBAC, in_registry, rule};

/// On the disks that GCE's volume driver makes, with the cluster's name.
pub(crate) const DISK_LABEL: &str = "kubeplumb-cluster";
/// The key of `Found` that says whether the cluster has the driver.
pub const HAS_VOLUME_DRIVER: &str = "has-volume-driver";
/// The key of `Found` that says whether Cinder has the machines' zones.
pub(crate) const TOPOLOGY: &str = "volume-topology";
const SOCKET: &str = "/csi/csi.sock";

/// Its name in the spec. Unless that says, a cluster keeps what it has, and new AWS and GCE machines get one.
pub fn volume_driver(spec: &Spec, found: &Found) -> Option<&'static str> {
    let cloud = spec.provider.cloud()?;
    let has = found.0.get(HAS_VOLUME_DRIVER).map_or(found.0.is_empty(), |has| has == "true");
    let by_default = has && matches!(spec.provider, Provider::Cloud(_));
    let (name, by_default) = match cloud.kind {
        CloudKind::OpenStack(_) => ("cinder", false),
        CloudKind::Aws(_) => ("ebs", by_default),
        CloudKind::Gce(_) => ("pd", by_default),
    };
    cloud.has_volume_driver.unwrap_or(by_default).then_some(name)
}

/// `found`, with that choice on record.
pub(crate) fn remembered(spec: &Spec, mut found: Found) -> Found {
    found.0.insert(HAS_VOLUME_DRIVER.into(), volume_driver(spec, &found).is_some().to_string());
    found
}

/// `secret` is a Secret in kube-system with the cloud config. Only the control plane mounts it.
pub(crate) fn objects(spec: &Spec, found: &Found, secret: &str) -> Vec<Value> {
    let Some((name, cloud)) = volume_driver(spec, found).zip(spec.provider.cloud()) else { return Vec::new() };
    let plugin = match &cloud.kind {
        CloudKind::OpenStack(_) => plugins::cinder(spec, found, secret),
        CloudKind::Aws(aws) => plugins::ebs(spec, &aws.region),
        CloudKind::Gce(_) => plugins::pd(spec),
    };
    let owner = &*format!("{name}-csi-controller");
    let account = json!([{"kind": "ServiceAccount", "name": owner, "namespace": NAMESPACE}]);
    let binding = |kind| json!({"subjects": account, "roleRef": {"apiGroup": RBAC, "kind": kind, "name": owner}});
    let rules = [
        rule("", &["persistentvolumes"], "get list watch create patch delete"),
        rule("", &["persistentvolumeclaims"], "get list watch update"),
        rule("", &["persistentvolumeclaims/status"], "patch"),
        rule("", &["nodes", "pods"], "get list watch"),
        rule("", &["events"], "list watch create update patch"),
        rule("storage.k8s.io", &["csinodes", "storageclasses", "volumeattributesclasses"], "get list watch"),
        rule("storage.k8s.io", &["volumeattachments"], "get list watch patch"),
        rule("storage.k8s.io", &["volumeattachments/status"], "patch"),
    ];
    let leases = [rule("coordination.k8s.io", &["leases"], "get list watch create update delete")];
    let mut class = json!({"provisioner": plugin.driver, "allowVolumeExpansion": true, "volumeBindingMode": "WaitForFirstConsumer"});
    if !plugin.parameters.is_null() {
        class["parameters"] = plugin.parameters.clone();
    }
    let mut class = object("storage.k8s.io/v1", "StorageClass", name, class);
    class["metadata"]["annotations"] = json!({"storageclass.kubernetes.io/is-default-class": "true"});
    let registration = json!({"spec": {"attachRequired": true, "podInfoOnMount": plugin.needs_pod_info}});
    let rbac = &format!("{RBAC}/v1");
    vec![
        namespaced(object("v1", "ServiceAccount", owner, json!({}))),
        object(rbac, "ClusterRole", owner, json!({"rules": rules})),
        object(rbac, "ClusterRoleBinding", owner, binding("ClusterRole")),
        namespaced(object(rbac, "Role", owner, json!({"rules": leases}))),
        namespaced(object(rbac, "RoleBinding", owner, binding("Role"))),
        object("storage.k8s.io/v1", "CSIDriver", plugin.driver, registration),
        class,
        controller(spec, owner, &plugin),
        on_each_node(spec, &format!("{name}-csi-node"), &plugin),
    ]
}

fn controller(spec: &Spec, name: &str, plugin: &Plugin) -> Value {
    let helper = |name, version, own: &[&str]| {
        sidecar(spec, name, version, &[&["--timeout=3m", "--leader-election=true"], own].concat())
    };
    let own = json!({
        "serviceAccountName": name,
        "priorityClassName": "system-cluster-critical",
        "nodeSelector": {"node-role.kubernetes.io/control-plane": ""},
        "tolerations": [{"operator": "Exists", "effect": "NoSchedule"}],
        "containers": [
            plugin.controller.container,
            helper("csi-provisioner", "v5.3.0", &["--default-fstype=ext4", "--extra-create-metadata"]),
            helper("csi-attacher", "v4.10.0", &["--default-fstype=ext4"]),
            helper("csi-resizer", "v1.14.0", &["--handle-volume-inuse-error=false"]),
        ],
        "volumes": [{"name": "socket", "emptyDir": {}}],
    });
    workload("Deployment", name, own, &plugin.controller.template)
}

fn on_each_node(spec: &Spec, name: &str, plugin: &Plugin) -> Value {
    let folder = format!("/var/lib/kubelet/plugins/{}", plugin.driver);
    let mut own = plugin.node.container.clone();
    own["securityContext"] = json!({"privileged": true, "runAsUser": 0});
    mount(&mut own, json!({"name": "kubelet", "mountPath": "/var/lib/kubelet", "mountPropagation": "Bidirectional"}));
    mount(&mut own, json!({"name": "devices", "mountPath": "/dev", "mountPropagation": "HostToContainer"}));
    let registration = format!("--kubelet-registration-path={folder}/csi.sock");
    let mut registrar = sidecar(spec, "csi-node-driver-registrar", "v2.15.0", &[&registration]);
    mount(&mut registrar, json!({"name": "registration", "mountPath": "/registration"}));
    let pod = json!({
        "automountServiceAccountToken": false,
        "priorityClassName": "system-node-critical",
        // Each asks the metadata service which machine it is on.
        "hostNetwork": true,
        "tolerations": [{"operator": "Exists"}],
        "containers": [own, registrar],
        "volumes": [
            host_path("socket", &folder, "DirectoryOrCreate"),
            host_path("registration", "/var/lib/kubelet/plugins_registry", "Directory"),
            host_path("kubelet", "/var/lib/kubelet", "Directory"),
            host_path("devices", "/dev", "Directory"),
        ],
    });
    workload("DaemonSet", name, pod, &plugin.node.template)
}

fn host_path(name: &str, path: &str, kind: &str) -> Value {
    json!({"name": name, "hostPath": {"path": path, "type": kind}})
}

fn sidecar(spec: &Spec, name: &str, version: &str, own: &[&str]) -> Value {
    let address = format!("--csi-address={SOCKET}");
    container(spec, name, &format!("sig-storage/{name}:{version}"), &[&[&*address], own].concat())
}

fn container(spec: &Spec, name: &str, image: &str, arguments: &[&str]) -> Value {
    json!({
        "name": name,
        "image": in_registry(spec, image),
        "args": arguments,
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
        "volumeMounts": [{"name": "socket", "mountPath": "/csi"}],
    })
}

fn mount(container: &mut Value, mount: Value) {
    if let Some(mounts) = container["volumeMounts"].as_array_mut() {
        mounts.push(mount);
    }
}

/// `more` is a part of a pod's template. Its volumes follow those of `pod`.
fn workload(kind: &str, name: &str, mut pod: Value, more: &Value) -> Value {
    for (key, value) in more["spec"].as_object().into_iter().flatten() {
        match pod[key].as_array_mut().zip(value.as_array()) {
            Some((list, added)) => list.extend_from_slice(added),
            None => pod[key] = value.clone(),
        }
    }
    let labels = json!({"app.kubernetes.io/name": name});
    let mut metadata = more.get("metadata").cloned().unwrap_or_default();
    metadata["labels"] = labels.clone();
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": metadata, "spec": pod}});
    namespaced(object("apps/v1", kind, name, json!({"spec": spec})))
}

fn object(api_version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    rest["apiVersion"] = api_version.into();
    rest["kind"] = kind.into();
    rest["metadata"] = json!({"name": name});
    rest
}

fn namespaced(mut object: Value) -> Value {
    object["metadata"]["namespace"] = NAMESPACE.into();
    object
}
