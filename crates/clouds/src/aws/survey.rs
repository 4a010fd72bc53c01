//! Reading what the cluster has.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use kubeplumb_spec::{Bounds, CONTROL_PLANE_GROUP};
use serde_json::{Value, json};

use super::api::{BALANCING, EC2, SCALING};
use super::base::BALANCERS;
use super::machines::DATA_DEVICE;
use super::network::{Layout, kind_of_subnets};
use super::stacks::Stack;
use super::tags::{self, Tags, filter};
use super::{Amazon, stack_name};
use crate::fields::Fields;
use crate::groups::{Offer, listed};
use crate::{Comparison, Endpoint, InfraSpec, InfraStatus, Instance, name_prefix};

/// An EC2 instance, as AWS describes it.
pub struct Server(pub Value);

impl Server {
    pub fn id(&self) -> &str {
        self.0.text("instanceId")
    }

    pub fn state(&self) -> &str {
        self.0["instanceState"].text("name")
    }

    pub fn is_ending(&self) -> bool {
        matches!(self.state(), "shutting-down" | "terminated")
    }

    pub fn tag(&self, key: &str) -> String {
        tags::read(&self.0).remove(key).unwrap_or_default()
    }

    pub fn zone(&self) -> &str {
        self.0["placement"].text("availabilityZone")
    }

    pub fn instance(&self, cluster: &str) -> Instance {
        let group = self.tag(tags::GROUP);
        let name = match &*group {
            CONTROL_PLANE_GROUP => self.tag("Name"),
            _ => name_prefix(cluster, &group) + self.id().trim_start_matches("i-"),
        };
        let address = |key| self.0.text(key).parse().ok();
        Instance {
            name,
            group,
            id: self.id().into(),
            private: address("privateIpAddress"),
            public: address("ipAddress"),
        }
    }
}

/// The control-plane machines in the security group in which the controller opens node ports.
pub fn with_workers_firewall<'a>(base: &Stack, servers: &'a [Server]) -> Vec<&'a Server> {
    let is_workers = |firewall: &Value| base.outputs.get("NodeFirewall").is_some_and(|id| firewall["groupId"] == **id);
    let servers = servers.iter().filter(|it| it.tag(tags::GROUP) == CONTROL_PLANE_GROUP && !it.is_ending());
    servers.filter(|server| server.0.list("groupSet").iter().any(is_workers)).collect()
}

/// An auto-scaling group, as AWS describes it.
pub struct Scaling(pub Value);

impl Scaling {
    pub fn name(&self) -> &str {
        self.0.text("AutoScalingGroupName")
    }

    pub fn size(&self) -> u32 {
        self.0.number("DesiredCapacity").unwrap_or(0)
    }

    pub fn bounds(&self) -> Bounds {
        Bounds { min: self.0.number("MinSize").unwrap_or(0), max: self.0.number("MaxSize").unwrap_or(0) }
    }

    pub fn has_tag(&self, key: &str) -> bool {
        tags::read(&self.0).contains_key(key)
    }

    pub fn rebalances(&self) -> bool {
        !self.0.list("SuspendedProcesses").iter().any(|it| it.text("ProcessName") == "AZRebalance")
    }

    /// The IDs of the members whose state starts so.
    pub fn members(&self, state: &str) -> impl Iterator<Item = &str> {
        let members = self.0.list("Instances").iter().filter(move |it| it.text("LifecycleState").starts_with(state));
        members.map(|it| it.text("InstanceId"))
    }

    pub fn is_short(&self) -> bool {
        self.members("InService").count() < self.size() as usize
    }
}

impl Amazon {
    pub(super) fn servers(&self, filters: &[Value]) -> Result<Vec<Server>> {
        let reservations = self.ec2("DescribeInstances", filters, "reservationSet")?;
        let mut all: Vec<_> = reservations.iter().flat_map(|it| it.list("instancesSet")).cloned().map(Server).collect();
        all.retain(|server| server.state() != "terminated");
        all.sort_by_cached_key(|it| (it.0.text("launchTime").to_owned(), it.tag("Name"), it.id().to_owned()));
        Ok(all)
    }

