//! A cluster that the installer provisioned on AWS, whose inventory has no hosts.

use super::node_groups::{self, Definition};
use super::{cloud, control_plane};
use crate::ansible::{Inventory, Scope};
use crate::data::{Data, or_default};
use crate::draft::{CONTROL_PLANE, Draft, Need, Topic};

const AWS: &str = "provider.aws";
const MASTERS: &str = "[{'group': 'master', 'node_group_config': 'node-config-master'}]";
const WORKERS: &str = "[{'group': 'compute', 'node_group_config': 'node-config-compute'},
    {'group': 'infra', 'node_group_config': 'node-config-infra'}]";
const VOLUMES: &str =
    "[{'device_name': '/dev/sda1', 'volume_size': 100}, {'device_name': '/dev/sdb', 'volume_size': 100}]";

struct Variables<'a>(&'a Scope);

impl Variables<'_> {
    fn get(&self, suffix: &str) -> Option<Data> {
        self.0.get(&format!("openshift_aws_{suffix}"))
    }

    fn or(&self, suffix: &str, default: &str) -> Data {
        or_default(self.get(suffix), suffix, default)
    }
}

/// Without hosts, they are either in scale groups or in a dynamic inventory.
pub fn are_used(inventory: &Inventory, cluster: &Scope) -> bool {
    let is_aws = cluster.get("openshift_cloudprovider_kind").map(|kind| kind.text().as_deref() == Some("aws"));
    let has_own_variables = inventory.definitions.iter().any(|it| it.origin.name.starts_with("openshift_aws_"));
    let awaits_hosts = inventory.family("nodes").iter().any(|(name, _)| !["nodes", "masters"].contains(name));
    is_aws.map_or(has_own_variables, |is_aws| is_aws && (has_own_variables || !awaits_hosts))
}

pub fn translate(draft: &mut Draft, cluster: &Scope, definitions: &[Definition]) {
    let aws = Variables(cluster);
    cluster.get("openshift_cloudprovider_kind").inspect(|kind| draft.absorb(&kind.origin));
    aws.get("clusterid").inspect(|name| {
        draft.note(Topic("stack", "the stack is named after the spec's `name`", Topic::NOTHING_TO_DO), &name.origin)
    });
    network(draft, &aws);
    control_plane::public_name(draft, cluster);
    draft.require(
        "defaults.machine",
        "type",
        Some(&aws.or("instance_type", "m4.xlarge")),
        Need::new("an instance type", "m6i.xlarge"),
    );
    let image = aws.get("ami").or_else(|| aws.get("base_ami"));
    image.iter().for_each(|image| draft.note(Topic::IMAGE, &image.origin));
    draft.require("defaults.machine", "image", image.as_ref(), Need::new("an AMI", "ami-0123456789abcdef0"));
    volumes(draft, "defaults", &aws.or("node_group_config_node_volumes", VOLUMES));
    node_groups::common(draft, "defaults", cluster);

    let mut used = Vec::new();
    let masters = aws.or("master_group", MASTERS);
    used.extend(masters.items().first().and_then(|entry| scale_group(draft, &aws, definitions, entry, true)));
    if !draft.has(CONTROL_PLANE, "count") {
        draft.require(CONTROL_PLANE, "count", None, Need::new("the number of masters", "3"));
    }
    for entry in aws.or("node_groups", WORKERS).items() {
        used.extend(scale_group(draft, &aws, definitions, entry, false));
    }
    for definition in definitions.iter().filter(|it| !it.is_crio_twin && !used.contains(&it.name)) {
        let group = draft.group(&definition.name, &definition.origin);
        draft.fix(&group, "count", 0);
        definition.translate(draft, &group);
    }
}

