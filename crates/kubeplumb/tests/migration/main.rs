//! From an openshift-ansible inventory to a proved cluster. It needs root and ssh.

#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;

use serde_json::{Value, json};
use support::Cluster;
use support::hosts::{Hosts, serve_as_helper};

fn main() -> ExitCode {
    serve_as_helper()
        .unwrap_or_else(|| support::runner::run(|| (), |()| (), &[], named![an_inventory_becomes_a_proved_cluster]))
}

fn an_inventory_becomes_a_proved_cluster() {
    let hosts = Hosts::new(&["cp1", "web1"]);
    let of_the_hosts = hosts.spec();
    let mut cluster = Cluster::new(json!({}));
    let mut import = cluster.command(&["import", "openshift-ansible", "--name", "shop", "--ssh-config"]);
    import.arg(hosts.path("ssh_config")).args(["--kubernetes", of_the_hosts["kubernetes"].as_str().unwrap()]);
    let imported =
        support::Run::ran(import.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/migration/hosts"))).exits(0);
    cluster.change(serde_saphyr::from_str::<Value>(&imported.stdout).unwrap());
    // What no inventory says: these hosts have no route out.
    for key in ["binaries", "images", "network", "defaults"] {
        cluster.change(json!({key: of_the_hosts[key]}));
    }

    cluster.apply(&[]).exits(0);
    let kubelet = cluster.configz("web1");
    assert_eq!((&kubelet["maxPods"], &kubelet["imageGCHighThresholdPercent"]), (&json!(60), &json!(99)));
    assert_eq!(kubelet["kubeReserved"], json!({"cpu": "100m", "memory": "128M"}));
    assert_eq!(cluster.configz("cp1")["maxPods"], 110);
    assert_eq!(cluster.get(&["node", "web1"])["metadata"]["labels"]["tier"], "web");
    assert_eq!(cluster.get(&["service", "kubernetes"])["spec"]["clusterIP"], "172.30.0.1");
    assert!(cluster.has_argument("cp1", "kube-controller-manager", "--terminated-pod-gc-threshold=300"));
    assert!(cluster.has_argument("cp1", "kube-apiserver", "--max-requests-inflight=700"));

    let proof = cluster.run(&["verify", "-o", "json"]).exits(0).json();
    let holds =
        |name| proof["settings"].as_array().unwrap().iter().any(|it| it["setting"] == name && it["verdict"] == "holds");
    assert!(holds("kubelet.maxPods") && holds("controllerManager.flags.resource-quota-sync-period"), "{proof}");
    let status = cluster.status();
    let empty = status["groups"].as_array().unwrap().iter().find(|group| group["name"] == "batch").unwrap();
    assert_eq!(empty["nodes"], json!([]));
    let bundle = cluster.get(&["-n", "kubeplumb", "configmap", empty["bundle"].as_str().unwrap()]);
    assert!(bundle.to_string().contains("podsPerCore"), "{bundle}");
}