    pub(super) fn own_servers(&self) -> Result<Vec<Server>> {
        self.servers(&Vec::from_iter(self.marks(None).iter().map(|(key, value)| filter(&format!("tag:{key}"), value))))
    }

    pub(super) fn scaling(&self, stack: &Stack) -> Result<Option<Scaling>> {
        let Some(name) = stack.outputs.get("Scaling") else { return Ok(None) };
        let query = json!({"AutoScalingGroupNames": [name]});
        Ok(self.api()?.list(SCALING, "DescribeAutoScalingGroups", query, "AutoScalingGroups")?.pop().map(Scaling))
    }

    /// Each target group, with a running control-plane machine that it lacks.
    pub(super) fn missing_targets(&self, base: &Stack, servers: &[Server]) -> Result<Vec<Value>> {
        let mut missing = Vec::new();
        for group in BALANCERS.iter().filter_map(|name| base.outputs.get(&format!("{name}Targets"))) {
            let query = json!({"TargetGroupArn": group});
            let has = self.api()?.list(BALANCING, "DescribeTargetHealth", query, "TargetHealthDescriptions")?;
            let lacks = (servers.iter())
                .filter(|it| it.tag(tags::GROUP) == CONTROL_PLANE_GROUP && it.state() == "running")
                .filter(|server| !has.iter().any(|it| it["Target"].text("Id") == server.id()));
            missing.extend(lacks.map(|it| json!({"TargetGroupArn": group, "Targets": [{"Id": it.id()}]})));
        }
        Ok(missing)
    }

    pub(super) fn status(&self) -> Result<InfraStatus> {
        let (stacks, servers) = (self.stacks()?, self.own_servers()?);
        let mut status = InfraStatus { is_unfinished: !stacks.iter().all(Stack::is_sound), ..InfraStatus::default() };
        let mut leaving = BTreeSet::new();
        for stack in stacks.iter().filter(|stack| !stack.is_wrecked()) {
            if let Some(host) = stack.outputs.get("Inside") {
                let outside = stack.outputs.get("Outside").map(|host| format!("{}:6443", host.to_lowercase()));
                status.endpoint = Some(Endpoint { inside: format!("{}:6443", host.to_lowercase()), outside });
                status.is_unfinished |= !with_workers_firewall(stack, &servers).is_empty();
                status.is_unfinished |= !self.missing_targets(stack, &servers)?.is_empty();
            }
            if let (Some(scaling), Some(group)) = (self.scaling(stack)?, stack.tags.get(tags::GROUP)) {
                status.sizes.insert(group.clone(), scaling.size());
                status.is_unfinished |= !scaling.has_tag(tags::STARTED) || scaling.rebalances();
                status.is_unfinished |= scaling.is_short() && !scaling.has_tag(tags::AUTOSCALED);
                leaving.extend(scaling.members("Terminat").map(String::from));
            }
        }
        let staying = servers.iter().filter(|server| !server.is_ending() && !leaving.contains(server.id()));
        status.instances = staying.map(|server| server.instance(&self.spec.name)).collect();
        Ok(status)
    }

