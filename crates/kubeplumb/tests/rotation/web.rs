//! A workload, and a client that asks it by name for as long as the cluster lives.

use std::collections::BTreeSet;

use serde_json::json;

use crate::WORKER;
use crate::support::{Cluster, eventually, pod_spec};

const READY: &str = "jsonpath={.items[*].endpoints[?(@.conditions.ready==true)].nodeName}";

pub fn start(cluster: &Cluster) {
    let nodes =
        || cluster.kubectl(&["-n", "kube-system", "get", "endpointslices", "-l", "k8s-app=kube-dns", "-o", READY]);
    eventually("CoreDNS is ready on two nodes", || BTreeSet::from_iter(nodes().split_whitespace()).len() > 1);
    cluster.start_pod("web", WORKER);
    cluster.kubectl(&["expose", "pod", "web", "--port=80", "--target-port=8080"]);
    let mut spec = pod_spec("");
    let ask = "timeout 20 wget -qO- http://web";
    spec["containers"][0]["command"][2] =
        format!("until {ask}; do sleep 0.5; done 2>/dev/null; while sleep 0.5; do {ask} || echo failed; done").into();
    cluster.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "client"}, "spec": spec}));
    eventually("the client is answered", || log(cluster).contains("web"));
}

fn log(cluster: &Cluster) -> String {
    String::from_utf8(cluster.kubectl_command(&["logs", "client"]).output().unwrap().stdout).unwrap()
}

/// Also that kube-proxy and CoreDNS still hear from the API, though neither has restarted.
pub fn assert_answered_throughout(cluster: &Cluster, new_service: &str) {
    cluster.kubectl(&["expose", "pod", "web", "--port=80", "--target-port=8080", "--name", new_service]);
    let ask = ["exec", "client", "--", "timeout", "5", "wget", "-qO-", &format!("http://{new_service}")];
    eventually("a new Service is found", || cluster.kubectl_command(&ask).output().unwrap().stdout == b"web\n");
    let log = log(cluster);
    assert!(log.lines().count() > 10 && log.lines().all(|line| line == "web"), "{log}");
    println!("{} answers", log.lines().count());
    for pod in ["web", "client"] {
        assert_eq!(cluster.get(&["pod", pod])["status"]["containerStatuses"][0]["restartCount"], 0);
    }
    assert_eq!(cluster.secret(), "kept throughout");
}
