//! The stack that all machines share: network, firewall, roles and the API's load balancers.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::template::{Template, attribute};
use super::{Amazon, roles, tags};

/// What a later edit must keep. It only grows, and the stack holds it as an output.
#[derive(Default, Serialize, Deserialize)]
pub struct Layout {
    /// By zone, in a network that kubeplumb makes.
    ranges: BTreeMap<String, Ipv4Net>,
    /// A load balancer reaches no machine outside these.
    pub endpoint_zones: BTreeSet<String>,
    pub is_public: bool,
}

pub const BALANCERS: [&str; 2] = ["Inside", "Outside"];

/// Both a resource's name and an output's.
pub fn subnet_of(zone: &str) -> String {
    format!("Subnet{}", zone.replace('-', ""))
}

impl Amazon {
    pub(super) fn grow_layout(&self, mut layout: Layout, zones: Vec<String>, is_public: bool) -> Result<Layout> {
        let whole = self.cloud.node_cidr;
        for zone in self.zones().into_iter().filter(|_| !self.uses_a_network()) {
            if !layout.ranges.contains_key(zone) {
                let free =
                    whole.subnets(whole.prefix_len() + 3)?.find(|it| !layout.ranges.values().any(|had| had == it));
                layout.ranges.insert(zone.into(), free.context("a network that kubeplumb makes has at most 8 zones")?);
            }
        }
        layout.endpoint_zones.extend(zones);
        layout.is_public |= is_public;
        Ok(layout)
    }

    pub(super) fn base_template(&self, layout: &Layout) -> Template {
        let mut template = Template::new(format!("What the machines of the cluster {} share", self.spec.name));
        template.output("Layout", &json!(json!(layout).to_string()));
        let (vpc, subnets) = if self.uses_a_network() {
            let vpc = template.parameter("Vpc", "AWS::EC2::VPC::Id");
            (vpc, template.parameter("EndpointSubnets", "List<AWS::EC2::Subnet::Id>"))
        } else {
            let subnets = layout.endpoint_zones.iter().map(|zone| json!({"Ref": subnet_of(zone)}));
            (self.add_network(&mut template, layout), subnets.collect())
        };
        let firewall = self.add_firewall(&mut template, &vpc);
        for name in &BALANCERS[..if layout.is_public { 2 } else { 1 }] {
            add_balancer(&mut template, name, &vpc, &subnets, &firewall);
        }
        if !self.uses_a_network() {
            template.make_after("Outside", "GatewayAttachment");
        }
        for (name, statements) in [("ControlPlane", roles::control_plane(&self.spec, &vpc)), ("Worker", Vec::new())] {
            let role = template.add(&format!("{name}Role"), "IAM::Role", roles::role(statements));
            let profile = template.add(&format!("{name}Profile"), "IAM::InstanceProfile", json!({"Roles": [role]}));
            template.output(&format!("{name}Profile"), &profile);
        }
        template
    }

    fn controllers_tag(&self) -> Value {
        json!({"Key": tags::controllers(&self.spec.name), "Value": "owned"})
    }

    fn add_network(&self, template: &mut Template, layout: &Layout) -> Value {
        // That rule is against naming zones, which the spec does on purpose.
        template.0["Metadata"] = json!({"cfn-lint": {"config": {"ignore_checks": ["W3010"]}}});
        let name = json!({"Key": "Name", "Value": self.spec.name});
        let vpc = json!({
            "CidrBlock": self.cloud.node_cidr, "EnableDnsSupport": true, "EnableDnsHostnames": true, "Tags": [name],
        });
        let vpc = template.add("Network", "EC2::VPC", vpc);
        template.output("Network", &vpc);
        let gateway = template.add("Gateway", "EC2::InternetGateway", json!({"Tags": [name]}));
        template.add(
            "GatewayAttachment",
            "EC2::VPCGatewayAttachment",
            json!({"VpcId": vpc, "InternetGatewayId": gateway}),
        );
        let table = template.add("Routes", "EC2::RouteTable", json!({"VpcId": vpc, "Tags": [self.controllers_tag()]}));
        let way_out = json!({"RouteTableId": table, "DestinationCidrBlock": "0.0.0.0/0", "GatewayId": gateway});
        template.add("WayOut", "EC2::Route", way_out);
        template.make_after("WayOut", "GatewayAttachment");
        for (zone, range) in &layout.ranges {
            let tags = json!([
                {"Key": "Name", "Value": format!("{}-{zone}", self.spec.name)},
                {"Key": "kubernetes.io/role/elb", "Value": "1"},
                {"Key": "kubernetes.io/role/internal-elb", "Value": "1"},
                self.controllers_tag(),
            ]);
            let name = subnet_of(zone);
            let subnet = json!({"VpcId": vpc, "AvailabilityZone": zone, "CidrBlock": range, "Tags": tags});
            let subnet = template.add(&name, "EC2::Subnet", subnet);
            let routes = json!({"SubnetId": subnet, "RouteTableId": table});
            template.add(&format!("{name}Routes"), "EC2::SubnetRouteTableAssociation", routes);
            template.output(&name, &subnet);
        }
        vpc
    }

