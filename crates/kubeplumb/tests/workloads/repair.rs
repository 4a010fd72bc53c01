use serde_json::json;

use crate::support::Cluster;
use crate::web::{SECOND, compute};

pub fn apply_puts_back_its_own_namespace_and_roles(cluster: &mut Cluster) {
    cluster.kubectl(&["-n", "kubeplumb", "delete", "rolebinding", "kubeplumb:agent"]);
    cluster.kubectl(&["patch", "clusterrole", "kubeplumb:agent", "-p", r#"{"rules": []}"#]);
    cluster
        .run(&["plan"])
        .exits(0)
        .says("+ RoleBinding kubeplumb/kubeplumb:agent")
        .says("+ ClusterRole kubeplumb:agent");
    cluster.apply(&[]).exits(0);

    cluster.kubectl(&["delete", "namespace", "kubeplumb"]);
    cluster.change(compute(json!({"kubelet": {"maxPods": 71}}))).apply(&[]).exits(0).says("+ Namespace kubeplumb");
    assert_eq!(cluster.configz(SECOND)["maxPods"], 71);
    cluster.kubectl(&["-n", "kubeplumb", "get", "secret", "salt"]);
    cluster.run(&["plan"]).exits(0).says("No changes");
}
