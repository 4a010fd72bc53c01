//! What happens behind kubeplumb's back.

use serde_json::{Value, json};

use crate::support::{Cluster, eventually};
use crate::{CONTROL_PLANE, FIRST, SECOND, compute};

fn failing(cluster: &Cluster) -> Vec<Value> {
    let rows = cluster.run(&["verify", "-o", "json"]).exits(1).json()["settings"].take();
    rows.as_array().unwrap().iter().filter(|row| row["verdict"] != "holds").cloned().collect()
}

fn await_report(cluster: &Cluster, node: &str, text: &str) {
    eventually("the condition names it", || {
        let condition = cluster.condition(node, "KubeplumbDrift");
        condition["status"] == "True" && condition["message"].as_str().unwrap().contains(text)
    });
    let selector = format!("--field-selector=reason=Drift,involvedObject.name={node}");
    eventually("an Event names it", || cluster.get(&["events", &selector]).to_string().contains(text));
    cluster.run(&["status"]).exits(1).says(text);
}

pub fn a_flag_taken_from_the_controller_manager_is_named(cluster: &mut Cluster) {
    const MANIFEST: &str = "/etc/kubernetes/manifests/kube-controller-manager.yaml";
    const FLAG: &str = "--terminated-pod-gc-threshold=500";
    let arguments = || cluster.of_process(CONTROL_PLANE, "kube-controller-manager", "cmdline");
    cluster
        .sh(CONTROL_PLANE, &format!("grep -v terminated-pod-gc {MANIFEST} >/tmp/edited; cat /tmp/edited >{MANIFEST}"));
    eventually(
        "it runs without the flag",
        || matches!(arguments(), words if words.len() > 1 && !words.contains(&FLAG.into())),
    );

    let [row] = &failing(cluster)[..] else { panic!("only one setting differs") };
    assert_eq!(row["setting"], "controllerManager.flags.terminated-pod-gc-threshold");
    assert_eq!((&row["verdict"], &row["observed"]), (&json!("differs"), &Value::Null));
    cluster.apply(&[]).exits(2).says("--overwrite-drift").says(MANIFEST);
    cluster.apply(&["--overwrite-drift"]).exits(0);
    assert!(arguments().contains(&FLAG.into()));
    cluster.sh(CONTROL_PLANE, &format!("cmp /tmp/edited /var/lib/kubeplumb/overwritten/*{MANIFEST}"));
}

pub fn a_scheduler_that_stays_away_leaves_the_version_unproved(cluster: &mut Cluster) {
    cluster.sh(CONTROL_PLANE, "rm /etc/kubernetes/manifests/kube-scheduler.yaml");
    let is_named = |row: &Value| row["setting"] == "kubernetes" && row["evidence"] == "kube-scheduler is not running";
    eventually("it is named", || failing(cluster).iter().any(is_named));
    cluster.apply(&["--overwrite-drift"]).exits(0);
}

pub fn a_stopped_agent_proves_nothing_and_catches_up(cluster: &mut Cluster) {
    cluster.sh(FIRST, "systemctl stop kubeplumb-agent");
    let rows = failing(cluster);
    assert_eq!(rows.len(), 11);
    assert!(rows.iter().all(|row| row["node"] == FIRST && row["verdict"] == "unknown"), "{rows:?}");

    cluster.change(compute(json!({"files": {"/etc/motd": {"content": "later"}}}))).apply(&[]).exits(1).says(FIRST);
    assert_eq!(cluster.sh(SECOND, "cat /etc/motd"), "later");
    assert_eq!(cluster.node_status(FIRST)["state"], "silent");
    cluster.sh(FIRST, "systemctl start kubeplumb-agent");
    eventually("it catches up", || cluster.sh(FIRST, "cat /etc/motd") == "later");
}

