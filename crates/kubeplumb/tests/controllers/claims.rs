//! What every CSI controller is put through.

use serde_json::{Value, json};

use crate::site::Site;
use crate::support::eventually;
use crate::{api, built};

/// Starts the driver's controller, with Kubernetes' three sidecars.
pub fn run_driver(site: &mut Site, name: &str, program: &str, variables: &[(&str, String)]) {
    let programs = [program, "csi-provisioner", "csi-attacher", "csi-resizer"].map(built);
    site.run(&format!("{name}-csi-controller"), &programs, variables);
}

/// The driver's node plugin would give `node` that ID, and its zone under `zone_key`. `inspect` gets the volume.
pub fn a_volume_is_made_attached_grown_and_deleted(
    site: &mut Site,
    node: &Value,
    (id, zone_key): (&str, &str),
    inspect: impl FnOnce(&Value),
) {
    let driver = site.objects.iter().find(|it| it["kind"] == "CSIDriver").unwrap()["metadata"]["name"].clone();
    let (name, zone) = (&node["metadata"]["name"], &node["metadata"]["labels"]["topology.kubernetes.io/zone"]);
    api::patch(node, "", json!({"metadata": {"labels": {zone_key: zone}}}));
    api::create(&json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": name},
        "spec": {"drivers": [{"name": driver, "nodeID": id, "topologyKeys": [zone_key]}]},
    }));
    let size = |size| json!({"requests": {"storage": size}});
    let claim = api::create(&json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        // The scheduler would add this, for the claim's first pod.
        "metadata": {"name": "data", "namespace": "default", "annotations": {"volume.kubernetes.io/selected-node": name}},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": size("10Gi")},
    }));
    site.until("the claim is bound", || api::get(&claim)["status"]["phase"] == "Bound");
    let volume_name = &api::get(&claim)["spec"]["volumeName"];
    let volume = api::get(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": volume_name}}));
    assert_eq!(site.driver.survivors().unwrap().len(), 1);

    let attachment = api::create(&json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": "data"},
        "spec": {"attacher": driver, "nodeName": name, "source": {"persistentVolumeName": volume_name}},
    }));
    site.until("the volume is attached", || api::get(&attachment)["status"]["attached"] == true);
    inspect(&volume);
    site.delete(&attachment);
    api::patch(&claim, "", json!({"spec": {"resources": size("11Gi")}}));
    site.until("the volume has grown", || api::get(&volume)["spec"]["capacity"]["storage"] == "11Gi");

    site.delete(&claim);
    site.until("the volume is gone", || api::get(&volume).is_null());
    eventually("the cloud has no volume", || site.driver.survivors().unwrap().is_empty());
}
