use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;

use ipnet::Ipv4Net;

use super::kube_proxy;
use super::provider::foreign;
use crate::findings::{Findings, Problem};
use crate::formats::{Format, is_dns_name};
use crate::shape::{Record, Shape};
use crate::target::Target;
use crate::tree::Item;
use crate::{Network, Plugin, Provider};

const POD_DEFAULT: &str = "10.244.0.0/16";
const SERVICE_DEFAULT: &str = "10.96.0.0/16";
pub const NODE_DEFAULT: &str = "10.0.0.0/16";

const LOCAL_NODES: &str = "10.77.0.0/24";
const RESERVED: [(&str, &str); 4] = [
    ("0.0.0.0/8", "reserved addresses"),
    ("127.0.0.0/8", "loopback"),
    ("169.254.0.0/16", "link-local addresses"),
    ("224.0.0.0/3", "multicast and reserved addresses"),
];

// The bounds on their sizes are kubeadm's.
const POD_RANGE: Format = Format::new("an IPv4 range", POD_DEFAULT, is_range).vetted(|text| vet(text, 8..=24));
const SERVICE_RANGE: Format = Format::new("an IPv4 range", SERVICE_DEFAULT, is_range).vetted(|text| vet(text, 12..=28));
pub const NODE_RANGE: Format = Format::new("an IPv4 range", NODE_DEFAULT, is_range).vetted(|text| vet(text, 16..=24));

const DOMAIN: Format = Format::new("a lower-case DNS name", Network::DNS_DOMAIN, is_dns_name);

const ZONE: Format = Format::new("a lower-case DNS name", "corp.example", is_dns_name);
const SERVER: Format = Format::new("an IP address, with or without a port", "192.0.2.53", |text| {
    text.parse::<IpAddr>().is_ok() || text.parse::<SocketAddr>().is_ok()
});

pub fn shape(target: Target) -> Record {
    let servers = || Shape::one_or_list(Shape::Text(&SERVER));
    let dns = Record::new("a key of `network.dns`")
        .described("domain", Shape::Text(&DOMAIN), "How Services' names end.")
        .described("replicas", Shape::Integer { min: 1, max: 1000 }, "How many pods CoreDNS has.")
        .described("upstreams", servers(), "Where other names are asked for. Each node's resolvers by default.")
        .described("zones", Shape::map(&ZONE, servers()), "Domains with servers of their own.");
    let kube_proxy = Shape::Either(vec![Shape::Bool, kube_proxy::shape(target).into()]);
    Record::new("a key of `network`")
        .described("podCIDR", Shape::Text(&POD_RANGE), "Pods' addresses.")
        .described("serviceCIDR", Shape::Text(&SERVICE_RANGE), "Services' addresses.")
        .described(
            "plugin",
            Shape::Choice(&["none", "builtin", "flannel"]),
            "By default `builtin` for `local`, and `flannel` elsewhere. With `none` you bring your own.",
        )
        .described("nodeMask", Shape::Integer { min: 16, max: 28 }, "The size of each node's pod range. 24 by default.")
        .key("dns", dns)
        .described("kubeProxy", kube_proxy, "Whether kube-proxy runs, or KubeProxyConfiguration fields.")
}

