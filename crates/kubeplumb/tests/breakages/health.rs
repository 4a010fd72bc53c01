use serde_json::json;

use crate::support::{Cluster, eventually};
use crate::web::{CONTROL_PLANE, FIRST};

fn assert_named(cluster: &Cluster, cause: &str) {
    eventually(cause, || cluster.run(&["status"]).stdout.contains(cause));
    for command in ["status", "verify"] {
        cluster.run(&[command]).exits(1).says(cause);
    }
}

fn await_health(cluster: &Cluster) {
    eventually("all is well again", || cluster.run(&["verify"]).code == Some(0));
    cluster.run(&["status"]).exits(0);
}

pub fn what_does_not_work_is_named(cluster: &mut Cluster) {
    let system = |arguments: &[&str]| cluster.kubectl(&[&["-n", "kube-system"], arguments].concat());
    system(&["scale", "deployment/coredns", "--replicas=0"]);
    assert_named(cluster, "cluster DNS does not work: kube-system has no pod");
    system(&["scale", "deployment/coredns", "--replicas=2"]);
    await_health(cluster);

    let flag = json!([{"op": "add", "path": "/spec/template/spec/containers/0/command/-", "value": "--nope"}]);
    system(&["patch", "daemonset/kube-proxy", "--type=json", "-p", &flag.to_string()]);
    assert_named(cluster, "kube-proxy exited: ");
    cluster.run(&["status"]).says("unknown flag: --nope");
    system(&["rollout", "undo", "daemonset/kube-proxy"]);
    system(&["rollout", "status", "daemonset/kube-proxy"]);
    await_health(cluster);

    cluster.sh(CONTROL_PLANE, "pkill -STOP -x kube-scheduler");
    assert_named(cluster, "no kube-scheduler holds its lease");
    cluster.sh(CONTROL_PLANE, "pkill -KILL -x kube-scheduler || true");
    await_health(cluster);

    cluster.kubectl(&["delete", "node", FIRST]);
    cluster.run(&["status"]).exits(1).says(&format!("missing: {FIRST}: the spec declares it"));
}
