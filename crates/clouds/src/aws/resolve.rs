//! The spec's names, as the IDs that AWS has for them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use kubeplumb_spec::Group;
use serde_json::{Value, json};

use super::api::{EC2, unless};
use super::tags::{self, filter};
use super::{Amazon, stack_name};
use crate::fields::Fields;
use crate::groups::{keep_apart, root_gib};
use crate::lookup::{self, Candidate, Causes, Id, kinds};

const MOST_TAGS: usize = 40;
const LONGEST_TAG: usize = 128;

kinds!(Vpc "VPC", Subnet "subnet", Image "image", KeyPair "key pair", Zone "zone");

pub struct Disk {
    pub image: Id<Image>,
    pub root_device: String,
}

/// A network that was there before.
pub struct Existing {
    pub vpc: Id<Vpc>,
    /// By zone.
    pub subnets: BTreeMap<String, Id<Subnet>>,
    /// Whether they route to an internet gateway.
    pub is_public: bool,
}

pub struct Resolved {
    pub existing: Option<Existing>,
    /// By group.
    pub disks: BTreeMap<String, Disk>,
    pub keypair: Option<String>,
}

impl Resolved {
    pub fn zones(&self, group: &Group) -> Vec<String> {
        match &self.existing {
            Some(existing) if group.order.zones.is_empty() => existing.subnets.keys().cloned().collect(),
            _ => group.order.zones.clone(),
        }
    }
}

impl Amazon {
    pub(super) fn resolve(&self) -> Result<Resolved> {
        let mut causes = Causes::default();
        let zones = self.ec2("DescribeAvailabilityZones", &[], "availabilityZoneInfo")?;
        let existing = self.uses_a_network().then(|| causes.keep(self.existing())).flatten();
        let keypair = self.section.keypair.as_ref().and_then(|name| causes.keep(self.keypair(name)));
        let mut disks = BTreeMap::new();
        for group in &self.spec.groups {
            let of_group = || format!("the group `{}`", group.name);
            for zone in &group.order.zones {
                causes.keep(lookup::one::<Zone, _>("zones", zone, candidates(&zones, "zoneName", "zoneName")));
            }
            disks.extend(causes.keep(self.disk(group).with_context(of_group)).map(|it| (group.name.clone(), it)));
            causes.keep(self.check_type(group).with_context(of_group));
            causes.keep(check_tags(&self.spec.name, group).with_context(of_group));
            let stack = stack_name(&self.spec.name, Some(&group.name));
            causes.keep(self.stack(&stack));
        }
        causes.finish()?;
        Ok(Resolved { existing, disks, keypair })
    }

    pub(super) fn uses_a_network(&self) -> bool {
        self.section.vpc.is_some() || !self.section.subnets.is_empty()
    }

    pub(super) fn ec2(&self, action: &str, filters: &[Value], key: &str) -> Result<Vec<Value>> {
        self.api()?.list(EC2, action, json!({"Filter": filters}), key)
    }

    fn keypair(&self, written: &str) -> Result<String> {
        let pairs = candidates(&self.ec2("DescribeKeyPairs", &[], "keySet")?, "keyPairId", "keyName");
        let (_, pair) = lookup::one::<KeyPair, _>("provider.aws.keypair", written, pairs)?;
        let name = pair.text("keyName");
        ensure!(!name.contains("{{resolve:"), "CloudFormation would read the key pair `{name}` as a reference");
        Ok(name.into())
    }

    fn disk(&self, group: &Group) -> Result<Disk> {
        let written = &group.order.image;
        // Anyone may publish an image under any name, so a name is not looked for among strangers'.
        let query = match written.strip_prefix("ami-").is_some_and(|rest| rest.chars().all(|c| c.is_ascii_hexdigit())) {
            true => json!({"Filter": [filter("image-id", written)], "IncludeDeprecated": true}),
            false => json!({"Filter": [filter("name", &format!("{written}*"))], "Owner": ["self", "amazon"]}),
        };
        let images = self.api()?.list(EC2, "DescribeImages", query, "imagesSet")?;
        let (image, found) = lookup::one("machine.image", written, candidates(&images, "imageId", "name"))?;
        let root_device = found.text("rootDeviceName");
        let root = found.list("blockDeviceMapping").iter().find(|it| it.text("deviceName") == root_device);
        let needs = root.and_then(|it| it["ebs"].number("volumeSize")).unwrap_or(0);
        ensure!(root_gib(group) >= needs, "{image} needs a `machine.rootVolume` of at least {needs}Gi");
        let (has, own) = (found.text("architecture"), architecture());
        ensure!(has == own, "{image} is for {has}, and this kubeplumb, which its nodes run, is for {own}");
        Ok(Disk { image, root_device: root_device.into() })
    }

