use serde_json::{Value, json};

use crate::cluster::{Cluster, Rig, refused};
use crate::stand_ins::aws::Aws;

pub fn rig(aws: Aws) -> Rig {
    Rig {
        driver: kubeplumb_clouds::aws::driver,
        provider: aws.provider(),
        defaults: aws.defaults(),
        other_machine: json!({"type": "m6i.large", "image": "debian-13"}),
        fragile: ["Listener", "LaunchTemplate"],
        server: aws.0,
    }
}

/// Through boto3.
fn call(rig: &Rig, service: &str, action: &str, arguments: Value) -> Value {
    rig.server.control("call", json!([service, action, arguments]))
}

fn ec2(rig: &Rig, action: &str, arguments: Value) -> Value {
    call(rig, "ec2", action, arguments)
}

fn describe(rig: &Rig, cluster: &Cluster, group: &str) -> Value {
    let found = ec2(rig, "describe_instances", json!({"InstanceIds": [cluster.members(group)[0].id]}));
    found["Reservations"][0]["Instances"][0].clone()
}

fn tag<'a>(resource: &'a Value, key: &str) -> Option<&'a str> {
    resource["Tags"].as_array()?.iter().find(|tag| tag["Key"] == key)?["Value"].as_str()
}

#[track_caller]
fn all(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

pub fn machines_are_fenced_and_tagged(rig: &Rig) {
    let web = json!({"autoscale": {"min": 1, "max": 2}, "labels": {"tier": "web"}, "taints": ["only=web:NoSchedule"]});
    let mut cluster = rig.cluster(1, json!({"web": web}));
    cluster.provider()["allowFrom"] = "198.51.100.0/24".into();
    cluster.build().unwrap();
    assert_eq!(cluster.members("web")[0].public, None);
    let cluster_tag = format!("kubernetes.io/cluster/{}", cluster.name);
    for (group, open) in [("control-plane", json!([[22, "198.51.100.0/24"]])), ("web", json!([]))] {
        let server = describe(rig, &cluster, group);
        assert_eq!(tag(&server, &cluster_tag), Some("owned"));
        assert_eq!(server["MetadataOptions"]["HttpTokens"], "required");
        assert_eq!(server["MetadataOptions"]["HttpPutResponseHopLimit"], 1);
        let ids = Value::from_iter(all(&server["SecurityGroups"]).iter().map(|it| it["GroupId"].clone()));
        let firewalls = &ec2(rig, "describe_security_groups", json!({"GroupIds": ids}))["SecurityGroups"];
        assert_eq!(all(firewalls).iter().filter_map(|it| tag(it, &cluster_tag)).count(), 1);
        let rules = all(firewalls).iter().flat_map(|it| all(&it["IpPermissions"]));
        let ranges =
            rules.flat_map(|rule| all(&rule["IpRanges"]).iter().map(|it| json!([rule["ToPort"], it["CidrIp"]])));
        assert_eq!(Value::from_iter(ranges), open);
    }
    let groups = &call(rig, "autoscaling", "describe_auto_scaling_groups", json!({}))["AutoScalingGroups"];
    let group = all(groups).iter().find(|it| tag(it, &cluster_tag).is_some()).unwrap();
    assert_eq!(tag(group, "k8s.io/cluster-autoscaler/node-template/label/tier"), Some("web"));
    assert_eq!(tag(group, "k8s.io/cluster-autoscaler/node-template/taint/only"), Some("web:NoSchedule"));
    assert_eq!(group["SuspendedProcesses"][0]["ProcessName"], "AZRebalance");

    let by_hand = json!({"AutoScalingGroupName": group["AutoScalingGroupName"], "ForceDelete": true});
    call(rig, "autoscaling", "delete_auto_scaling_group", by_hand);
    cluster.build().unwrap();
    assert_eq!(cluster.members("web").len(), 1);
    cluster.destroy().unwrap();
}

pub fn workers_are_private_unless_the_cluster_has_or_asks_for_public_ones(rig: &Rig) {
    let before = rig.server.inventory();
    let mut cluster = rig.cluster(1, json!({"web": {"count": 1}}));
    assert_eq!(cluster.driver().cautions().unwrap(), [""; 0]);
    cluster.provider()["workerSubnets"] = "public".into();
    cluster.build().unwrap();
    cluster.provider().as_object_mut().unwrap().remove("workerSubnets");
    cluster.is_settled();
    assert!(cluster.driver().cautions().unwrap()[0].contains("workerSubnets: private"));
    let public = cluster.members("web").remove(0);
    assert!(public.public.is_some());

    // The controller opens node ports in the workers' group, which 0.2.0 gave the control plane too.
    let firewalls = |group| describe(rig, &cluster, group)["SecurityGroups"].clone();
    let (own, workers) = (firewalls("control-plane"), firewalls("web")[0].clone());
    assert!(!all(&own).contains(&workers));
    let server = &cluster.members("control-plane")[0].id;
    let attach = |ids: Value| ec2(rig, "modify_instance_attribute", json!({"InstanceId": server, "Groups": ids}));
    let vpc = &describe(rig, &cluster, "control-plane")["VpcId"];
    let operators = json!({"GroupName": "monitoring", "Description": "by hand", "VpcId": vpc});
    let operators = &ec2(rig, "create_security_group", operators)["GroupId"];
    attach(json!([workers["GroupId"], operators]));
    assert!(cluster.survey().is_unfinished);

    cluster.provider()["workerSubnets"] = "private".into();
    assert_eq!(cluster.differences(), [" provider.aws.workerSubnets"]);
    assert_eq!(cluster.outdated(), ["web provider.aws.workerSubnets"]);
    cluster.build().unwrap();
    cluster.remove(&public);
    cluster.build().unwrap();
    cluster.is_settled();
    let ids = |firewalls: &Value| Vec::from_iter(all(firewalls).iter().map(|it| it["GroupId"].clone()));
    let now = ids(&describe(rig, &cluster, "control-plane")["SecurityGroups"]);
    assert_eq!(now, [ids(&own), vec![operators.clone()]].concat());
    attach(ids(&own).into());
    ec2(rig, "delete_security_group", json!({"GroupId": operators}));
    assert_eq!((cluster.members("web")[0].public, cluster.outdated()), (None, vec![]));
    let subnet = json!([{"Name": "association.subnet-id", "Values": [describe(rig, &cluster, "web")["SubnetId"]]}]);
    let routes = &ec2(rig, "describe_route_tables", json!({"Filters": subnet}))["RouteTables"][0]["Routes"];
    let way_out = all(routes).iter().find(|route| route["DestinationCidrBlock"] == "0.0.0.0/0").unwrap();
    assert!(way_out["NatGatewayId"].is_string(), "{way_out}");
    cluster.destroy().unwrap();
    assert_eq!(rig.server.inventory(), before);
}

pub fn an_existing_network_is_used_and_kept(rig: &Rig) {
    let named = |kind: &str, name: &str| json!([{"ResourceType": kind, "Tags": [{"Key": "Name", "Value": name}]}]);
    let vpc = json!({"CidrBlock": "172.20.0.0/16", "TagSpecifications": named("vpc", "office")});
    let vpc = &ec2(rig, "create_vpc", vpc)["Vpc"]["VpcId"];
    let subnets = [(1, 'a', "twin"), (2, 'a', "twin"), (3, 'b', "single")].map(|(number, zone, name)| {
        let subnet = json!({
            "VpcId": vpc, "CidrBlock": format!("172.20.{number}.0/24"),
            "AvailabilityZone": format!("us-east-1{zone}"), "TagSpecifications": named("subnet", name),
        });
        ec2(rig, "create_subnet", subnet)["Subnet"]["SubnetId"].as_str().unwrap().to_owned()
    });
    let before = rig.server.inventory();
    let mut cluster = rig.cluster(1, json!({"web": {"count": 2}}));
    cluster.provider()["vpc"] = "office".into();
    refused(cluster.driver().check(), &[&subnets[0], &subnets[1], "in us-east-1c", "there is no subnet"]);
    cluster.spec["defaults"].as_object_mut().unwrap().remove("zones");
    cluster.provider()["subnets"] = json!(["twin", "single"]);
    refused(cluster.driver().check(), &["more than one subnet is called `twin`", &subnets[0], &subnets[1]]);
    cluster.provider()["subnets"] = json!([subnets[1], "single"]);
    let mut overlapping = cluster.clone();
    overlapping.spec["network"] = json!({"podCIDR": "172.20.0.0/16"});
    refused(overlapping.driver().check(), &["podCIDR", "overlaps"]);

    cluster.build().unwrap();
    cluster.is_settled();
    let mut places: Vec<_> = cluster.machines().iter().map(|it| (it.private.octets()[2], it.public)).collect();
    places.sort();
    assert_eq!(places, [(2, None), (2, None), (3, None)]);
    assert_eq!(cluster.survey().endpoint.unwrap().outside, None);
    cluster.destroy().unwrap();
    assert_eq!(rig.server.inventory(), before);
}

pub fn what_workloads_made_is_listed_and_kept(rig: &Rig) {
    let cluster = rig.cluster(1, json!({}));
    cluster.build().unwrap();
    let tags = json!([
        {"Key": format!("kubernetes.io/cluster/{}", cluster.name), "Value": "owned"},
        {"Key": "kubernetes.io/service-name", "Value": "shop/web"},
    ]);
    let server = describe(rig, &cluster, "control-plane");
    let (subnets, firewalls) = (json!([server["SubnetId"]]), json!([server["SecurityGroups"][0]["GroupId"]]));
    let balancer = json!({"Name": "a1", "Type": "network", "Subnets": subnets, "Tags": tags});
    let arn = &call(rig, "elbv2", "create_load_balancer", balancer)["LoadBalancers"][0]["LoadBalancerArn"];
    let listeners = json!([{"Protocol": "TCP", "LoadBalancerPort": 80, "InstancePort": 30080}]);
    let classic = json!({
        "LoadBalancerName": "a2", "Listeners": listeners, "Subnets": subnets, "SecurityGroups": firewalls, "Tags": tags,
    });
    call(rig, "elb", "create_load_balancer", classic);
    let tags = json!([{"ResourceType": "volume", "Tags": tags}]);
    let volume =
        ec2(rig, "create_volume", json!({"AvailabilityZone": "us-east-1a", "Size": 1, "TagSpecifications": tags}));
    let volume = format!("volume {}", volume["VolumeId"].as_str().unwrap());
    let lines = ["load balancer a1 of the Service shop/web", "load balancer a2 of the Service shop/web", &volume];
    assert_eq!(cluster.driver().survivors().unwrap(), lines);

    refused(cluster.destroy(), &lines[..2]);
    assert_eq!(cluster.machines().len(), 1);
    call(rig, "elbv2", "delete_load_balancer", json!({"LoadBalancerArn": arn}));
    call(rig, "elb", "delete_load_balancer", json!({"LoadBalancerName": "a2"}));
    cluster.destroy().unwrap();
    assert_eq!(cluster.driver().survivors().unwrap(), [volume]);
}

pub fn credentials_of_another_account_are_refused(rig: &Rig) {
    let mut cluster = rig.cluster(1, json!({}));
    cluster.known = cluster.driver().complete().unwrap();
    cluster.driver().check().unwrap();
    cluster.known.0.insert("account".into(), "999999999999".into());
    for result in [cluster.build(), cluster.destroy(), cluster.driver().survey().map(drop)] {
        refused(result, &["999999999999", "123456789012"]);
    }
}

/// It comes last, so that it sees what the others have sent.
pub fn cfn_lint_passes_every_template(rig: &Rig) {
    let cluster = rig.cluster(1, json!({"web": {"count": 1}}));
    let rendered = cluster.driver().template(&cluster.infra_spec()).unwrap();
    let mut templates: Vec<_> = rendered["Stacks"].as_object().unwrap().values().map(Value::to_string).collect();
    templates.push(templates[0].replace("EnableDnsSupport", "Misspelt"));
    let findings = rig.server.control("lint", json!(templates));
    assert!(matches!(all(&findings), [only] if only.to_string().contains("Misspelt")), "{findings:#}");
}