pub fn hand_edits_are_reported_and_kept(cluster: &mut Cluster) {
    cluster.sh(FIRST, "echo mine >/etc/motd");
    await_report(cluster, FIRST, "/etc/motd was edited");
    cluster.sh(SECOND, "rm /etc/motd");
    await_report(cluster, SECOND, "/etc/motd was deleted");
    cluster.sh(SECOND, "echo 77 >/proc/sys/net/core/somaxconn; systemctl restart kubeplumb-agent");
    await_report(cluster, SECOND, "sysctls.net.core.somaxconn is 77");

    let before = cluster.processes();
    cluster.apply(&[]).exits(2).says("--overwrite-drift");
    assert_eq!(cluster.sh(FIRST, "cat /etc/motd"), "mine");
    cluster.apply(&["--overwrite-drift"]).exits(0);
    for node in [FIRST, SECOND] {
        assert_eq!(cluster.sh(node, "cat /proc/sys/net/core/somaxconn /etc/motd"), "8192\ncompute node");
        eventually("the condition clears", || cluster.condition(node, "KubeplumbDrift")["status"] == "False");
    }
    assert_eq!(cluster.processes(), before);

    cluster.sh(FIRST, "systemctl stop kubelet");
    cluster.apply(&[]).exits(0).says("kubelet is not running");
}

pub fn a_foreign_flag_is_named_and_never_edited(cluster: &mut Cluster) {
    const FOREIGN: &str = "KUBELET_EXTRA_ARGS=--max-pods=33";
    cluster.sh(FIRST, &format!("echo {FOREIGN} >/etc/default/kubelet"));
    await_report(cluster, FIRST, "kubelet.maxPods is shadowed by /etc/default/kubelet:1");
    cluster.sh(FIRST, "systemctl restart kubelet");
    let explain = |cluster: &Cluster| cluster.run(&["explain", "kubelet.maxPods", "--node", FIRST]).exits(1);
    eventually("the flag is live", || explain(cluster).stdout.contains("33 on compute-1: differs"));

    cluster.change(json!({"defaults": {"kubelet": {"maxPods": 99}}}));
    let spec = std::fs::read_to_string(cluster.path("cluster.yaml")).unwrap();
    let line = |text| 1 + spec.lines().position(|line| line.trim() == text).unwrap();
    explain(cluster)
        .says(&format!("150 at cluster.yaml:{}", line("maxPods: 150")))
        .says(&format!("99 under `defaults` at cluster.yaml:{}", line("maxPods: 99")))
        .says("110, the built-in default")
        .says("/etc/kubernetes/kubelet.conf.d/50-kubeplumb.conf")
        .says("/etc/default/kubelet:1")
        .says("/configz");

    let before = cluster.processes();
    cluster.revert();
    cluster.change(compute(json!({"kubelet": {"maxPods": 151}})));
    cluster.apply(&["--overwrite-drift"]).exits(1).says("compute-1: blocked").says("/etc/default/kubelet:1");
    assert_eq!(cluster.sh(FIRST, "cat /etc/default/kubelet"), FOREIGN);
    assert_eq!(cluster.processes().restarted_since(&before), ["compute-2/kubelet"].into());
    cluster.sh(FIRST, "rm /etc/default/kubelet");
    eventually("it goes ahead by itself", || cluster.node_status(FIRST)["state"] == "current");
    assert_eq!(cluster.configz(FIRST)["maxPods"], 151);
}

pub fn a_held_node_is_left_alone(cluster: &mut Cluster) {
    // In a network namespace of its own, it has no API.
    cluster.sh(FIRST, "unshare --net kubeplumb hold");
    cluster
        .change(compute(json!({"files": {"/etc/motd": {"content": "later"}}})))
        .apply(&[])
        .exits(1)
        .says("compute-1: held");
    assert_eq!(
        (&*cluster.sh(FIRST, "cat /etc/motd"), &*cluster.sh(SECOND, "cat /etc/motd")),
        ("compute node", "later")
    );
    cluster.sh(FIRST, "unshare --net kubeplumb resume");
    eventually("it catches up", || cluster.sh(FIRST, "cat /etc/motd") == "later");
}
