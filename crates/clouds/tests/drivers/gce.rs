use serde_json::{Value, json};

use crate::cluster::{Cluster, Rig, refused};
use crate::stand_ins::gce::Gce;

const NETWORKS: &str = "projects/example-project/global/networks";

pub fn rig(gce: Gce) -> Rig {
    Rig {
        driver: kubeplumb_clouds::gce::driver,
        provider: gce.provider(),
        defaults: gce.defaults(),
        other_machine: json!({"type": "e2-standard-2", "image": "debian-13"}),
        fragile: ["targetTcpProxies", "instanceTemplates"],
        server: gce.0,
    }
}

/// The first whose name starts with the cluster's and `part`.
fn read(rig: &Rig, cluster: &Cluster, collection: &str, part: &str) -> Value {
    let all = rig.server.control("read", json!([collection]));
    let is_it = |it: &&Value| it["name"].as_str().unwrap().starts_with(&format!("{}-{part}", cluster.name));
    all.as_array().unwrap().iter().find(is_it).unwrap().clone()
}

pub fn machines_are_fenced_and_described(rig: &Rig) {
    let web = json!({"autoscale": {"min": 1, "max": 2}, "labels": {"tier": "web"}, "taints": ["only=web:NoSchedule"]});
    let mut cluster = rig.cluster(1, json!({"web": web}));
    cluster.provider()["allowFrom"] = "198.51.100.0/24".into();
    cluster.build().unwrap();
    let [server, worker] = ["control-plane", "web"].map(|it| read(rig, &cluster, "zones/us-central1-a/instances", it));
    assert_eq!(server["serviceAccounts"][0]["scopes"], json!(["https://www.googleapis.com/auth/compute"]));
    assert!(worker.get("serviceAccounts").is_none() && worker["networkInterfaces"][0].get("accessConfigs").is_none());
    let told = "AUTOSCALER_ENV_VARS: os=linux;arch=amd64;\
        node_labels=node-restriction.kubernetes.io/kubeplumb-group=web,tier=web;node_taints=only=web:NoSchedule";
    let script = &cluster.infra_spec().user_data["web"];
    let metadata = [("user-data", &**script), ("startup-script", script), ("kube-env", told)];
    assert_eq!(worker["metadata"]["items"], json!(metadata.map(|(key, value)| json!({"key": key, "value": value}))));

    let [allow, deny, between] = ["allow", "deny", "between"].map(|it| read(rig, &cluster, "global/firewalls", it));
    assert_eq!(allow["sourceRanges"], json!(["198.51.100.0/24"]));
    assert!(allow["priority"].as_u64() < deny["priority"].as_u64() && deny["priority"].as_u64() < Some(1000));
    assert_eq!(allow["targetTags"][0], server["tags"]["items"][1]);
    assert_eq!([&between["sourceTags"], &between["targetTags"]], [&worker["tags"]["items"]; 2]);
    let config = cluster.driver().config(&cluster.known);
    let value = |key: &str| config.iter().find(|it| it.key == key).unwrap().value.clone().unwrap();
    assert_eq!(worker["tags"]["items"], json!([value("node-tags")]));
    for kind in ["network", "subnetwork"] {
        let link = worker["networkInterfaces"][0][kind].as_str().unwrap();
        assert!(link.ends_with(&format!("/{kind}s/{}", value(&format!("{kind}-name")))));
    }
    cluster.destroy().unwrap();
}

pub fn the_control_plane_gets_only_its_custom_role(rig: &Rig) {
    let mut cluster = rig.cluster(1, json!({}));
    cluster.build().unwrap();
    let account = read(rig, &cluster, "zones/us-central1-a/instances", "")["serviceAccounts"][0]["email"].take();
    let member = format!("serviceAccount:{}", account.as_str().unwrap());
    let rights = || serde_json::from_value::<Vec<String>>(rig.server.control("rights", json!([member]))).unwrap();
    let has = |start: &str| rights().iter().any(|right| right.starts_with(start));
    assert!(has("compute.targetPools.create") && has("compute.disks.create"));
    assert!(!has("roles/") && !has("compute.instanceTemplates") && !has("compute.instances.setMetadata"));

    // The first is from 0.2.0, and the second the operator's own.
    for role in ["roles/compute.securityAdmin", "roles/artifactregistry.reader"] {
        rig.server.control("grant", json!([member, role]));
    }
    assert_eq!(cluster.differences(), ["control-plane serviceAccount.role"]);
    cluster.provider()["volumeDriver"] = "none".into();
    cluster.build().unwrap();
    cluster.is_settled();
    assert!(!has("roles/compute") && !has("compute.disks") && has("roles/artifactregistry"));
    cluster.destroy().unwrap();
}