    fn check_type(&self, group: &Group) -> Result<()> {
        let name = &group.order.machine_type;
        let found = self.api()?.call(EC2, "DescribeInstanceTypes", json!({"InstanceType": [name]}));
        let found = unless(&["InvalidInstanceType"], found)?.unwrap_or_default();
        let found = found.list("instanceTypeSet").first();
        let found = found.with_context(|| format!("`machine.type`: {} has no `{name}`", self.section.region))?;
        let fits = found["processorInfo"].texts("supportedArchitectures").any(|it| it == architecture());
        ensure!(fits, "`machine.type`: {name} cannot run this kubeplumb, which is for {}", architecture());
        Ok(())
    }

    pub(super) fn existing(&self) -> Result<Existing> {
        let vpcs = self.ec2("DescribeVpcs", &[], "vpcSet")?;
        let find_vpc = |written: &str| lookup::one::<Vpc, _>("provider.aws.vpc", written, named(&vpcs, "vpcId"));
        let vpc = self.section.vpc.as_deref().map(find_vpc).transpose()?;
        let within = Vec::from_iter(vpc.as_ref().map(|(id, _)| filter("vpc-id", id.as_str())));
        let chosen = self.choose_subnets(&self.ec2("DescribeSubnets", &within, "subnetSet")?)?;
        let (vpc, found) = find_vpc(chosen.first().context("no group has `zones`")?.1.text("vpcId"))?;
        keep_apart(&self.spec, vpc.as_str(), found.text("cidrBlock"))?;
        let tables = self.ec2("DescribeRouteTables", &[filter("vpc-id", vpc.as_str())], "routeTableSet")?;
        let is_public = leads_to_gateway(&tables, &chosen[0].0);
        let mut subnets = BTreeMap::new();
        for (id, subnet) in &chosen {
            let (first, zone) = (&chosen[0].0, subnet.text("availabilityZone"));
            ensure!(subnet.text("vpcId") == vpc.as_str(), "{first} and {id} are in different VPCs");
            // It may lie in a secondary range of the VPC.
            keep_apart(&self.spec, id.as_str(), subnet.text("cidrBlock"))?;
            let is_alike = leads_to_gateway(&tables, id) == is_public;
            ensure!(is_alike, "only one of {first} and {id} routes to an internet gateway; use subnets of one kind");
            if let Some(other) = subnets.insert(zone.to_owned(), id.clone()) {
                ensure!(other.as_str() == id.as_str(), "{other} and {id} are both in {zone}; list one for each zone");
            }
        }
        for zone in self.zones() {
            ensure!(subnets.contains_key(zone), "`provider.aws.subnets` has none in {zone}, which `zones` lists");
        }
        Ok(Existing { vpc, subnets, is_public })
    }

    fn choose_subnets(&self, all: &[Value]) -> Result<Vec<(Id<Subnet>, Value)>> {
        const KEY: &str = "provider.aws.subnets";
        let only_one_in = |zone: &str| {
            let mut there = named(all, "subnetId");
            there.retain(|it| it.details.text("availabilityZone") == zone);
            lookup::only(KEY, there).with_context(|| format!("in {zone}"))
        };
        let results: Vec<_> = match &*self.section.subnets {
            [] => self.zones().into_iter().map(only_one_in).collect(),
            names => names.iter().map(|name| lookup::one(KEY, name, named(all, "subnetId"))).collect(),
        };
        let mut causes = Causes::default();
        let chosen = results.into_iter().filter_map(|result| causes.keep(result)).collect();
        causes.finish().map(|()| chosen)
    }
}

fn architecture() -> &'static str {
    if cfg!(target_arch = "aarch64") { "arm64" } else { "x86_64" }
}

fn check_tags(cluster: &str, group: &Group) -> Result<()> {
    let tags = tags::autoscalers(cluster, group);
    ensure!(
        tags.len() <= MOST_TAGS,
        "a scaling group has too few tags to tell an autoscaler of so many labels and taints"
    );
    for key in tags.keys() {
        ensure!(
            key.len() <= LONGEST_TAG,
            "the tag `{key}` is past AWS's {LONGEST_TAG} characters; shorten the name in it"
        );
    }
    Ok(())
}

/// A subnet that has no table of its own follows the main one.
fn leads_to_gateway(tables: &[Value], subnet: &Id<Subnet>) -> bool {
    let with = |key, value| tables.iter().find(|it| it.list("associationSet").iter().any(|it| it.text(key) == value));
    let table = with("subnetId", subnet.as_str()).or_else(|| with("main", "true"));
    let mut routes = table.into_iter().flat_map(|table| table.list("routeSet"));
    routes.any(|route| route.text("destinationCidrBlock") == "0.0.0.0/0" && route.text("gatewayId").starts_with("igw-"))
}

fn candidates(listed: &[Value], id: &str, name: &str) -> Vec<Candidate<Value>> {
    listed
        .iter()
        .map(|it| Candidate { id: it.text(id).into(), name: it.text(name).into(), details: it.clone() })
        .collect()
}

fn named(listed: &[Value], id: &str) -> Vec<Candidate<Value>> {
    let mut all = candidates(listed, id, id);
    all.iter_mut().for_each(|it| it.name = tags::read(&it.details).remove("Name").unwrap_or_default());
    all
}
