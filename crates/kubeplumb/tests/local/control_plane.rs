//! A highly available control plane.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::support::{Cluster, Run, eventually};

pub fn three_nodes_change_a_flag_while_a_client_keeps_succeeding() {
    let mut cluster = Cluster::running(json!({
        "apiVersion": "kubeplumb/v1", "kind": "Cluster", "name": "three", "kubernetes": "1.34",
        "provider": {"local": {}},
        "controlPlane": {"count": 3},
    }));
    let nodes = cluster.nodes();
    let lease = |cluster: &Cluster| {
        cluster.get(&["-n", "kubeplumb", "lease", "kubeplumb-controller"])["spec"]["holderIdentity"].take()
    };
    let leader = lease(&cluster);
    let cluster_ref = cluster.change(json!({"controlPlane": {"apiServer": {"flags": {"event-ttl": "3h"}}}}));

    let done = AtomicBool::new(false);
    let answers = thread::scope(|scope| {
        let client = scope.spawn(|| {
            let ask = || {
                thread::sleep(Duration::from_millis(200));
                cluster_ref.kubectl_command(&["get", "--raw", "/api/v1/namespaces/default"]).ran()
            };
            std::iter::from_fn(|| (!done.load(Ordering::Relaxed)).then(ask)).collect::<Vec<_>>()
        });
        let change = scope.spawn(|| {
            let terminal = cluster_ref.apply_in_background(&[]);
            eventually("the first turn", || cluster_ref.apply_log().contains("applying"));
            cluster_ref.sh(leader.as_str().unwrap(), "systemctl stop kubeplumb-controller");
            assert_eq!(terminal.wait(), Some(0), "{}", cluster_ref.apply_log());
        });
        let changed = change.join();
        done.store(true, Ordering::Relaxed);
        changed.unwrap();
        client.join().unwrap()
    });
    assert!(answers.len() > 20);
    for answer in answers {
        answer.exits(0);
    }
    assert!(nodes.iter().all(|node| cluster.has_argument(node, "kube-apiserver", "--event-ttl=3h")));
    assert_ne!(lease(&cluster), leader);

    // With a member left on etcd's list, the last node would have no quorum.
    cluster.sh(leader.as_str().unwrap(), "systemctl start kubeplumb-controller");
    cluster.change(json!({"controlPlane": {"count": 1}})).apply(&["--allow-delete"]).exits(0);
    cluster.kubectl(&["create", "configmap", "written"]);
    assert_eq!(cluster.nodes(), nodes[..1]);
}
