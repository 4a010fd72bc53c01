//! The sections of the three clouds, under `provider` or `provider.ssh.cloud`.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::ranges::{NODE_DEFAULT, NODE_RANGE, is_range};
use crate::findings::{Findings, Problem};
use crate::formats::{Format, is_dns_label, made_of};
use crate::shape::{Record, Shape};
use crate::tree::Item;
use crate::{Aws, Cloud, CloudKind, Gce, OpenStack};

pub const NAMES: [&str; 3] = ["openstack", "aws", "gce"];

/// Whatever a cloud lets its users call a thing.
pub const RESOURCE: Format = Format::new("a name or an ID", "main", |text| {
    !text.trim().is_empty() && text.len() <= 255 && !text.contains(char::is_control)
});
const ADDRESS: Format = Format::new("an IPv4 address", "192.0.2.53", |text| text.parse::<Ipv4Addr>().is_ok());
const SOURCE: Format = Format::new("an IPv4 range, from its first address", "198.51.100.0/24", |text| {
    is_range(text) && text.parse::<Ipv4Net>().is_ok_and(|range| range == range.trunc())
});
const AWS_REGION: Format = Format::new("a region, not a zone", "us-east-1", |text| {
    is_dns_label(text) && text.ends_with(|c: char| c.is_ascii_digit())
});
const PROJECT: Format = Format::new("a project's ID", "example-project", |text| made_of(text, "-.:"));
const GCE_NAME: Format = Format::new("a name, not a URL", "default", is_dns_label);

/// Adds the three clouds to a record of providers.
pub fn shapes(providers: Record) -> Record {
    let name = || Shape::Text(&RESOURCE);
    let common = |noun| {
        Record::new(noun)
            .described("nodeCIDR", Shape::Text(&NODE_RANGE), "The range of a network that is made.")
            .described(
                "allowFrom",
                Shape::one_or_list(Shape::Text(&SOURCE)),
                "Who may reach ssh and the API from outside. A new cluster must say.",
            )
            .described("podMetadata", Shape::Bool, "Lets pods reach the metadata service. Off by default.")
    };
    let keypair = "A key pair of the cloud's, for the image's own user. kubeplumb needs none.";
    let volumes = "The cloud's CSI driver, with a default StorageClass.";
    let openstack = common("a key of `openstack`")
        .described("cloud", name(), "An entry of clouds.yaml, in place of OS_CLOUD.")
        .described("region", name(), "In place of the credentials' own.")
        .described("keypair", name(), keypair)
        .described("externalNetwork", name(), "Where floating IPs come from. The only external network by default.")
        .described("network", name(), "An existing network. One is made by default.")
        .described("subnet", name(), "An existing subnet. The network's only one by default.")
        .described("dnsNameservers", Shape::one_or_list(Shape::Text(&ADDRESS)), "For a subnet that is made.")
        .described("volumeDriver", Shape::Choice(&["cinder", "none"]), volumes);
    let aws = common("a key of `aws`")
        .required("region", Shape::Text(&AWS_REGION), "Where the cluster is.")
        .described("keypair", name(), keypair)
        .described("vpc", name(), "An existing VPC, by ID or Name tag. One is made by default.")
        .described("subnets", Shape::one_or_list(name()), "Existing subnets, one for each zone, by ID or Name tag.")
        .described("workerSubnets", Shape::Choice(&["private", "public"]), "In a VPC that is made. Private when new.")
        .described("volumeDriver", Shape::Choice(&["ebs", "none"]), volumes);
    let gce = common("a key of `gce`")
        .required("project", Shape::Text(&PROJECT), "Where the cluster is.")
        .described("network", Shape::Text(&GCE_NAME), "An existing network. One is made by default.")
        .described("subnetwork", Shape::Text(&GCE_NAME), "An existing subnetwork, in the zones' region.")
        .described("networkProject", Shape::Text(&PROJECT), "The host project of a Shared VPC.")
        .described("nodeTags", Shape::one_or_list(Shape::Text(&GCE_NAME)), "With `ssh`: the hosts' network tags.")
        .described("volumeDriver", Shape::Choice(&["pd", "none"]), volumes);
    providers
        .described("openstack", openstack, "Machines from OpenStack, through Heat.")
        .described("aws", aws, "Machines from AWS, through CloudFormation.")
        .described("gce", gce, "Machines from Google Compute Engine.")
}

