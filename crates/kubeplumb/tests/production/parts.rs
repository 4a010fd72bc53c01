//! A cluster's optional parts, with their real programs.

use serde_json::{Value, json};

use crate::site::{PODS, with_flannel};
use crate::support::add_ons::object;
use crate::support::bare::BareHosts;
use crate::support::binaries;
use crate::support::network::{deny_all_but_for_a_while, serve_from_another_node};
use crate::support::{Run, eventually, pod_spec};

const NODES: [&str; 2] = ["cp1", "w1"];

pub fn dual_stack_flannel_obeys_policies_and_carries_the_examples_add_ons() {
    let mut site = with_flannel(&NODES, "1.34");
    for (index, name) in NODES.into_iter().enumerate() {
        site.hosts
            .sh(name, &format!("ip address add fd77::1{index}/64 dev eth0 nodad; ip -6 route add default dev eth0"));
    }
    let network = json!({"podCIDR": [PODS, "fd00:200::/56"], "serviceCIDR": ["10.96.0.0/16", "fd00:96::/112"]});
    let add_ons = the_examples_add_ons(&mut site);
    let cluster = site.cluster.change_for_good(json!({"network": network, "addons": add_ons}));
    cluster.apply(&[]).exits(0).never_says("is not enforced");

    // It verifies each kubelet's certificate.
    eventually("both nodes have metrics", || {
        let top = cluster.kubectl_command(&["top", "nodes", "--no-headers"]).ran().stdout;
        top.lines().filter(|line| line.contains("Mi")).count() == NODES.len()
    });
    eventually("etcd 3.6 is backed up unasked", || cluster.status()["lastBackup"].is_object());
    a_claim_takes_a_local_volume(&site);

    let targets = serve_from_another_node(&site.cluster, NODES);
    assert_eq!(targets.len(), 4);
    let route = site.hosts.sh("cp1", &format!("ip route get {}", targets[1].trim_matches(['[', ']'])));
    assert!(route.contains("dev flannel-v6.1"), "{route}");
    deny_all_but_for_a_while(&site.cluster, &targets);
    site.cluster.run(&["verify", "--all"]).exits(0).says("a new pod was denied a connection");
}

/// With this site's copy of the chart and the image.
fn the_examples_add_ons(site: &mut BareHosts) -> Value {
    let example: Value = serde_saphyr::from_str(include_str!("../../../../examples/production.yaml")).unwrap();
    let (mut add_ons, folder) = (example["addons"].clone(), binaries("metrics-server"));
    site.registry.derive("busybox:1", "metrics-server:v0.8.0", &[("metrics-server", &folder.join("metrics-server"))]);
    site.registry.set_entrypoint("metrics-server:v0.8.0", "/metrics-server");
    site.cluster.find_helm();
    let image = json!({"repository": "kubeplumb.invalid/metrics-server"});
    let storage = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/addons/local-storage.yaml");
    let here = json!({
        "metrics-server": {"chart": folder.join("chart"), "version": null, "values": {"image": image}},
        "local-storage": {"manifests": [storage]},
    });
    json_patch::merge(&mut add_ons, &here);
    add_ons
}

fn a_claim_takes_a_local_volume(BareHosts { cluster, hosts, .. }: &BareHosts) {
    hosts.sh("w1", "mkdir /srv/disk");
    let on_worker = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": ["w1"]});
    let volume = json!({
        "storageClassName": "local", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
        "local": {"path": "/srv/disk"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_worker]}]}},
    });
    let claim = json!({
        "storageClassName": "local", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}},
    });
    let mut pod = pod_spec("stored");
    pod["volumes"] = json!([{"name": "www", "persistentVolumeClaim": {"claimName": "stored"}}]);
    pod["containers"][0]["volumeMounts"] = json!([{"name": "www", "mountPath": "/www"}]);
    for (kind, spec) in [("PersistentVolume", volume), ("PersistentVolumeClaim", claim), ("Pod", pod)] {
        cluster.create(&object("v1", kind, "stored", json!({"spec": spec})));
    }
    eventually("the pod has written", || hosts.try_sh("w1", "cat /srv/disk/index.html").stdout == "stored\n");
}
