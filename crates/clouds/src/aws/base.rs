//! The stack that all machines share: network, firewall, roles and the API's load balancers.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::network::{Layout, subnet_of};
use super::template::{Template, attribute};
use super::{Amazon, roles, tags};

pub const BALANCERS: [&str; 2] = ["Inside", "Outside"];
/// The security groups of a control-plane machine.
pub const CONTROL_PLANE_FIREWALLS: [&str; 2] = ["ControlPlaneNodeFirewall", "ControlPlaneFirewall"];

impl Amazon {
    pub(super) fn base_template(&self, layout: &Layout) -> Template {
        let mut template = Template::new(format!("What the machines of the cluster {} share", self.spec.name));
        template.output("Layout", &json!(json!(layout).to_string()));
        let (vpc, subnets) = if self.uses_a_network() {
            let vpc = template.parameter("Vpc", "AWS::EC2::VPC::Id");
            (vpc, template.parameter("EndpointSubnets", "List<AWS::EC2::Subnet::Id>"))
        } else {
            let subnets = layout.endpoint_zones.iter().map(|zone| json!({"Ref": subnet_of(zone, false)}));
            (self.add_network(&mut template, layout), subnets.collect())
        };
        let firewall = self.add_firewall(&mut template, &vpc);
        for name in &BALANCERS[..if layout.is_public { 2 } else { 1 }] {
            add_balancer(&mut template, name, &vpc, &subnets, &firewall);
        }
        if !self.uses_a_network() {
            template.make_after("Outside", "GatewayAttachment");
        }
        let rights = roles::control_plane(&self.spec, &vpc, layout.has_volume_rights);
        for (name, statements) in [("ControlPlane", rights), ("Worker", Vec::new())] {
            let role = template.add(&format!("{name}Role"), "IAM::Role", roles::role(statements));
            let profile = template.add(&format!("{name}Profile"), "IAM::InstanceProfile", json!({"Roles": [role]}));
            template.output(&format!("{name}Profile"), &profile);
        }
        template
    }

    pub(super) fn controllers_tag(&self) -> Value {
        json!({"Key": tags::controllers(&self.spec.name), "Value": "owned"})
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
        // Those open node ports, which must stay shut on the control plane's public addresses.
        let servers = add("ControlPlaneNodeFirewall", "The control plane", "Tags", json!([self.controllers_tag()]));
        let endpoint = add("EndpointFirewall", "The Kubernetes API", "SecurityGroupIngress", open(6443, 6443, &nodes));
        add("ControlPlaneFirewall", "The control plane", "SecurityGroupIngress", open(22, 6443, &endpoint));
        for (name, to, from) in [
            ("BetweenNodes", &nodes, &nodes),
            ("BetweenServers", &servers, &servers),
            ("NodesToServers", &servers, &nodes),
            ("ServersToNodes", &nodes, &servers),
        ] {
            let rule = json!({"GroupId": to, "SourceSecurityGroupId": from, "IpProtocol": "-1"});
            template.add(name, "EC2::SecurityGroupIngress", rule);
        }
        let rule = json!({
            "GroupId": endpoint, "SourceSecurityGroupId": servers, "IpProtocol": "tcp", "FromPort": 6443, "ToPort": 6443,
        });
        template.add("ServersToEndpoint", "EC2::SecurityGroupIngress", rule);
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
