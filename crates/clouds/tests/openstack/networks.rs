use kubeplumb_clouds::InfraStatus;
use serde_json::{Value, json};

use crate::stand_ins::openstack::{NEUTRON, NOVA, OCTAVIA, OpenStack, text};
use crate::support::{Cluster, assert_refused, wait_until};

pub fn an_existing_network_is_used_and_left(cloud: &OpenStack) {
    let mut cluster = Cluster::new(cloud, "lodger");
    cluster.spec["provider"]["openstack"]["allowFrom"] = json!(["203.0.113.0/24"]);
    cluster.spec["nodeGroups"] = json!({"idle": {"count": 0}});
    assert_eq!(cluster.driver().survey().unwrap(), InfraStatus::default());
    let template = cluster.driver().template(&cluster.infra_spec()).unwrap();
    cloud.demo.send("POST", &format!("{}/stacks/preview", cloud.heat()), template).unwrap();
    cluster.build().unwrap();
    let status = cluster.driver().survey().unwrap();
    let server = &cluster.reported(cloud)["control-plane-1"];
    let endpoint = status.endpoint.clone().unwrap();
    assert_eq!(endpoint.inside, format!("{}:6443", server.private));
    assert_eq!(endpoint.outside, Some(format!("{}:6443", server.public.unwrap())));
    assert_eq!((status.instances[0].private, status.instances[0].public), (Some(server.private), server.public));
    assert_eq!(status.sizes, [("idle".into(), 0)].into());
    assert_eq!(ingress(cloud, "lodger-control-plane"), ["tcp 22-22 203.0.113.0/24", "tcp 6443-6443 203.0.113.0/24"]);
    assert_eq!(ingress(cloud, "lodger-nodes"), ["own", "tcp 30000-32767 10.0.0.0/24", "udp 30000-32767 10.0.0.0/24"]);

    let stranger = Cluster { owner: "stranger", ..cluster.clone() };
    for result in [stranger.driver().check(), stranger.build(), stranger.driver().destroy(&|_| ())] {
        assert_refused(result, &["`lodger` that is not this cluster's"]);
    }
    assert_eq!(cloud.stack_status("lodger").unwrap(), "CREATE_COMPLETE");

    // The server is deleted behind the stack's back, while the spec drops a group and changes the firewall.
    cloud.demo.send("DELETE", &format!("{NOVA}/servers/{}", server.instance_id), Value::Null).unwrap();
    wait_until("the server to go", || cluster.own(cloud.servers()).is_empty());
    let bereft = cluster.driver().survey().unwrap();
    assert!(bereft.instances.is_empty() && bereft.is_unfinished);
    cluster.spec["nodeGroups"] = json!({});
    cluster.spec["provider"]["openstack"]["allowFrom"] = json!(["192.0.2.0/24"]);
    assert_eq!(cluster.differences(), ["/provider.openstack.allowFrom"]);
    cluster.build().unwrap();
    let mended = cluster.driver().survey().unwrap();
    assert_eq!((&mended.endpoint, mended.sizes.len()), (&status.endpoint, 0));
    assert_eq!(cluster.reported(cloud)["control-plane-1"].public, server.public);
    assert_eq!(ingress(cloud, "lodger-control-plane"), ["tcp 22-22 192.0.2.0/24", "tcp 6443-6443 192.0.2.0/24"]);

    let subnet = cloud.subnet_id("magnum-subnet");
    cluster.destroy(cloud);
    assert_eq!(cloud.subnet_id("magnum-subnet"), subnet);
}