fn network(draft: &mut Draft, aws: &Variables) {
    let (region, vpc) = (aws.or("region", "us-east-1"), aws.get("vpc"));
    draft.require(AWS, "region", Some(&region), cloud::region());
    draft.copy(AWS, "keypair", aws.get("ssh_key_name").as_ref());
    let of_vpc = |key| vpc.as_ref().and_then(|vpc| vpc.get(key));
    match aws.get("create_vpc").filter(|create| create.is_on() == Some(false)) {
        Some(existing) => {
            draft.absorb(&existing.origin);
            let name = of_vpc("name").cloned().or_else(|| aws.get("vpc_name")).or_else(|| aws.get("clusterid"));
            draft.require(AWS, "vpc", name.as_ref(), Need::new("the VPC's ID or name", "vpc-0123456789abcdef0"));
        }
        None => draft.copy(AWS, "nodeCIDR", of_vpc("cidr")),
    }

    let region =
        region.text().filter(|it| pattern!("^[a-z-]+[0-9]$").is_match(it)).unwrap_or_else(|| "us-east-1".into());
    let subnets = of_vpc("subnets").and_then(|subnets| subnets.get(&region)).map_or(&[][..], Data::items);
    let mut zones: Vec<Data> = subnets.iter().filter_map(|subnet| subnet.get("az").cloned()).collect();
    if let Some(only) = aws.get("subnet_az") {
        zones = vec![only];
    } else if vpc.is_none() && region == "us-east-1" {
        zones.push(or_default(None, "vpc", "us-east-1c"));
    }
    zones.iter().for_each(|zone| {
        draft.words(zone).into_iter().for_each(|(it, from)| draft.push("defaults", "zones", it, from))
    });
    if !draft.has("defaults", "zones") {
        draft.require_item("defaults", "zones", None, Need::new("an availability zone", format!("{region}a")));
    }
}

/// Gives the name of the node group that it uses.
fn scale_group(
    draft: &mut Draft,
    aws: &Variables,
    definitions: &[Definition],
    entry: &Data,
    is_master: bool,
) -> Option<String> {
    let Some(kind) = entry.get("group") else {
        draft.misshapen(entry, "a map with a `group`");
        return None;
    };
    let (kind, from) = (draft.text(kind)?, &kind.origin);
    draft.absorb(from);
    let (name, from) = match entry.get("node_group_config") {
        Some(name) => (draft.text(name)?, &name.origin),
        None => (format!("node-config-{kind}"), from),
    };
    let definition = Definition::named(draft, definitions, &name, from);
    let group = if is_master { CONTROL_PLANE.into() } else { draft.group(&name, from) };
    definition.translate(draft, &group);

    // A map of the user's own takes the place of the one that reads the shortcuts.
    let own = match is_master {
        true => aws.get("master_instance_config").or_else(|| aws.get("master_group_config")?.get(&kind).cloned()),
        false => aws.get("node_group_config").map(|all| all.get(&kind).cloned().unwrap_or(all)),
    };
    own.iter().filter(|own| !own.is_map()).for_each(|own| draft.misshapen(own, "a map"));
    let setting = |key: &str| match &own {
        Some(own) => own.get(key).cloned(),
        None => aws.get(&format!("{kind}_group_{key}")),
    };
    let size = |key, compute, infra| match (&*kind, &own) {
        ("compute" | "master", None) => Some(or_default(setting(key), key, compute)),
        ("infra", None) => Some(or_default(setting(key), key, infra)),
        _ => setting(key),
    };
    let desired = size("desired_size", "3", "2").or_else(|| setting("exact_count"));
    if is_master {
        draft.size(&group, "count", desired.as_ref(), Need::new("the number of masters", "3"));
    } else {
        draft.autoscale(
            &group,
            desired.as_ref(),
            size("min_size", "3", "2").as_ref(),
            size("max_size", "100", "20").as_ref(),
        );
    }

    let machine = format!("{group}.machine");
    draft.copy(&machine, "type", setting("instance_type").as_ref());
    let image = aws.get("ami_map").and_then(|images| images.get(&kind).cloned());
    image.iter().for_each(|image| draft.note(Topic::IMAGE, &image.origin));
    draft.copy(&machine, "image", image.as_ref());
    setting("volumes")
        .or_else(|| aws.get("master_volumes").filter(|_| is_master))
        .inspect(|it| volumes(draft, &group, it));
    Some(name)
}

/// The root disk, and the first of any others.
fn volumes(draft: &mut Draft, group: &str, list: &Data) {
    let is_root = |volume: &&Data| {
        volume.get("device_name").and_then(Data::text).is_some_and(|name| ["/dev/sda1", "/dev/xvda"].contains(&&*name))
    };
    let (root, others): (Vec<_>, Vec<_>) = list.items().iter().partition(is_root);
    for (key, volume) in [("rootVolume", root.first()), ("dataVolume", others.first())] {
        if let Some((device, size)) = volume.and_then(|volume| volume.get("device_name").zip(volume.get("volume_size")))
        {
            draft.absorb(&device.origin);
            draft.disk(group, key, Some(size));
        }
    }
}
