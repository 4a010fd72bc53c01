//! The controller's Prometheus metrics.

use serde_json::json;

use crate::support::{Cluster, eventually};
use crate::{CONTROL_PLANE, FIRST, compute};

const DEFAULT: &str = "127.0.0.1:10290";

fn shows(cluster: &Cluster, from: &str, address: &str, sample: &str) {
    eventually(sample, || {
        let page = cluster.try_sh(from, &format!("curl --fail --silent {address}/metrics")).stdout;
        page.lines().any(|line| line == sample)
    });
}

pub fn they_follow_drift_and_a_halt_and_stay_on_loopback_until_moved(cluster: &mut Cluster) {
    let has = |cluster: &Cluster, sample: &str| shows(cluster, CONTROL_PLANE, DEFAULT, sample);
    has(cluster, "kubeplumb_controller_leader 1");
    has(cluster, &format!("kubeplumb_release {}", cluster.release()));
    has(cluster, r#"kubeplumb_nodes{group="compute",state="current"} 2"#);
    has(cluster, "kubeplumb_rollout_halted 0");

    cluster.sh(FIRST, "echo edited >>/etc/motd");
    has(cluster, r#"kubeplumb_drifted_nodes{group="compute",kind="edited"} 1"#);
    cluster.apply(&["--overwrite-drift"]).exits(0);
    has(cluster, r#"kubeplumb_drifted_nodes{group="compute",kind="edited"} 0"#);

    cluster.change(compute(json!({"kubelet": {"kubeReserved": {"memory": "9000Gi"}}}))).apply(&[]).exits(1);
    has(cluster, "kubeplumb_rollout_halted 1");
    has(cluster, r#"kubeplumb_nodes{group="compute",state="failed"} 1"#);

    let outside = format!("{}:10290", cluster.sh(CONTROL_PLANE, "hostname -i"));
    let connection_refused = 7;
    cluster.try_sh(FIRST, &format!("curl --silent {outside}/metrics")).exits(connection_refused);
    cluster.revert();
    let file = json!({"/etc/kubeplumb/metrics-address": {"content": "0.0.0.0:10290\r\n"}});
    cluster.change(json!({"controlPlane": {"files": file}})).apply(&[]).exits(0);
    shows(cluster, FIRST, &outside, "kubeplumb_rollout_halted 0");
}