pub fn octavia_balances_several_control_plane_machines(cloud: &OpenStack) {
    let mut cluster = Cluster::new(cloud, "balanced");
    cluster.spec["provider"] = json!({"openstack": {
        "region": "RegionTwo", "nodeCIDR": "10.9.0.0/24", "dnsNameservers": ["192.0.2.53"], "allowFrom": ["203.0.113.0/24"],
    }});
    cluster.spec["controlPlane"] = json!({"count": 3, "zones": ["az1", "az2"]});
    cluster.driver().check().unwrap();
    cluster.found = cluster.driver().complete().unwrap();
    assert_eq!(cluster.config()["subnet-id"], None);
    cluster.build().unwrap();
    cluster.found = cluster.driver().complete().unwrap();
    let subnet = cloud.subnet_id("balanced");
    assert_eq!(cluster.config()["subnet-id"].as_ref(), Some(&subnet));
    assert_eq!(cluster.config()["enabled"].as_deref(), Some("true"));
    assert_eq!(
        cloud.demo.get(&format!("{NEUTRON}/subnets/{subnet}"))["subnet"]["dns_nameservers"],
        json!(["192.0.2.53"])
    );

    let only = |kind: &str| cluster.own(cloud.demo.list(&format!("{OCTAVIA}/lbaas/{kind}"), kind)).remove(0);
    let endpoint = cluster.driver().survey().unwrap().endpoint.unwrap();
    assert_eq!(endpoint.inside, format!("{}:6443", text(&only("loadbalancers")["vip_address"])));
    assert!(endpoint.outside.unwrap().starts_with("198.51.100."));
    assert_eq!(
        sorted(only("listeners")["allowed_cidrs"].as_array().unwrap().iter().map(text)),
        ["10.9.0.0/24", "203.0.113.0/24"]
    );
    assert_eq!(only("listeners")["timeout_client_data"], 3_600_000);
    let monitor = only("pools")["healthmonitor_id"].take();
    let monitor = &cloud.demo.get(&format!("{OCTAVIA}/lbaas/healthmonitors/{}", text(&monitor)))["healthmonitor"];
    assert_eq!([&monitor["type"], &monitor["url_path"]], ["HTTPS", "/readyz"]);
    // Nova links no next page of these.
    let page = |offset| cloud.demo.list(&format!("{NOVA}/os-server-groups?offset={offset}"), "server_groups");
    let apart = cluster.own((0..12).flat_map(page).collect()).remove(0);
    assert_eq!((&apart["policies"], apart["members"].as_array().unwrap().len()), (&json!(["soft-anti-affinity"]), 3));
    assert_eq!(cluster.config()["lb-provider"].as_deref(), Some("no_balancers"));
    // This Octavia refuses access rules.
    assert_eq!(cluster.found.0["reach"], "all");

    let group =
        &cloud.demo.list(&format!("{NEUTRON}/security-groups?name=balanced-control-plane"), "security_groups")[0];
    let rule = json!({"security_group_rule": {"security_group_id": group["id"], "direction": "ingress"}});
    let listener = format!("{OCTAVIA}/lbaas/listeners/{}", text(&only("listeners")["id"]));
    for (method, url, by_hand) in [
        ("POST", format!("{NEUTRON}/security-group-rules"), rule),
        ("PUT", listener, json!({"listener": {"allowed_cidrs": []}})),
    ] {
        cloud.demo.send(method, &url, by_hand).unwrap();
        wait_until("Octavia", || only("loadbalancers")["provisioning_status"] == "ACTIVE");
        assert_eq!(cluster.differences(), ["/provider.openstack.allowFrom"]);
        cluster.build().unwrap();
        assert_eq!(cluster.differences(), [""; 0]);
    }
    let inspected = cluster.driver().inspect().unwrap();
    assert!(inspected.len() == 3 && inspected.iter().all(|it| it.settings.len() == 3 && it.differences().count() == 0));
    let mut edited = cluster.clone();
    edited.spec["defaults"]["machine"]["image"] = "debian-13".into();
    edited.spec["controlPlane"]["zones"] = "az1".into();
    let outdated = Vec::from_iter(edited.driver().inspect().unwrap().iter().map(|it| it.differences().count()));
    assert_eq!(outdated.iter().sum::<usize>(), 4, "{outdated:?}");

    let members_are_the_servers = |count| {
        let members =
            cloud.demo.list(&format!("{OCTAVIA}/lbaas/pools/{}/members", text(&only("pools")["id"])), "members");
        let servers = sorted(cluster.reported(cloud).values().map(|it| it.private.to_string()));
        assert_eq!((sorted(members.iter().map(|it| text(&it["address"]))), count), (servers, members.len()));
    };
    members_are_the_servers(3);
    let servers = cluster.reported(cloud);
    assert_eq!(Vec::from_iter(servers.values().map(|it| &it.zone)), ["az1", "az2", "az1"]);
    let second = cluster.instance("control-plane-2");
    assert_eq!(second.public.unwrap(), servers["control-plane-2"].public.unwrap());
    cluster.remove(&second);
    members_are_the_servers(2);

    let theirs =
        json!({"name": "kube_service_balanced_default_web", "vip_subnet_id": cloud.subnet_id("magnum-subnet")});
    let theirs =
        cloud.demo.send("POST", &format!("{OCTAVIA}/lbaas/loadbalancers"), json!({"loadbalancer": theirs})).unwrap();
    let line = format!("load balancer kube_service_balanced_default_web ({})", text(&theirs["loadbalancer"]["id"]));
    assert_eq!(cluster.driver().survivors().unwrap(), [line]);
    cluster.destroy(cloud);
}

