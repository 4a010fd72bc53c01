//! Cinder's CSI driver, and a default StorageClass that uses it.

use kubeplumb_spec::Spec;
use serde_json::{Value, json};

use crate::controller::{NAMESPACE, RBAC, in_registry, rule};

const DRIVER: &str = "cinder.csi.openstack.org";
const CONTROLLER: &str = "cinder-csi-controller";
const NODE: &str = "cinder-csi-node";
const CONFIG_FOLDER: &str = "/etc/cinder-csi";
const SOCKET: &str = "/csi/csi.sock";
/// The annotation that holds the node plugin's file.
const NODE_CONFIG: &str = "kubeplumb.io/cinder-config";

/// `secret_name` is a Secret in kube-system with the key `cloud.conf`. Only the control plane mounts it.
pub fn cinder_objects(spec: &Spec, secret_name: &str) -> Vec<Value> {
    let account = json!([{"kind": "ServiceAccount", "name": CONTROLLER, "namespace": NAMESPACE}]);
    let binding = |kind| json!({"subjects": account, "roleRef": {"apiGroup": RBAC, "kind": kind, "name": CONTROLLER}});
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
    let mut class = object(
        "storage.k8s.io/v1",
        "StorageClass",
        "cinder",
        json!({"provisioner": DRIVER, "allowVolumeExpansion": true, "volumeBindingMode": "WaitForFirstConsumer"}),
    );
    class["metadata"]["annotations"] = json!({"storageclass.kubernetes.io/is-default-class": "true"});
    let rbac = &format!("{RBAC}/v1");
    vec![
        namespaced(object("v1", "ServiceAccount", CONTROLLER, json!({}))),
        object(rbac, "ClusterRole", CONTROLLER, json!({"rules": rules})),
        object(rbac, "ClusterRoleBinding", CONTROLLER, binding("ClusterRole")),
        namespaced(object(rbac, "Role", CONTROLLER, json!({"rules": leases}))),
        namespaced(object(rbac, "RoleBinding", CONTROLLER, binding("Role"))),
        object(
            "storage.k8s.io/v1",
            "CSIDriver",
            DRIVER,
            json!({"spec": {"attachRequired": true, "podInfoOnMount": true}}),
        ),
        class,
        controller(spec, secret_name),
        node_plugin(spec),
    ]
}

fn controller(spec: &Spec, secret_name: &str) -> Value {
    let helper = |name, version, own: &[&str]| {
        sidecar(spec, name, version, &[&["--timeout=3m", "--leader-election=true"], own].concat())
    };
    let cluster = format!("--cluster={}", spec.name);
    let pod = json!({
        "serviceAccountName": CONTROLLER,
        "priorityClassName": "system-cluster-critical",
        "nodeSelector": {"node-role.kubernetes.io/control-plane": ""},
        "tolerations": [{"operator": "Exists", "effect": "NoSchedule"}],
        "containers": [
            plugin(spec, CONTROLLER, &["--provide-node-service=false", &cluster]),
            helper("csi-provisioner", "v5.3.0", &["--default-fstype=ext4", "--extra-create-metadata"]),
            helper("csi-attacher", "v4.10.0", &["--default-fstype=ext4"]),
            helper("csi-resizer", "v1.14.0", &["--handle-volume-inuse-error=false"]),
        ],
        "volumes": [{"name": "socket", "emptyDir": {}}, {"name": "config", "secret": {"secretName": secret_name}}],
    });
    workload("Deployment", CONTROLLER, pod)
}

/// It never calls the cloud, so it gets no credential: only the two sections of `cloudConfig` that it reads.
fn node_plugin(spec: &Spec) -> Value {
    let folder = format!("/var/lib/kubelet/plugins/{DRIVER}");
    let mut plugin = plugin(spec, NODE, &["--provide-controller-service=false"]);
    plugin["securityContext"] = json!({"privileged": true});
    mount(
        &mut plugin,
        json!({"name": "kubelet", "mountPath": "/var/lib/kubelet", "mountPropagation": "Bidirectional"}),
    );
    mount(&mut plugin, json!({"name": "devices", "mountPath": "/dev", "mountPropagation": "HostToContainer"}));
    let registration = format!("--kubelet-registration-path={folder}/csi.sock");
    let mut registrar = sidecar(spec, "csi-node-driver-registrar", "v2.15.0", &[&registration]);
    mount(&mut registrar, json!({"name": "registration", "mountPath": "/registration"}));
    let host = |name, path: &str, kind| json!({"name": name, "hostPath": {"path": path, "type": kind}});
    let file =
        json!({"path": "cloud.conf", "fieldRef": {"fieldPath": format!("metadata.annotations['{NODE_CONFIG}']")}});
    let pod = json!({
        "automountServiceAccountToken": false,
        "priorityClassName": "system-node-critical",
        "hostNetwork": true,
        "tolerations": [{"operator": "Exists"}],
        "containers": [plugin, registrar],
        "volumes": [
            host("socket", &folder, "DirectoryOrCreate"),
            host("registration", "/var/lib/kubelet/plugins_registry", "Directory"),
            host("kubelet", "/var/lib/kubelet", "Directory"),
            host("devices", "/dev", "Directory"),
            {"name": "config", "downwardAPI": {"items": [file]}},
        ],
    });
    let mut set = workload("DaemonSet", NODE, pod);
    set["spec"]["template"]["metadata"]["annotations"] = json!({NODE_CONFIG: node_config(spec)});
    set
}

fn node_config(spec: &Spec) -> String {
    let mut file = String::new();
    for section in ["BlockStorage", "Metadata"] {
        file += &format!("[{section}]\n");
        for setting in spec.cloud_config.iter().filter(|it| it.section.eq_ignore_ascii_case(section)) {
            // Numbers, flags, durations and two known words: JSON quotes those as gcfg does.
            file.extend(setting.values.iter().map(|value| format!("{} = {}\n", setting.key, json!(value))));
        }
    }
    file
}

fn plugin(spec: &Spec, name: &str, own: &[&str]) -> Value {
    let image = format!("provider-os/cinder-csi-plugin:v1.{}.0", spec.kubernetes.minor);
    let shared = [format!("--endpoint=unix://{SOCKET}"), format!("--cloud-config={CONFIG_FOLDER}/cloud.conf")];
    let mut plugin = container(spec, name, &image, &[&[&*shared[0], &*shared[1]], own].concat());
    plugin["command"] = json!(["/bin/cinder-csi-plugin"]);
    mount(&mut plugin, json!({"name": "config", "mountPath": CONFIG_FOLDER, "readOnly": true}));
    plugin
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

fn workload(kind: &str, name: &str, pod: Value) -> Value {
    let labels = json!({"app.kubernetes.io/name": name});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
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