/// `nodes` is the most that the spec can come to have.
pub fn read(spec: &Item, provider: &Provider, nodes: u32, findings: &mut Findings) -> Network {
    let network = spec.get("network");
    let written = |key| network.and_then(|network| network.get(key));
    let (pods, services) = (written("podCIDR"), written("serviceCIDR"));
    let range = |item: Option<&Item>, default| known_range(item.and_then(Item::text).unwrap_or(default));
    let (pod_cidr, service_cidr) = (range(pods, POD_DEFAULT), range(services, SERVICE_DEFAULT));

    if let Some(item) = services.or(pods)
        && ![pods, services].into_iter().flatten().any(Item::is_invalid)
        && overlap(pod_cidr, service_cidr)
    {
        let message = format!("`network.podCIDR` ({pod_cidr}) and `network.serviceCIDR` ({service_cidr}) overlap");
        findings.error("conflict", &item.at, message, "give pods and Services separate ranges");
    }
    let node_mask = network.and_then(|network| network.number_of("nodeMask")).map_or(Network::NODE_MASK, |it| it as u8);
    // The controller manager hands out at most 65,536 ranges.
    let bits = node_mask.checked_sub(pod_cidr.prefix_len()).filter(|bits| *bits <= 16);
    if let Some(item) = written("nodeMask").filter(|_| bits.is_none()) {
        let help = format!("use a number from {} to {}", pod_cidr.prefix_len(), pod_cidr.prefix_len() + 16);
        findings.refuse("network.nodeMask", &item.at, Problem::invalid(format!("does not divide {pod_cidr}"), help));
    }
    let room = bits.map_or(u32::MAX, |bits| 1 << bits);
    // Of the defaults, only a cloud's groups can outgrow the range unnoticed.
    let is_cloud = matches!(provider, Provider::Cloud(_));
    let blamed = pods.or(written("nodeMask")).or(spec.get("provider").filter(|_| is_cloud));
    if let Some(item) = blamed.filter(|item| !item.is_invalid() && nodes > room) {
        let cause = format!("has room for {room} of the spec's {nodes} nodes, since each takes a /{node_mask}");
        let prefix = u32::from(node_mask).saturating_sub(nodes.next_power_of_two().ilog2());
        findings.refuse(
            "network.podCIDR",
            &item.at,
            Problem::invalid(cause, format!("use a /{prefix} or a wider range")),
        );
    }
    let is_local = matches!(provider, Provider::Local { .. });
    let cloud_section = spec.find(&["provider", provider.name()]);
    let own_network = match provider {
        Provider::Local { .. } => Some((known_range(LOCAL_NODES), "the network of local nodes")),
        Provider::Cloud(cloud) if !cloud_section.is_some_and(super::cloud::uses_a_network) => {
            Some((cloud.node_cidr, "the cloud's `nodeCIDR`"))
        }
        _ => None,
    };
    for (name, item, range) in [("network.podCIDR", pods, pod_cidr), ("network.serviceCIDR", services, service_cidr)] {
        if let Some((nodes, what)) = own_network.filter(|(nodes, _)| overlap(range, *nodes))
            && let Some(item) = item.or(cloud_section)
        {
            let cause = format!("overlaps {nodes}, {what}");
            findings.refuse(name, &item.at, Problem::new("conflict", cause, "choose another range"));
        }
    }
    let (own, own_name) = if is_local { (Plugin::BuiltIn, "builtin") } else { (Plugin::Flannel, "flannel") };
    let plugin = match written("plugin").and_then(|item| Some((item.text()?, item))) {
        Some(("none", _)) => Plugin::None,
        Some((name, item)) if name != own_name => {
            let help = format!("use `{own_name}`, or use `none` and bring your own");
            findings.refuse(&format!("network.plugin: {name}"), &item.at, foreign(provider, &help));
            own
        }
        _ => own,
    };
    let kube_proxy = network.and_then(|network| network.bool_of("kubeProxy")).unwrap_or(true);
    let dns_domain = written("dns").and_then(|dns| dns.text_of("domain")).unwrap_or(Network::DNS_DOMAIN).into();
    written("kubeProxy").into_iter().for_each(|fields| kube_proxy::check_modes(fields, findings));
    let mut servers = |item: &Item| {
        if !(1..=15).contains(&item.items().len()) || item.is_map() {
            findings.error(
                "invalid-value",
                &item.at,
                "CoreDNS takes from 1 to 15 servers",
                "list that many, or remove the key",
            );
        }
        item.texts().map(String::from).collect()
    };
    let dns = |key| written("dns")?.get(key);
    Network {
        pod_cidr,
        service_cidr,
        plugin,
        kube_proxy,
        node_mask,
        dns_domain,
        kube_proxy_fields: written("kubeProxy").map(Item::to_object).unwrap_or_default(),
        dns_replicas: written("dns").and_then(|dns| dns.number_of("replicas")),
        dns_upstreams: dns("upstreams").map(&mut servers).unwrap_or_default(),
        dns_zones: dns("zones")
            .into_iter()
            .flat_map(Item::entries)
            .map(|(zone, item)| (zone.into(), servers(item)))
            .collect(),
    }
}

pub fn is_range(text: &str) -> bool {
    // Go refuses leading zeros, which some programs read as octal.
    text.parse::<Ipv4Net>().is_ok_and(|range| range.to_string() == text)
}

fn known_range(text: &str) -> Ipv4Net {
    text.parse().expect("it is a constant, or its format was checked")
}

fn overlap(a: Ipv4Net, b: Ipv4Net) -> bool {
    a.contains(&b) || b.contains(&a)
}

fn vet(text: &str, prefixes: RangeInclusive<u8>) -> Option<Problem> {
    if text.contains(':') {
        return Some(Problem::unsupported("use one IPv4 range: IPv6 and dual stack are what is not supported"));
    }
    let range: Ipv4Net = text.parse().ok()?;
    if range != range.trunc() {
        return Some(Problem::invalid(
            "does not start at its first address",
            format!("did you mean `{}`?", range.trunc()),
        ));
    }
    if !prefixes.contains(&range.prefix_len()) {
        let help = format!("use a range from /{} to /{}", prefixes.start(), prefixes.end());
        return Some(Problem::invalid(format!("cannot be a /{}", range.prefix_len()), help));
    }
    let (reserved, what) = RESERVED.iter().find(|(reserved, _)| overlap(range, known_range(reserved)))?;
    Some(Problem::new("conflict", format!("overlaps {reserved}, {what}"), "choose another range"))
}
