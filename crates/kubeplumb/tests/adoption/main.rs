//! Adopts a cluster that plain kubeadm built, on hosts with a real sshd. It needs root; scripts/test installs the rest.

mod diagnosis;
mod plain;
#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::process::ExitCode;

use plain::{NODES, Plain};
use serde_json::{Value, json};
use support::{Cluster, eventually};

fn main() -> ExitCode {
    support::hosts::serve_as_helper().unwrap_or_else(|| {
        // Each test takes the cluster up where the one before has left it.
        support::runner::run(
            Plain::new,
            |_| (),
            named![
                diagnosis::doctor_reads_every_node_and_leaves_nothing,
                what_would_be_lost_or_cannot_be_managed_is_refused,
                it_is_imported_adopted_changed_and_detached
            ],
            &[],
        )
    })
}

fn import(plain: &Plain) -> (Cluster, support::Ran) {
    let mut cluster = Cluster::new(Value::Null);
    fs::write(cluster.path("admin.conf"), plain.hosts.sh("cp1", "cat /etc/kubernetes/admin.conf")).unwrap();
    let config = plain.hosts.path("ssh_config").display().to_string();
    let ran = cluster.run(&[
        "import",
        "kubeadm",
        "--kubeconfig",
        "admin.conf",
        "--ssh-user",
        "admin",
        "--ssh-config",
        &config,
    ]);
    cluster.change(serde_saphyr::from_str(&ran.stdout).unwrap_or_default());
    (cluster, ran)
}

fn what_would_be_lost_or_cannot_be_managed_is_refused(plain: &mut Plain) {
    let (mut cluster, imported) = import(plain);
    imported.exits(0);
    cluster.apply(&[]).exits(2).says("adopt");

    let manifest = "/etc/kubernetes/manifests/kube-scheduler.yaml";
    let edit =
        format!("cp {manifest} /tmp/kept; sed 's/^    - kube-scheduler$/&\\n    - --v=3/' /tmp/kept >{manifest}");
    plain.hosts.sh("cp1", &edit);
    cluster.change(json!({"nodeGroups": {"workers": {"kubelet": {"podPidsLimit": 999}}}}));
    let refusal = cluster.apply(&["--adopt"]).exits(2);
    refusal.says(&format!("{manifest} has --v=3, which a later change would lose")).says("kubelet.podPidsLimit is -1");
    plain.await_scheduler(true);
    plain.hosts.sh("cp1", &format!("cat /tmp/kept >{manifest}"));
    for node in NODES {
        plain.hosts.sh(node, "test ! -e /usr/local/bin/kubeplumb; test ! -e /var/lib/kubeplumb");
    }
    assert!(!plain.kubectl("get namespaces").contains("kubeplumb"));

    plain.kubectl("-n kube-system get cm kubeadm-config -o json >/tmp/config");
    let external = r#"sed 's/etcd:\\n  local:/etcd:\\n  external:/; /resourceVersion/d' /tmp/config"#;
    plain.hosts.sh("cp1", &format!("{external} >/tmp/external; sed -i /resourceVersion/d /tmp/config"));
    plain.kubectl("replace -f /tmp/external");
    let (cluster, imported) = import(plain);
    imported.exits(1).says("external etcd");
    cluster.apply(&["--adopt"]).exits(2).says("external etcd");
    plain.kubectl("replace -f /tmp/config");
    plain.await_scheduler(false);
}

fn it_is_imported_adopted_changed_and_detached(plain: &mut Plain) {
    let before = plain.processes();
    let (mut cluster, imported) = import(plain);
    let spec: Value = serde_saphyr::from_str(&imported.exits(0).stdout).unwrap();
    assert_eq!(spec["defaults"]["kubelet"]["containerLogMaxFiles"], 7);
    assert_eq!(spec["controlPlane"]["apiServer"]["flags"]["event-ttl"], "2h");
    let (big, rest) = (&spec["nodeGroups"]["big"], &spec["nodeGroups"]["workers"]);
    assert_eq!((&big["kubelet"], &big["taints"]), (&json!({"maxPods": 200}), &json!(["big=yes:NoSchedule"])));
    assert_eq!((&big["hosts"][0]["name"], &rest["hosts"][0]["name"]), (&json!("w1"), &json!("w2")));

    cluster.apply(&["--adopt"]).exits(0).says("Proved all");
    assert_eq!(plain.processes(), before);
    cluster.apply(&["--adopt"]).exits(0).says("No changes");
    cluster.run(&["destroy", "--yes"]).exits(2).says("adopted");

    let mirror = json!({"mirrors": {"registry.invalid": ["https://mirror.invalid"]}});
    cluster.change(json!({
        "controlPlane": {"controllerManager": {"flags": {"terminated-pod-gc-threshold": 500}}},
        "nodeGroups": {"workers": {"kubelet": {"maxPods": 60}, "sysctls": {"net.core.somaxconn": 8192}, "containerd": mirror}},
    }));
    cluster.apply(&[]).exits(0);
    let changed = plain.processes();
    let restarted: Vec<_> = changed.iter().filter(|(name, pid)| before[*name] != **pid).map(|(name, _)| name).collect();
    assert_eq!(restarted, ["cp1/kube-controller", "w2/containerd", "w2/kubelet"]);
    cluster.start_pod("afterwards", "w2");

    cluster.run(&["detach", "--yes"]).exits(0);
    assert_eq!(plain.processes(), changed);
    assert!(!plain.kubectl("get namespaces,clusterroles,nodes -o yaml").contains("kubeplumb.io"));
    assert!(!plain.kubectl("get namespaces,clusterroles,clusterrolebindings").contains("kubeplumb"));
    for node in NODES {
        plain.hosts.sh(node, "test ! -e /usr/local/bin/kubeplumb; test -z \"$(pgrep kubeplumb)\"");
    }
    assert!(plain.kubectl("-n kube-system get cm kubeadm-config -o yaml").contains("terminated-pod-gc-threshold"));
    plain.hosts.sh("w2", "kubeadm upgrade node phase kubelet-config; systemctl restart kubelet");
    eventually("the kubelet is back", || {
        cluster.kubectl_command(&["get", "--raw", "/api/v1/nodes/w2/proxy/healthz"]).output().unwrap().status.success()
    });
    assert_eq!(["w1", "w2"].map(|node| cluster.configz(node)["maxPods"].take()), [200, 60]);
    cluster.apply(&[]).exits(2).says("detached");

    cluster.apply(&["--adopt"]).exits(0);
    cluster.change(json!({"nodeGroups": {"big": {"kubelet": null}}}));
    cluster
        .apply(&[])
        .exits(1)
        .says("kubelet.maxPods has left the spec, but would stay through /etc/default/kubelet:1");
}
