use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::support::{Cluster, eventually, pod_spec};
use crate::{CONTROL_PLANE, WORKERS};

fn kubelet_version(cluster: &Cluster, node: &str) -> String {
    cluster.get(&["node", node])["status"]["nodeInfo"]["kubeletVersion"].as_str().unwrap().into()
}

pub fn what_cannot_work_is_refused_before_it_starts(cluster: &mut Cluster) {
    let (before, release) = (cluster.processes(), cluster.release());
    cluster.change(json!({"kubernetes": "1.35.0"})).apply(&[]).exits(2).says("skip a minor").says("cluster.yaml:");
    cluster.change(json!({"kubernetes": "1.33.0"})).apply(&[]).exits(2).says("downgrade");

    // 1.34's kubelet exits on this flag.
    cluster.change(json!({"kubernetes": "1.34", "defaults": {"kubeletFlags": {"cloud-config": "/etc/hosts"}}}));
    cluster.run(&["plan"]).exits(2).says("cloud-config");
    cluster.change(json!({"defaults": null}));
    cluster.sh(WORKERS[0], "echo KUBELET_EXTRA_ARGS=--cloud-config=/etc/hosts >/etc/default/kubelet");
    cluster.run(&["plan"]).exits(2).says("/etc/default/kubelet:1").says(WORKERS[0]);
    cluster.sh(WORKERS[0], "rm /etc/default/kubelet");
    cluster.revert();
    assert_eq!((cluster.processes(), cluster.release()), (before, release));
}

/// Returns the Service's address.
fn start_guarded_service(cluster: &Cluster) -> String {
    let mut pod = pod_spec("served");
    pod["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1});
    // It serves until every kube-proxy has taken it out.
    pod["containers"][0]["lifecycle"] = json!({"preStop": {"exec": {"command": ["sleep", "8"]}}});
    pod["terminationGracePeriodSeconds"] = 12.into();
    let labels = json!({"app": "served"});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    cluster
        .create(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "served"}, "spec": spec}));
    cluster.kubectl(&["expose", "deployment", "served", "--port=80", "--target-port=8080"]);
    cluster.protect("served", 1);
    let address = cluster.get(&["service", "served"])["spec"]["clusterIP"].as_str().unwrap().to_owned();
    eventually("it serves", || cluster.try_sh(CONTROL_PLANE, &format!("curl -sm 2 {address}")).stdout == "served\n");
    address
}

pub fn settings_and_a_workload_come_through_an_interrupted_upgrade(cluster: &mut Cluster) {
    let address = start_guarded_service(cluster);
    let client = format!("while sleep 0.5; do curl -sm 10 {address} || echo failed; done >/tmp/answers");
    cluster.run(&["exec", CONTROL_PLANE, "--", "systemd-run", "--unit=client", "sh", "-c", &client]).exits(0);
    let first_pods = cluster.kubectl(&["get", "pods", "-o", "name"]);
    let first_release = cluster.release().to_string();

    let terminal = cluster.change(json!({"kubernetes": "1.34"})).apply_in_background(&[]);
    eventually("the control plane's turn", || cluster.apply_log().contains("control-plane-1: applying"));
    drop(terminal);
    assert!(cluster.apply_log().contains("drains each node") && cluster.apply_log().contains("backing up to"));
    eventually("the control plane is upgraded", || {
        let status = cluster.run(&["status"]).stdout;
        status.lines().any(|line| line.starts_with("control-plane") && line.contains("current"))
    });
    assert!(kubelet_version(cluster, WORKERS[1]).starts_with("v1.33."), "the control plane goes first");
    cluster.apply(&[]).exits(0);

    cluster.sh(CONTROL_PLANE, "systemctl stop client");
    let answers = cluster.sh(CONTROL_PLANE, "cat /tmp/answers");
    assert!(answers.lines().count() > 50 && answers.lines().all(|line| line == "served"), "{answers}");
    let pods = cluster.kubectl(&["get", "pods", "-o", "name"]);
    assert!(first_pods.lines().all(|pod| !pods.contains(pod)), "the workers were drained");
    assert!(cluster.nodes().iter().all(|node| kubelet_version(cluster, node).starts_with("v1.34.")));
    assert!(cluster.kubectl(&["get", "--raw", "/version"]).contains("v1.34."));
    assert!(cluster.get(&["-n", "kube-system", "daemonset", "kube-proxy"]).to_string().contains("kube-proxy:v1.34."));
    assert_eq!(WORKERS.map(|node| cluster.configz(node)["maxPods"].take()), [41, 42]);
    assert_eq!(cluster.configz(WORKERS[1])["evictionHard"]["memory.available"], "200Mi");
    assert!(cluster.has_argument(WORKERS[0], "kubelet", "--v=1"));
    assert!(cluster.has_argument(CONTROL_PLANE, "kube-apiserver", "--event-ttl=2h"));
    assert!(cluster.has_argument(CONTROL_PLANE, "etcd", "--snapshot-count=5000"));
    cluster.kubectl(&["delete", "deployment,pdb", "served"]);

    cluster.run(&["rollback", "--yes", "--to", &first_release]).exits(0).says("No changes");
    cluster.change(json!({"nodeGroups": {"web": {"count": 2}}})).apply(&[]).exits(0);
    assert!(kubelet_version(cluster, "web-2").starts_with("v1.34."));
    cluster.change(json!({"nodeGroups": {"web": {"count": 1}}})).apply(&["--allow-delete"]).exits(0);
}

