use std::ops::RangeInclusive;

use ipnet::Ipv4Net;

use crate::findings::{Findings, Problem};
use crate::formats::Format;
use crate::shape::{Record, Shape, not_a_choice};
use crate::tree::Item;
use crate::{Network, Plugin};

const POD_DEFAULT: &str = "10.244.0.0/16";
const SERVICE_DEFAULT: &str = "10.96.0.0/16";
const NODE_PREFIX: u8 = 24;
const RESERVED: [(&str, &str); 5] = [
    ("10.77.0.0/24", "the network of local nodes"),
    ("0.0.0.0/8", "reserved addresses"),
    ("127.0.0.0/8", "loopback"),
    ("169.254.0.0/16", "link-local addresses"),
    ("224.0.0.0/3", "multicast and reserved addresses"),
];

// The bounds on their sizes are kubeadm's.
const POD_RANGE: Format = Format::new("an IPv4 range", POD_DEFAULT, is_range).vetted(|text| vet(text, 8..=NODE_PREFIX));
const SERVICE_RANGE: Format = Format::new("an IPv4 range", SERVICE_DEFAULT, is_range).vetted(|text| vet(text, 12..=28));
const PLUGIN: Format = Format::new("`builtin` or `none`", "none", |_| true).vetted(|name| match name {
    "builtin" | "none" => None,
    "flannel" => Some(Problem {
        cause: "is `flannel`, which this version of kubeplumb does not support with the `local` provider".into(),
        ..Problem::unsupported("remove it for the built-in pod network, or use `none` and bring your own")
    }),
    _ => Some(not_a_choice(name, &["builtin", "none"])),
});

pub fn shape() -> Record {
    Record::new("a key of `network`")
        .described("podCIDR", Shape::Text(&POD_RANGE), "Pods' addresses; each node takes a /24.")
        .described("serviceCIDR", Shape::Text(&SERVICE_RANGE), "Services' addresses.")
        .described("plugin", Shape::Text(&PLUGIN), "`builtin`, the default, or `none` to bring your own.")
        .described("kubeProxy", Shape::Bool, "Whether kube-proxy runs. On by default.")
}

pub fn read(network: Option<&Item>, nodes: u32, findings: &mut Findings) -> Network {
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
    let room = 1 << (NODE_PREFIX - pod_cidr.prefix_len());
    if let Some(item) = pods.filter(|item| !item.is_invalid() && nodes > room) {
        let cause = format!("has room for {room} of the spec's {nodes} nodes, since each takes a /{NODE_PREFIX}");
        let prefix = u32::from(NODE_PREFIX).saturating_sub(nodes.next_power_of_two().ilog2());
        findings.refuse(
            "network.podCIDR",
            &item.at,
            Problem::invalid(cause, format!("use a /{prefix} or a wider range")),
        );
    }
    let plugin = if written("plugin").and_then(Item::text) == Some("none") { Plugin::None } else { Plugin::BuiltIn };
    let kube_proxy = network.and_then(|network| network.bool_of("kubeProxy")).unwrap_or(true);
    Network { pod_cidr, service_cidr, plugin, kube_proxy }
}

fn is_range(text: &str) -> bool {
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