pub fn a_lost_zone_does_not_reset_an_autoscaled_size(rig: &Rig) {
    let cluster = rig.cluster(1, json!({"web": {"count": 3, "autoscale": {"min": 1, "max": 6}}}));
    cluster.build().unwrap();
    assert_eq!(cluster.survey().sizes["web"], 3);
    // This empties the last zone.
    rig.server.scale(&cluster.name, "web", 2);
    for (zone, size) in [("c", 2), ("a", 1), ("b", 1)] {
        let manager = format!("zones/us-central1-{zone}/instanceGroupManagers/{}-web-machines", cluster.name);
        rig.server.control("erase", json!([manager]));
        assert!(cluster.survey().is_unfinished);
        cluster.build().unwrap();
        cluster.is_settled();
        assert_eq!(cluster.survey().sizes["web"], size, "without zone {zone}");
    }
    cluster.destroy().unwrap();
}

pub fn two_clusters_share_an_existing_network_and_leave_it_as_it_was(rig: &Rig) {
    let before = rig.server.inventory();
    let [mut first, mut second] = [(); 2].map(|()| rig.cluster(1, json!({"web": {"count": 1}})));
    first.provider()["network"] = "office".into();
    refused(first.driver().check(), &["no network is called `office`", "default"]);
    let subnetwork = json!({"name": "desks", "network": format!("{NETWORKS}/office"), "ipCidrRange": "10.9.0.0/24"});
    rig.server.control("write", json!(["global/networks", {"name": "office"}]));
    rig.server.control("write", json!(["regions/us-central1/subnetworks", subnetwork]));
    refused(first.driver().check(), &["set `provider.gce.subnetwork` to `desks`"]);
    for path in ["regions/us-central1/subnetworks/desks", "global/networks/office"] {
        rig.server.control("erase", json!([path]));
    }
    first.provider()["network"] = "default".into();
    first.build().unwrap();
    first.is_settled();
    assert!(first.members("web")[0].public.is_some());
    assert_eq!(read(rig, &first, "global/firewalls", "balancers")["sourceRanges"][4], "172.31.250.0/23");

    let nat = json!({"sourceSubnetworkIpRangesToNat": "ALL_SUBNETWORKS_ALL_IP_RANGES"});
    let router = json!({"name": "office", "network": format!("{NETWORKS}/default"), "nats": [nat]});
    rig.server.control("write", json!(["regions/us-central1/routers", router]));
    second.provider()["network"] = "default".into();
    second.build().unwrap();
    assert_eq!(second.members("web")[0].public, None);
    first.destroy().unwrap();
    assert!(rig.server.inventory().iter().any(|it| it.contains("kubeplumb-proxies")));
    second.destroy().unwrap();
    rig.server.control("erase", json!(["regions/us-central1/routers/office"]));
    assert_eq!(rig.server.inventory(), before);
}

pub fn what_others_made_is_listed_and_kept(rig: &Rig) {
    let cluster = rig.cluster(1, json!({}));
    let network = format!("{}-network", cluster.name);
    rig.server.control("write", json!(["global/networks", {"name": network}]));
    refused(cluster.build(), &[&network, "another owner"]);
    cluster.destroy().unwrap();
    rig.server.control("erase", json!([format!("global/networks/{network}")]));

    cluster.build().unwrap();
    let rule = json!({
        "name": "k8s-fw-a1", "network": format!("{NETWORKS}/{network}"),
        "targetTags": [format!("{}-node", cluster.name)],
        "description": r#"{"kubernetes.io/service-name":"shop/web"}"#,
    });
    rig.server.control("write", json!(["global/firewalls", rule]));
    assert_eq!(cluster.driver().survivors().unwrap(), ["load balancer a1 of the Service shop/web"]);
    let disks = "zones/us-central1-a/disks";
    rig.server.control("write", json!([disks, {"name": "pvc-1", "labels": {"kubeplumb-cluster": cluster.name}}]));
    assert_eq!(cluster.driver().survivors().unwrap()[1], format!("disk projects/example-project/{disks}/pvc-1"));
    rig.server.control("erase", json!([format!("{disks}/pvc-1")]));
    refused(cluster.destroy(), &["k8s-fw-a1"]);
    assert_eq!(cluster.machines().len(), 1);
    rig.server.control("erase", json!(["global/firewalls/k8s-fw-a1"]));
    cluster.destroy().unwrap();
}

pub fn the_stand_in_refuses_what_the_discovery_document_does(rig: &Rig) {
    for (body, objection) in [
        (json!({"name": "a"}), ""),
        (json!({}), "body.name is required"),
        (json!({"name": "a", "colour": 1}), "body has no colour"),
        (json!({"name": "a", "mtu": "1"}), "body.mtu is no integer"),
        (json!({"name": "a", "routingConfig": {"routingMode": "X"}}), "body.routingConfig.routingMode cannot be X"),
    ] {
        assert_eq!(rig.server.control("objections", json!([NETWORKS, body])), objection);
    }
}
