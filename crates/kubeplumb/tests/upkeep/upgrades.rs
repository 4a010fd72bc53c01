use serde_json::json;

use crate::support::{Cluster, eventually, pod_spec};
use crate::{CONTROL_PLANE, WORKERS};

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

pub fn a_worker_that_is_added_meanwhile_is_no_newer_than_the_api_server(cluster: &mut Cluster) {
    cluster.sh(CONTROL_PLANE, "kubeplumb hold");
    let groups = json!({"web": {"count": 2}, "extra": {"count": 1}, "batch": {"count": 0}});
    cluster.change(json!({"kubernetes": "1.34", "nodeGroups": groups}));
    cluster.apply(&["--allow-delete"]).exits(1).says("extra-1 is not added until the control plane runs 1.34");
    assert!(cluster.nodes().contains(&WORKERS[0].into()), "it stays until its replacement has come");
    assert!(cluster.kubelet_version("web-2").starts_with("v1.33."));
    cluster.revert().apply(&["--allow-delete"]).exits(0);
    cluster.sh(CONTROL_PLANE, "kubeplumb resume");
}

/// The upgrade that follows this test is the second try.
pub fn a_failed_upgrade_goes_back_at_once(cluster: &mut Cluster) {
    // Its new Node has nothing that kubeadm put on the old one.
    cluster.kubectl(&["delete", "node", WORKERS[0]]);
    cluster.apply(&[]).exits(0);
    let flags = json!({"runtime-config": "apps/v9=true"});
    cluster.change(json!({"kubernetes": "1.34", "controlPlane": {"apiServer": {"flags": flags}}}));
    let failed = cluster.apply(&[]).exits(1).says("kube-apiserver exited").says("the node was rolled back");
    failed.says("the backup from before the upgrade is");
    assert!(cluster.kubectl(&["get", "--raw", "/version"]).contains("v1.33."));
    cluster.revert().apply(&[]).exits(0);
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
    assert!(cluster.kubelet_version(WORKERS[1]).starts_with("v1.33."), "the control plane goes first");
    cluster.apply(&[]).exits(0);

    cluster.sh(CONTROL_PLANE, "systemctl stop client");
    let answers = cluster.sh(CONTROL_PLANE, "cat /tmp/answers");
    assert!(answers.lines().count() > 50 && answers.lines().all(|line| line == "served"), "{answers}");
    let pods = cluster.kubectl(&["get", "pods", "-o", "name"]);
    assert!(first_pods.lines().all(|pod| !pods.contains(pod)), "the workers were drained");
    assert!(cluster.nodes().iter().all(|node| cluster.kubelet_version(node).starts_with("v1.34.")));
    assert!(cluster.kubectl(&["get", "--raw", "/version"]).contains("v1.34."));
    assert!(cluster.get(&["-n", "kube-system", "daemonset", "kube-proxy"]).to_string().contains("kube-proxy:v1.34."));
    assert_eq!(WORKERS.map(|node| cluster.configz(node)["maxPods"].take()), [41, 42]);
    assert_eq!(cluster.configz(WORKERS[1])["evictionHard"]["memory.available"], "200Mi");
    assert!(cluster.has_argument(WORKERS[0], "kubelet", "--v=1"));
    assert!(cluster.has_argument(CONTROL_PLANE, "kube-apiserver", "--event-ttl=2h"));
    assert!(cluster.has_argument(CONTROL_PLANE, "etcd", "--snapshot-count=5000"));
    cluster.kubectl(&["delete", "deployment,pdb", "served"]);
    for node in cluster.nodes() {
        let backup = if node == CONTROL_PLANE { "/var/lib/kubeplumb/before-upgrade.age" } else { "" };
        assert_eq!(
            cluster.sh(&node, "find /var/lib/kubeplumb -name backups -prune -o -size +1M -print"),
            backup,
            "left on {node}"
        );
    }

    cluster.run(&["rollback", "--yes", "--to", &first_release]).exits(0).says("No changes");
    cluster.change(json!({"nodeGroups": {"web": {"count": 2}}})).apply(&[]).exits(0);
    assert!(cluster.kubelet_version("web-2").starts_with("v1.34."));
    cluster.change(json!({"nodeGroups": {"web": {"count": 1}}})).apply(&["--allow-delete"]).exits(0);
}