/// A copy of the program in which each text is replaced by one of the same length.
fn altered(cluster: &Cluster, name: &str, changes: &[(&str, &str)]) -> PathBuf {
    let mut bytes = fs::read(&cluster.program).unwrap();
    for (from, to) in changes {
        let places: Vec<usize> = memchr::memmem::find_iter(&bytes, from).collect();
        assert!(!places.is_empty(), "{from}");
        places.into_iter().for_each(|at| bytes[at..at + to.len()].copy_from_slice(to.as_bytes()));
    }
    fs::copy(&cluster.program, cluster.path(name)).unwrap();
    fs::write(cluster.path(name), bytes).unwrap();
    cluster.path(name)
}

pub fn a_newer_kubeplumb_replaces_the_agents_and_a_broken_one_does_not(cluster: &mut Cluster) {
    let own = env!("CARGO_PKG_VERSION");
    let next = format!("9{}", &own[1..]);
    let labels = (format!("kubeplumb-version={own}"), format!("kubeplumb-version={next}"));
    let newer = altered(cluster, "newer", &[(&labels.0, &labels.1)]);
    let broken = altered(cluster, "broken", &[(&labels.0, &labels.1), ("bootstrap.lock", "bootstrap/lock")]);
    let runs = |cluster: &Cluster, node: &str, unit: &str| {
        cluster.sh(node, &format!("/proc/$(systemctl show --value -p MainPID kubeplumb-{unit})/exe --version"))
    };
    // A kubelet that met an expired API server starts its pods only after a back-off.
    for node in cluster.nodes() {
        eventually("kube-proxy runs", || !cluster.of_process(&node, "kube-proxy", "cmdline").is_empty());
    }
    let before = cluster.processes();

    let original = std::mem::replace(&mut cluster.program, broken);
    cluster.apply(&[]).exits(1).says("the old one is back");
    assert!(cluster.nodes().iter().all(|node| runs(cluster, node, "agent").ends_with(own)));
    cluster.program = original.clone();
    cluster.apply(&[]).exits(0);
    cluster.program = newer;
    cluster.apply(&[]).exits(0).says(&format!("kubeplumb: {own} -> {next}"));
    assert!(cluster.nodes().iter().all(|node| runs(cluster, node, "agent").ends_with(&next)));
    assert!(runs(cluster, CONTROL_PLANE, "controller").ends_with(&next));
    assert_eq!(cluster.processes(), before);

    cluster.program = original;
    cluster.apply(&[]).exits(0).says("No changes");
}
