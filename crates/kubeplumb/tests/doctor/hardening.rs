//! `doctor --cis`, and the clusters that `hardening: cis` makes.

use serde_json::{Value, json};

use crate::NODE;
use crate::support::{Cluster, example};

fn result_of(cluster: &Cluster, id: &str) -> Value {
    let report = cluster.try_sh(NODE, "kubeplumb doctor --cis -o json").exits(1).json();
    report["cis"].as_array().unwrap().iter().find(|check| check["id"] == id).unwrap()["result"].clone()
}

pub fn the_benchmark_is_judged_by_the_process(cluster: &mut Cluster) {
    assert_eq!(["4.2.1", "4.3.1", "1.2.15"].map(|id| result_of(cluster, id)), ["pass", "pass", "fail"]);
    cluster.sh(NODE, "echo KUBELET_EXTRA_ARGS=--anonymous-auth=true >/etc/default/kubelet");
    assert_eq!(result_of(cluster, "4.2.1"), "pass");
    cluster.sh(NODE, "systemctl restart kubelet; echo KUBELET_EXTRA_ARGS= >/etc/default/kubelet");
    assert_eq!(result_of(cluster, "4.2.1"), "fail");
    cluster.sh(NODE, "systemctl restart kubelet; touch -d '+1 minute' /var/lib/kubelet/config.yaml");
    assert_eq!(result_of(cluster, "4.2.1"), "unknown");
    cluster.sh(NODE, "touch -r /usr/bin/kubelet /var/lib/kubelet/config.yaml");
}

fn two_nodes() -> Value {
    let mut spec = example();
    spec["nodeGroups"] = json!({"compute": {"count": 1}});
    spec
}

fn doctor(cluster: &Cluster) -> crate::support::Ran {
    cluster.kubectl(&["version"]);
    cluster.run(&["doctor", "--cluster", "--cis", "--yes", "--kubeconfig", "kubeconfig"])
}

pub fn a_new_cluster_passes() {
    let mut spec = two_nodes();
    spec["hardening"] = "cis".into();
    let cluster = Cluster::running(spec);
    doctor(&cluster).exits(0).says(" 0 failed, 0 unknown");
    cluster.try_sh(NODE, "kubeplumb doctor --cis").exits(0);

    cluster.start_pod("web", "compute-1");
    cluster.kubectl(&["logs", "web"]);
    cluster.sh(NODE, r#"grep -q '"name":"web"' /var/log/kubernetes/audit/audit.log"#);
    let ask =
        "kubectl --kubeconfig /etc/kubernetes/admin.conf --server https://control-plane-1:10250 get --raw /healthz";
    assert_eq!(cluster.sh(NODE, ask), "ok", "a client that trusts only the cluster's CA reaches the kubelet");
    cluster.apply(&[]).exits(0).says("No changes");
}

pub fn a_running_cluster_is_hardened_in_one_apply() {
    let mut spec = two_nodes();
    spec["defaults"]["kubelet"]["serverTLSBootstrap"] = false.into();
    let mut cluster = Cluster::running(spec);
    cluster.change(json!({"defaults": {"kubelet": {"serverTLSBootstrap": null}}}));
    cluster.start_pod("web", "compute-1");
    doctor(&cluster).exits(1).says("CIS 1.2.5");
    let before = cluster.release();

    cluster.change(json!({"hardening": "cis", "controlPlane": {"scheduler": {"flags": {"profiling": true}}}}));
    cluster.apply(&[]).exits(0).says("a second release");
    assert_eq!(cluster.release(), before + 2);
    doctor(&cluster).exits(1).says("CIS 1.4.1").says(" 1 failed, 0 unknown");
    cluster.kubectl(&["logs", "web"]);

    cluster.revert().apply(&[]).exits(0);
    cluster.kubectl(&["logs", "web"]);
}
