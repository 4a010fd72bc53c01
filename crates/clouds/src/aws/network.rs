//! The VPC that kubeplumb makes: in each zone a public subnet, and for workers a private one behind a NAT gateway.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::stacks::Stack;
use super::template::{Template, attribute};
use super::{Amazon, stack_name};

/// The least that a load balancer takes.
const SMALLEST_PREFIX: u8 = 27;

/// What a later edit must keep. Its subnets only grow, and the shared stack holds it as an output.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Layout {
    /// The public subnets, by zone.
    ranges: BTreeMap<String, Ipv4Net>,
    private_ranges: BTreeMap<String, Ipv4Net>,
    /// A load balancer reaches no machine outside these.
    pub endpoint_zones: BTreeSet<String>,
    pub is_public: bool,
    pub has_private_workers: bool,
    pub has_volume_rights: bool,
}

impl Layout {
    pub fn of(base: &Stack) -> Result<Self> {
        Ok(serde_json::from_str(base.output("Layout")?)?)
    }

    fn free_range(&self, whole: Ipv4Net, prefix: u8) -> Result<Ipv4Net> {
        let taken = || self.ranges.values().chain(self.private_ranges.values());
        let free = whole.subnets(prefix)?.find(|it| !taken().any(|had| had.contains(it) || it.contains(had)));
        free.with_context(|| format!("`nodeCIDR` ({whole}) has no room for another subnet; list fewer zones"))
    }
}

/// Both a resource's name and an output's.
pub fn subnet_of(zone: &str, is_private: bool) -> String {
    format!("{}Subnet{}", if is_private { "Private" } else { "" }, zone.replace('-', ""))
}

pub fn kind_of_subnets(is_private: bool) -> String {
    if is_private { "private" } else { "public" }.into()
}

impl Amazon {
    /// Unless the spec says, a cluster keeps what it has.
    pub(super) fn wants_private_workers(&self, had: Option<&Layout>) -> bool {
        let kept = had.is_none_or(|had| had.has_private_workers);
        !self.uses_a_network() && self.section.has_private_workers.unwrap_or(kept)
    }

    pub(super) fn grow_layout(&self, had: Option<Layout>, zones: Vec<String>, is_public: bool) -> Result<Layout> {
        let has_private_workers = self.wants_private_workers(had.as_ref());
        let has_volume_rights = self.has_volume_driver();
        let mut layout = Layout { has_private_workers, has_volume_rights, ..had.unwrap_or_default() };
        let whole = self.cloud.node_cidr;
        let eighth = whole.prefix_len() + 3;
        let public = if has_private_workers { (eighth + 2).min(SMALLEST_PREFIX) } else { eighth };
        for zone in self.zones().into_iter().filter(|_| !self.uses_a_network()) {
            if !layout.ranges.contains_key(zone) {
                layout.ranges.insert(zone.into(), layout.free_range(whole, public)?);
            }
        }
        for zone in self.spec.groups[1..].iter().flat_map(|it| &it.order.zones).filter(|_| has_private_workers) {
            if !layout.private_ranges.contains_key(zone) {
                layout.private_ranges.insert(zone.clone(), layout.free_range(whole, eighth)?);
            }
        }
        layout.endpoint_zones.extend(zones);
        layout.is_public |= is_public;
        Ok(layout)
    }

    pub(super) fn layout(&self) -> Result<Option<Layout>> {
        let base = self.stack(&stack_name(&self.spec.name, None))?;
        base.filter(|it| it.outputs.contains_key("Layout")).as_ref().map(Layout::of).transpose()
    }

    pub(super) fn public_workers(&self) -> Result<Vec<String>> {
        let (are_public, fix) = match self.uses_a_network() {
            true => (self.existing()?.is_public, "set `loadBalancerSourceRanges` on each Service"),
            false => (
                !self.wants_private_workers(self.layout()?.as_ref()),
                "`provider.aws.workerSubnets: private` and `apply --allow-delete` move them",
            ),
        };
        let harm = "workers have public addresses, on which even an internal load balancer opens its node ports";
        Ok(Vec::from_iter(are_public.then(|| format!("{harm}; {fix}"))))
    }

    pub(super) fn add_network(&self, template: &mut Template, layout: &Layout) -> Value {
        // That rule is against naming zones, which the spec does on purpose.
        template.0["Metadata"] = json!({"cfn-lint": {"config": {"ignore_checks": ["W3010"]}}});
        let name = json!({"Key": "Name", "Value": self.spec.name});
        let vpc = json!({
            "CidrBlock": self.cloud.node_cidr, "EnableDnsSupport": true, "EnableDnsHostnames": true, "Tags": [name],
        });
        let vpc = template.add("Network", "EC2::VPC", vpc);
        template.output("Network", &vpc);
        let gateway = template.add("Gateway", "EC2::InternetGateway", json!({"Tags": [name]}));
        let attachment = json!({"VpcId": vpc, "InternetGatewayId": gateway});
        template.add("GatewayAttachment", "EC2::VPCGatewayAttachment", attachment);
        let table = self.add_routes(template, "", &vpc, ("GatewayId", gateway));
        template.make_after("WayOut", "GatewayAttachment");
        for (zone, range) in &layout.ranges {
            let public = self.add_subnet(template, (zone, false), range, &vpc, &table);
            let Some(range) = layout.private_ranges.get(zone) else { continue };
            let part = zone.replace('-', "");
            let address = format!("NatAddress{part}");
            template.add(&address, "EC2::EIP", json!({"Domain": "vpc"}));
            template.make_after(&address, "GatewayAttachment");
            let nat = json!({"SubnetId": public, "AllocationId": attribute(&address, "AllocationId")});
            let nat = template.add(&format!("Nat{part}"), "EC2::NatGateway", nat);
            let table = self.add_routes(template, &part, &vpc, ("NatGatewayId", nat));
            self.add_subnet(template, (zone, true), range, &vpc, &table);
        }
        vpc
    }

    fn add_routes(&self, template: &mut Template, part: &str, vpc: &Value, (key, gateway): (&str, Value)) -> Value {
        let table = json!({"VpcId": vpc, "Tags": [self.controllers_tag()]});
        let table = template.add(&format!("Routes{part}"), "EC2::RouteTable", table);
        let way_out = json!({"RouteTableId": table, "DestinationCidrBlock": "0.0.0.0/0", key: gateway});
        template.add(&format!("WayOut{part}"), "EC2::Route", way_out);
        table
    }

    fn add_subnet(
        &self,
        template: &mut Template,
        (zone, is_private): (&str, bool),
        range: &Ipv4Net,
        vpc: &Value,
        table: &Value,
    ) -> Value {
        let title = format!("{}-{zone}{}", self.spec.name, if is_private { "-private" } else { "" });
        // The controller puts load balancers of both kinds into the subnets that have these.
        let roles = ["elb", "internal-elb"].into_iter().filter(|_| !is_private);
        let roles = roles.map(|role| json!({"Key": format!("kubernetes.io/role/{role}"), "Value": "1"}));
        let tags = [json!({"Key": "Name", "Value": title})].into_iter().chain(roles).chain([self.controllers_tag()]);
        let subnet =
            json!({"VpcId": vpc, "AvailabilityZone": zone, "CidrBlock": range, "Tags": Value::from_iter(tags)});
        let name = subnet_of(zone, is_private);
        let subnet = template.add(&name, "EC2::Subnet", subnet);
        let routes = json!({"SubnetId": subnet, "RouteTableId": table});
        template.add(&format!("{name}Routes"), "EC2::SubnetRouteTableAssociation", routes);
        template.output(&name, &subnet);
        subnet
    }
}
