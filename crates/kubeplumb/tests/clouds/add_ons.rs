//! The cloud's controller as an add-on, on a cluster with no workers.

use serde_json::json;

use crate::observe::{config_as_read, controllers, proved, verify};
use crate::support::{Cluster, Run};

const OBJECTS: [&str; 3] = ["--namespace=kube-system", "daemonsets,secrets", "--selector=kubeplumb.io/add-on"];

/// 0.2.0 gave them no label, and listed them in a ConfigMap.
pub fn objects_from_0_2_0_are_taken_on(cluster: &Cluster) {
    let labelled = || cluster.kubectl(&[&["get", "--output=name"][..], &OBJECTS].concat());
    let (pods, before) = (controllers(cluster), labelled());
    let metadata = json!({"name": "cloud-config-earlier", "namespace": "kube-system"});
    let earlier = json!({"apiVersion": "v1", "kind": "Secret", "type": "Opaque", "metadata": metadata});
    let apply = ["apply", "--server-side", "--field-manager=kubeplumb", "--filename=-"];
    cluster.kubectl_command(&apply).feed(earlier.to_string().as_bytes()).exits(0);
    let receipt = format!("--from-literal=receipt.json={}", json!({"release": 1, "objects": [earlier]}));
    cluster.kubectl(&["-n", "kubeplumb", "create", "configmap", "add-ons", &receipt]);
    cluster.kubectl(&["-n", "kubeplumb", "delete", "configmap", "applied-add-ons"]);
    cluster.kubectl(&[&["label"][..], &OBJECTS, &["kubeplumb.io/add-on-"]].concat());

    let annotate = |it| cluster.kubectl(&["-n", "kube-system", "annotate", "daemonset/cloud-controller-manager", it]);
    annotate("by=hand");
    cluster.apply(&[]).exits(2).says("cloud-controller-manager was edited").says("--overwrite-drift");
    annotate("by-");
    cluster.apply(&[]).exits(0);
    assert_eq!((controllers(cluster), labelled()), (pods, before));
    let secrets = cluster.get(&["-n", "kube-system", "secrets"]).to_string();
    assert!(!secrets.contains("cloud-config-earlier") && !secrets.contains("taken-over"));
    assert_eq!(proved(&verify(cluster), "(cluster)", "addons.cloud.controller"), "ready");
}

pub fn a_config_that_the_controller_cannot_use_is_taken_back(cluster: &mut Cluster) {
    cluster.change(json!({"cloudConfig": {"global": {"alpha-features": "unusable"}}, "rollout": {"timeout": "30s"}}));
    cluster.apply(&[]).exits(1).says("cannot use this config; it was rolled back");
    assert!(!config_as_read(cluster).contains("unusable"));
    assert_eq!(cluster.kubectl(&["-n", "kube-system", "get", "secrets"]).matches("cloud-config-").count(), 1);
    cluster.run(&["rollback", "--yes"]).exits(0);
    cluster.revert().apply(&[]).exits(0);
}
