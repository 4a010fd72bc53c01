//! What differs between the three CSI drivers.

use kubeplumb_spec::Spec;
use serde_json::{Value, json};

use super::{SOCKET, TOPOLOGY, container, host_path, mount};
use crate::{Found, images};

pub struct Plugin {
    pub driver: &'static str,
    /// Of the StorageClass.
    pub parameters: Value,
    pub needs_pod_info: bool,
    pub controller: Part,
    pub node: Part,
}

pub struct Part {
    pub container: Value,
    /// What it adds to its pod's template.
    pub template: Value,
}

fn plugin(spec: &Spec, name: &str, image: &str, own: &[&str]) -> Value {
    container(spec, name, image, &[own, &[&format!("--endpoint=unix://{SOCKET}")]].concat())
}

/// The machine's own rights come from the metadata service, which only the host's network reaches.
fn with_machines_rights(container: Value) -> Part {
    Part { container, template: json!({"spec": {"hostNetwork": true}}) }
}

pub fn ebs(spec: &Spec, region: &str) -> Plugin {
    let part = |name, arguments: &[&str]| {
        let mut container = plugin(spec, name, images::EBS, arguments);
        container["env"] = json!([{"name": "AWS_REGION", "value": region}]);
        container
    };
    // The control plane's role may change only the volumes that have the cluster's tag.
    let tag = format!("--k8s-tag-cluster-id={}", spec.name);
    Plugin {
        driver: "ebs.csi.aws.com",
        parameters: json!({"type": "gp3", "encrypted": "true"}),
        needs_pod_info: false,
        controller: with_machines_rights(part("ebs-csi-controller", &["controller", &tag])),
        node: Part { container: part("ebs-csi-node", &["node"]), template: Value::Null },
    }
}

pub fn pd(spec: &Spec) -> Plugin {
    let label = format!("--extra-labels={}={}", super::DISK_LABEL, spec.name);
    let controller = plugin(spec, "pd-csi-controller", images::PD, &["--run-node-service=false", &label]);
    let mut container = plugin(spec, "pd-csi-node", images::PD, &["--run-controller-service=false"]);
    // It finds a disk by the link that udev makes, and has udev make one that is missing.
    let folders = [("udev-etc", "/etc/udev"), ("udev-lib", "/lib/udev"), ("udev-run", "/run/udev"), ("sys", "/sys")];
    folders.iter().for_each(|(name, path)| mount(&mut container, json!({"name": name, "mountPath": path})));
    let volumes = folders.map(|(name, path)| host_path(name, path, "DirectoryOrCreate"));
    Plugin {
        driver: "pd.csi.storage.gke.io",
        parameters: json!({"type": "pd-balanced"}),
        needs_pod_info: false,
        controller: with_machines_rights(controller),
        node: Part { container, template: json!({"spec": {"volumes": volumes}}) },
    }
}

pub fn cinder(spec: &Spec, found: &Found, secret: &str) -> Plugin {
    const FOLDER: &str = "/etc/cinder-csi";
    const NODE_CONFIG: &str = "kubeplumb.io/cinder-config";
    let (image, config) = (images::cinder(spec.kubernetes.minor), format!("--cloud-config={FOLDER}/cloud.conf"));
    let without_zones = found.0.get(TOPOLOGY).filter(|has| *has == "false").map(|_| "--with-topology=false");
    let part = |name, own: &[&str], template| {
        let mut container = plugin(spec, name, &image, &[own, &[&config], without_zones.as_slice()].concat());
        container["command"] = json!(["/bin/cinder-csi-plugin"]);
        mount(&mut container, json!({"name": "config", "mountPath": FOLDER, "readOnly": true}));
        Part { container, template }
    };
    let with_secret = json!({"spec": {"volumes": [{"name": "config", "secret": {"secretName": secret}}]}});
    let file =
        json!({"path": "cloud.conf", "fieldRef": {"fieldPath": format!("metadata.annotations['{NODE_CONFIG}']")}});
    let with_annotation = json!({
        "metadata": {"annotations": {NODE_CONFIG: cinders_node_config(spec)}},
        "spec": {"volumes": [{"name": "config", "downwardAPI": {"items": [file]}}]},
    });
    let cluster = format!("--cluster={}", spec.name);
    Plugin {
        driver: "cinder.csi.openstack.org",
        parameters: Value::Null,
        needs_pod_info: true,
        controller: part("cinder-csi-controller", &["--provide-node-service=false", &cluster], with_secret),
        node: part("cinder-csi-node", &["--provide-controller-service=false"], with_annotation),
    }
}

/// That plugin never calls the cloud, so it gets no credential: only the two sections of `cloudConfig` that it reads.
fn cinders_node_config(spec: &Spec) -> String {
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