/// `parent` is at `path`, and may hold one cloud.
pub fn read(parent: &Item, path: &str, findings: &mut Findings) -> Option<Cloud> {
    let (name, item) = NAMES.into_iter().find_map(|name| Some((name, parent.get(name)?)))?;
    let key = format!("{path}.{name}");
    let text = |key| item.text_of(key).map(String::from);
    let texts = |key| item.items_of(key).iter().filter_map(Item::text).map(String::from).collect::<Vec<_>>();
    let kind = match name {
        "openstack" => CloudKind::OpenStack(OpenStack {
            cloud: text("cloud"),
            region: text("region"),
            keypair: text("keypair"),
            external_network: text("externalNetwork"),
            network: text("network"),
            subnet: text("subnet"),
            dns_nameservers: texts("dnsNameservers"),
        }),
        "aws" => CloudKind::Aws(Aws {
            region: text("region").unwrap_or_default(),
            keypair: text("keypair"),
            vpc: text("vpc"),
            subnets: texts("subnets"),
            has_private_workers: item.text_of("workerSubnets").map(|kind| kind == "private"),
        }),
        _ => CloudKind::Gce(Gce {
            project: text("project").unwrap_or_default(),
            network: text("network"),
            subnetwork: text("subnetwork"),
            network_project: text("networkProject"),
            node_tags: texts("nodeTags"),
        }),
    };
    check(item, &key, path != "provider", findings);
    let allow_from = item.get("allowFrom").map_or_else(|| vec!["0.0.0.0/0"], |ranges| ranges.texts().collect());
    Some(Cloud {
        kind,
        key,
        node_cidr: item.text_of("nodeCIDR").unwrap_or(NODE_DEFAULT).parse().ok()?,
        allow_from: allow_from.into_iter().flat_map(str::parse).collect(),
        states_allow_from: item.get("allowFrom").is_some(),
        pod_metadata: item.bool_of("podMetadata").unwrap_or(false),
        has_volume_driver: item.text_of("volumeDriver").map(|driver| driver != "none"),
    })
}

/// Whether the section names one that exists.
pub fn uses_a_network(section: &Item) -> bool {
    ["network", "subnet", "subnetwork", "vpc", "subnets"].iter().any(|key| section.get(key).is_some())
}

fn check(item: &Item, path: &str, has_own_hosts: bool, findings: &mut Findings) {
    let uses_a_network = uses_a_network(item);
    if !has_own_hosts && item.get("allowFrom").is_none() {
        let message = format!("`{path}.allowFrom` is not set, so anyone may reach ssh and the API");
        findings.note("open-to-all", &item.at, message, "list the ranges that you work from; a new cluster must");
    }
    for (key, found) in item.entries() {
        let (cause, help) = match key {
            "keypair" | "nodeCIDR" | "allowFrom" | "dnsNameservers" | "vpc" | "subnets" | "workerSubnets"
                if has_own_hosts =>
            {
                ("has no effect on machines that already exist", "remove it")
            }
            "nodeTags" if !has_own_hosts => ("is for machines that already exist", "remove it: new ones get their own"),
            "nodeCIDR" | "workerSubnets" if uses_a_network => ("has no effect on an existing network", "remove it"),
            "subnetwork" | "networkProject" if item.get("network").is_none() => {
                ("needs `network`", "name the network too")
            }
            "allowFrom" if found.items().is_empty() => ("would lock you out", "list the range that you work from"),
            "dnsNameservers" if uses_a_network => {
                let message = format!("`{path}.{key}` is only for a subnet that kubeplumb makes");
                findings.note("no-effect", &found.at, message, "the existing subnet keeps its own name servers");
                continue;
            }
            _ => continue,
        };
        findings.refuse(&format!("{path}.{key}"), &found.at, Problem::new("conflict", cause, help));
    }
}
