//! A bad release costs one node a brief outage.

use serde_json::json;

use crate::support::{Cluster, eventually};
use crate::{CONTROL_PLANE, FIRST, SECOND, compute};

pub fn a_kubelet_that_dies_after_healthz_is_rolled_back(cluster: &mut Cluster) {
    let before = cluster.processes();
    let bad = json!({"count": 3, "kubelet": {"maxPods": 60, "kubeReserved": {"memory": "900Gi"}}});
    let ran =
        cluster.change(compute(bad)).apply(&[]).exits(1).says("Failed to start ContainerManager").says("rolled back");
    let halt = cluster.status()["rollout"]["halt"]["node"].take();
    let failed = halt.as_str().unwrap();
    ran.says(&format!("halted at {failed}"));
    let after = cluster.processes();
    assert_eq!(after.restarted_since(&before), [&*format!("{failed}/kubelet")].into());
    for node in [FIRST, SECOND, "compute-3"] {
        assert_eq!(cluster.configz(node)["maxPods"], 150, "{node} runs the last good release");
    }

    cluster.sh(failed, "systemctl restart kubeplumb-agent");
    cluster.sh(CONTROL_PLANE, "systemctl restart kubeplumb-controller");
    cluster.run(&["verify"]).exits(1).never_says("did not answer");
    cluster.run(&["status"]).exits(1).says("halted");
    cluster.run(&["history"]).exits(0).says("(failed)");
    cluster.revert().apply(&["--allow-delete"]).exits(0).never_says("restarts");
    assert_eq!(cluster.processes().restarted_since(&after), [].into(), "the release was not tried again");
}

pub fn a_setting_that_a_process_ignores_is_rolled_back(cluster: &mut Cluster) {
    let config = cluster.sh(FIRST, "cat /etc/containerd/config.toml");
    let ignored = json!({"plugins": {"io.containerd.gc.v1.scheduler": {"never_heard_of_it": 1}}});
    cluster.change(compute(json!({"containerd": {"config": ignored}, "sysctls": {"net.core.somaxconn": 999}})));
    cluster.apply(&[]).exits(1).says("never_heard_of_it").says("rolled back");
    for node in [FIRST, SECOND] {
        assert_eq!(cluster.sh(node, "cat /etc/containerd/config.toml"), config);
        assert_eq!(cluster.sh(node, "cat /proc/sys/net/core/somaxconn"), "8192");
    }

    cluster.revert();
    let flags =
        json!({"image-credential-provider-config": "/usr/sbin", "image-credential-provider-bin-dir": "/usr/bin"});
    cluster.change(compute(json!({"kubeletFlags": flags})));
    cluster.apply(&[]).exits(1).says("kubelet exited").says("rolled back");
}

pub fn a_unit_that_never_finishes_starting_is_rolled_back(cluster: &mut Cluster) {
    const PATH: &str = "/etc/systemd/system/stuck.service";
    let unit = json!({"content": "[Service]\nType=oneshot\nExecStart=sleep 1d\n", "restart": ["stuck.service"]});
    cluster.change(json!({"rollout": {"timeout": "135s"}}));
    let ran = cluster.change(compute(json!({"files": {PATH: unit}}))).apply(&[]).exits(1);
    ran.says("stuck.service did not restart within 45 s").says("rolled back");
    for node in [FIRST, SECOND] {
        cluster.sh(node, &format!("test ! -e {PATH} && ! pgrep -fx 'sleep 1d'"));
    }
}

pub fn a_flag_that_ends_the_only_api_server_is_rolled_back(cluster: &mut Cluster) {
    let before = cluster.processes();
    cluster.change(compute(json!({"kubelet": {"maxPods": 60}})));
    cluster.change(json!({"controlPlane": {"apiServer": {"flags": {"runtime-config": "apps/v9=true"}}}}));
    cluster.apply(&[]).exits(1).says("kube-apiserver exited").says("has not been registered").says("rolled back");
    assert_eq!(cluster.kubectl(&["get", "--raw", "/readyz"]), "ok");
    assert!(!cluster.of_process(CONTROL_PLANE, "kube-apiserver", "cmdline").concat().contains("apps/v9"));
    assert!(cluster.processes().restarted_since(&before).iter().all(|process| process.starts_with(CONTROL_PLANE)));
    assert!(!cluster.kubectl(&["-n", "kube-system", "get", "cm", "kubeadm-config", "-o", "yaml"]).contains("apps/v9"));

    // With this it is ready, and nobody could publish a repair.
    cluster.revert();
    cluster.change(json!({"rollout": {"timeout": "2m"}, "controlPlane": {"apiServer": {"flags": {"runtime-config": "coordination.k8s.io/v1=false"}}}}));
    cluster.apply(&[]).exits(1).says("rolled back");
    cluster.sh(CONTROL_PLANE, "pgrep -x kube-controller; pgrep -x kube-scheduler");
    // A budget is counted only by a controller manager that leads.
    cluster.start_pod("afterwards", FIRST);
    cluster.protect("afterwards", 1);
}

pub fn what_exits_while_the_api_server_restarts_is_back_when_apply_ends(cluster: &mut Cluster) {
    // After a second exit the kubelet backs off.
    let first = cluster.sh(CONTROL_PLANE, "pid=$(pgrep -x kube-scheduler); kill -9 $pid; echo $pid");
    let scheduler = |cluster: &Cluster| cluster.try_sh(CONTROL_PLANE, "pgrep -x kube-scheduler").stdout;
    eventually("it is started again", || !["", &first].contains(&scheduler(cluster).trim()));
    let (second, server) = (scheduler(cluster), cluster.sh(CONTROL_PLANE, "pgrep -x kube-apiserver"));

    cluster.change_for_good(json!({"controlPlane": {"apiServer": {"flags": {"event-ttl": "4h"}}}}));
    let apply = cluster.apply_in_background(&[]);
    let replaced = format!("until pgrep -x kube-apiserver | grep -qvx {server}; do sleep 0.05; done");
    cluster.sh(CONTROL_PLANE, &format!("timeout 420 sh -c '{replaced}'; kill -9 {} || true", second.trim()));
    assert_eq!(apply.wait(), Some(0), "{}", cluster.apply_log());
    assert!(![String::new(), second].contains(&scheduler(cluster)));
}