pub fn a_provider_network_gets_internal_load_balancers(cloud: &OpenStack) {
    let mut cluster = Cluster::new(cloud, "direct");
    let mut internal_on = |network: &str| {
        cluster.spec["provider"] = json!({"openstack": {"network": network}});
        cluster.found = cluster.driver().find().unwrap();
        cluster.config().remove("internal-lb").flatten()
    };
    assert_eq!(internal_on("magnum-net"), None);
    assert_eq!(internal_on("public").as_deref(), Some("true"));
}

pub fn what_cannot_be_built_is_refused_with_every_cause(cloud: &OpenStack) {
    let mut cluster = Cluster::new(cloud, "refused");
    cluster.spec["controlPlane"]["count"] = 3.into();
    for result in [cluster.driver().check(), cluster.build()] {
        assert_refused(result, &["3 control-plane machines need a load balancer"]);
    }
    cluster.spec["controlPlane"]["count"] = 1.into();
    cluster.script = "#".repeat(49_150);
    assert_refused(cluster.build(), &["Nova takes 49149"]);

    cluster.spec["network"] = json!({"podCIDR": "10.0.0.0/12"});
    assert_refused(cluster.driver().check(), &["`network.podCIDR` (10.0.0.0/12) overlaps the subnet"]);
    cluster.spec["network"].take();

    cluster.spec["provider"] = json!({"openstack": {
        "region": "RegionTwo", "subnet": "twin", "keypair": "lost", "externalNetwork": "magnum-net", "volumeDriver": "cinder",
    }});
    cluster.spec["defaults"] =
        json!({"zones": ["az3"], "machine": {"type": "tiny", "image": "plan9", "dataVolume": "1Gi"}});
    let causes = [
        "more than one IPv4 subnet is called `twin`",
        "candidates: testkey",
        "no external network is called `magnum-net`; candidates: public",
        "volumeDriver`: RegionTwo has no Cinder",
        "`machine.dataVolume` is a Cinder volume",
        "candidates: az1, az2",
        // These come on different pages.
        "m1.small",
        "m1.large",
        "m1.vast",
        "debian-12",
        "debian-13",
    ];
    assert_refused(cluster.driver().check(), &causes);
    cluster.spec["provider"] = json!({"openstack": {"region": "Atlantis"}});
    assert_refused(cluster.driver().check(), &["candidates: RegionOne, RegionTwo"]);
    assert_eq!(cloud.stack_status("refused"), None);
}

fn ingress(cloud: &OpenStack, group: &str) -> Vec<String> {
    let group = cloud.demo.list(&format!("{NEUTRON}/security-groups?name={group}"), "security_groups").remove(0);
    let rules = group["security_group_rules"].as_array().unwrap().iter().filter(|it| it["direction"] == "ingress");
    sorted(rules.map(|it| match it["protocol"].as_str() {
        None if it["remote_group_id"] == group["id"] => "own".into(),
        protocol => {
            format!(
                "{} {}-{} {}",
                protocol.unwrap(),
                it["port_range_min"],
                it["port_range_max"],
                text(&it["remote_ip_prefix"])
            )
        }
    }))
}

fn sorted(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut texts = Vec::from_iter(texts);
    texts.sort();
    texts
}