    pub(super) fn comparisons(&self, infra_spec: &InfraSpec) -> Result<Vec<Comparison>> {
        let resolved = self.resolve()?;
        let stacks = self.stacks()?;
        let stacks: BTreeMap<_, _> = stacks.iter().filter(|it| !it.is_wrecked()).map(|it| (&it.name, it)).collect();
        let stack_of = |part| stacks.get(&stack_name(&self.spec.name, part)).copied();
        let allowed = stack_of(None).map(|base| self.allowed_from(base)).transpose()?.flatten();
        let of_provider = |group: &str, key: &str, wanted, found| Comparison {
            group: group.into(),
            setting: format!("{}.{key}", self.cloud.key),
            wanted,
            found,
        };
        let mut all = vec![of_provider("", "allowFrom", listed(&self.cloud.allow_from), allowed)];
        let layout = stack_of(None).filter(|it| it.outputs.contains_key("Layout")).map(Layout::of).transpose()?;
        if !self.uses_a_network() {
            let wanted = kind_of_subnets(self.wants_private_workers(layout.as_ref()));
            let found = layout.as_ref().map(|it| kind_of_subnets(it.has_private_workers));
            all.push(of_provider("", "workerSubnets", Some(wanted), found));
        }
        let rights = |has: bool| has.then(|| "ebs".to_owned());
        let (wanted, found) = (rights(self.has_volume_driver()), layout.and_then(|it| rights(it.has_volume_rights)));
        all.extend((wanted != found).then(|| of_provider("", "volumeDriver", wanted, found)));
        let mut keypairs = Vec::new();
        for group in &self.spec.groups {
            let wanted = Offer {
                node_template: node_template(&tags::autoscalers(&self.spec.name, group)),
                ..Offer::of(group, resolved.disks[&group.name].image.as_str(), resolved.zones(group), infra_spec)
            };
            let found = stack_of(Some(&group.name)).filter(|stack| stack.outputs.contains_key("Launch"));
            let (found, keypair) = found.map(|stack| self.offer(stack)).transpose()?.unzip();
            all.extend(wanted.compare(&found.unwrap_or_default(), &group.name));
            keypairs.extend(keypair);
        }
        let keypair = keypairs.iter().find(|it| **it != resolved.keypair).or(keypairs.first()).cloned().flatten();
        if resolved.keypair.is_some() || keypair.is_some() {
            all.push(of_provider("", "keypair", resolved.keypair, keypair));
        }
        Ok(all)
    }

    fn allowed_from(&self, base: &Stack) -> Result<Option<String>> {
        let mut ranges = Vec::new();
        for id in ["ControlPlaneFirewall", "EndpointFirewall"].iter().filter_map(|name| base.outputs.get(*name)) {
            let groups = self.ec2("DescribeSecurityGroups", &[filter("group-id", id)], "securityGroupInfo")?;
            let open = groups.iter().flat_map(|it| it.list("ipPermissions")).flat_map(|rule| rule.list("ipRanges"));
            ranges.extend(open.map(|range| range.text("cidrIp").to_owned()));
        }
        Ok(listed(ranges))
    }

    /// With the key pair.
    fn offer(&self, stack: &Stack) -> Result<(Offer, Option<String>)> {
        let scaling = self.scaling(stack)?;
        let version = scaling.as_ref().map_or(stack.output("Version")?, |it| it.0["LaunchTemplate"].text("Version"));
        let query = json!({"LaunchTemplateId": stack.output("Launch")?, "LaunchTemplateVersion": [version]});
        let versions = self.api()?.call(EC2, "DescribeLaunchTemplateVersions", query)?;
        let machine = &versions["launchTemplateVersionSet"][0]["launchTemplateData"];
        let text = |key| machine[key].as_str().map(String::from);
        let gib = |is_data| {
            let mut disks = machine.list("blockDeviceMappingSet").iter();
            disks.find(|it| (it.text("deviceName") == DATA_DEVICE) == is_data)?["ebs"].number("volumeSize")
        };
        let offer = Offer {
            machine_type: text("instanceType"),
            image: text("imageId"),
            root_gib: gib(false),
            data_gib: gib(true),
            zones: match &scaling {
                Some(scaling) => scaling.0.texts("AvailabilityZones").map(String::from).collect(),
                None => stack.outputs.get("Zones").iter().flat_map(|it| it.split(',')).map(String::from).collect(),
            },
            autoscale: scaling.as_ref().filter(|it| it.has_tag(tags::AUTOSCALED)).map(Scaling::bounds),
            node_template: scaling.and_then(|it| node_template(&tags::read(&it.0))),
            user_data: Some(String::from_utf8_lossy(&BASE64_STANDARD.decode(machine.text("userData"))?).into()),
        };
        Ok((offer, text("keyName")))
    }
}

fn node_template(tags: &Tags) -> Option<String> {
    listed(tags.iter().filter_map(|(key, value)| Some(format!("{}={value}", key.strip_prefix(tags::NODE_TEMPLATE)?))))
}