    /// Gives the load balancers' group.
    fn add_firewall(&self, template: &mut Template, vpc: &Value) -> Value {
        let mut add = |name: &str, purpose: &str, key: &str, value: Value| {
            template.add(name, "EC2::SecurityGroup", json!({"GroupDescription": purpose, "VpcId": vpc, key: value}));
            template.output(name, &attribute(name, "GroupId"));
            attribute(name, "GroupId")
        };
        let open = |port: u16, group_port: u16, group: &Value| {
            let ranges: BTreeSet<_> = self.cloud.allow_from.iter().collect();
            let rule =
                |port, key: &str, source| json!({"IpProtocol": "tcp", "FromPort": port, "ToPort": port, key: source});
            let rules = ranges.into_iter().map(|range| rule(port, "CidrIp", json!(range)));
            rules.chain([rule(group_port, "SourceSecurityGroupId", group.clone())]).collect::<Value>()
        };
        // The controller wants its tag on exactly one group of a machine, and adds rules of its own to that one.
        let nodes = add("NodeFirewall", "Every node", "Tags", json!([self.controllers_tag()]));
        let endpoint = add("EndpointFirewall", "The Kubernetes API", "SecurityGroupIngress", open(6443, 6443, &nodes));
        add("ControlPlaneFirewall", "The control plane", "SecurityGroupIngress", open(22, 6443, &endpoint));
        let between = json!({"GroupId": nodes, "SourceSecurityGroupId": nodes, "IpProtocol": "-1"});
        template.add("BetweenNodes", "EC2::SecurityGroupIngress", between);
        endpoint
    }
}

fn add_balancer(template: &mut Template, name: &str, vpc: &Value, subnets: &Value, firewall: &Value) {
    let balancer = json!({
        "Type": "network",
        "Scheme": if name == "Inside" { "internal" } else { "internet-facing" },
        "Subnets": subnets,
        "SecurityGroups": [firewall],
        "LoadBalancerAttributes": [{"Key": "load_balancing.cross_zone.enabled", "Value": "true"}],
    });
    let balancer = template.add(name, "ElasticLoadBalancingV2::LoadBalancer", balancer);
    let targets = json!({
        "VpcId": vpc, "Protocol": "TCP", "Port": 6443, "TargetType": "instance",
        "HealthCheckProtocol": "HTTPS", "HealthCheckPath": "/readyz", "HealthCheckIntervalSeconds": 10,
        "HealthCheckTimeoutSeconds": 5, "HealthyThresholdCount": 2, "UnhealthyThresholdCount": 2,
        // With its client's address kept, a machine that is sent to itself never gets an answer.
        "TargetGroupAttributes": [{"Key": "preserve_client_ip.enabled", "Value": "false"}],
    });
    let targets = template.add(&format!("{name}Targets"), "ElasticLoadBalancingV2::TargetGroup", targets);
    let listener = json!({
        "LoadBalancerArn": balancer, "Protocol": "TCP", "Port": 6443,
        "DefaultActions": [{"Type": "forward", "TargetGroupArn": targets}],
    });
    template.add(&format!("{name}Listener"), "ElasticLoadBalancingV2::Listener", listener);
    template.output(name, &attribute(name, "DNSName"));
    template.output(&format!("{name}Targets"), &targets);
}
