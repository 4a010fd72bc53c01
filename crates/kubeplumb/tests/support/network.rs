//! A client and a server on two nodes, and NetworkPolicies between them.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use kubeplumb_protocol::network_policy::IMAGE;
use serde_json::{Value, json};

use super::add_ons::object;
use super::{Cluster, eventually};

/// Writes an archive with an image of that kube-router.
pub fn pack_enforcer(repository: &str, program: &Path, archive: &Path) {
    let mut pack = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/pack-enforcer"));
    pack.arg(format!("{repository}/{IMAGE}")).arg(program);
    assert!(pack.stdout(File::create(archive).unwrap()).status().unwrap().success());
}

/// Returns the server pod's addresses and then its Service's, once the client reaches all of them.
pub fn serve_from_another_node(cluster: &Cluster, [from, to]: [&str; 2]) -> Vec<String> {
    cluster.start_pod("client", from);
    let server = cluster.start_pod("server", to);
    let spec = json!({"selector": {"app": "server"}, "ports": [{"port": 8080}], "ipFamilyPolicy": "PreferDualStack"});
    cluster.create(&object("v1", "Service", "server", json!({"spec": spec})));
    let service = cluster.get(&["service", "server"]);
    let own = server["status"]["podIPs"].as_array().unwrap().iter().map(|it| &it["ip"]);
    let addresses = own.chain(service["spec"]["clusterIPs"].as_array().unwrap()).filter_map(Value::as_str);
    let targets = Vec::from_iter(addresses.map(|it| if it.contains(':') { format!("[{it}]") } else { it.into() }));
    eventually("each address answers", || reached(cluster, &targets) == targets.len());
    targets
}

pub fn reached(cluster: &Cluster, targets: &[String]) -> usize {
    let fetch = |target: &&String| {
        let script = format!("timeout 2 wget -qO- http://{target}:8080 || true");
        cluster.kubectl(&["exec", "client", "--", "sh", "-c", &script]) == "server\n"
    };
    targets.iter().filter(fetch).count()
}

/// Leaves a policy that denies the client every address.
pub fn deny_all_but_for_a_while(cluster: &Cluster, targets: &[String]) {
    let policy = |name, spec: Value| object("networking.k8s.io/v1", "NetworkPolicy", name, json!({"spec": spec}));
    cluster.create(&policy("deny", json!({"podSelector": {}, "policyTypes": ["Ingress"]})));
    eventually("all is denied", || reached(cluster, targets) == 0);
    let from_client = json!([{"from": [{"podSelector": {"matchLabels": {"app": "client"}}}]}]);
    cluster.create(&policy("allow", json!({"podSelector": {}, "ingress": from_client})));
    eventually("the client is let in", || reached(cluster, targets) == targets.len());
    cluster.kubectl(&["delete", "networkpolicy", "allow"]);
    eventually("all is denied again", || reached(cluster, targets) == 0);
}
