use std::net::{IpAddr, SocketAddr};

use ipnet::Ipv4Net;

use super::kube_proxy;
use super::provider::foreign;
use super::ranges::{self, POD_DEFAULT, POD_RANGE, SERVICE_DEFAULT, SERVICE_RANGE, overlap};
use crate::findings::{Findings, Problem};
use crate::formats::{Format, is_dns_name};
use crate::shape::{Record, Shape};
use crate::target::Target;
use crate::tree::Item;
use crate::{Network, Plugin, Provider};

const LOCAL_NODES: &str = "10.77.0.0/24";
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
        .described("podCIDR", Shape::one_or_list(Shape::Text(&POD_RANGE)), "Pods' addresses: IPv4, or IPv4 and IPv6.")
        .described("serviceCIDR", Shape::one_or_list(Shape::Text(&SERVICE_RANGE)), "Services' addresses, likewise.")
        .described(
            "plugin",
            Shape::Choice(&["none", "builtin", "flannel"]),
            "By default `builtin` for `local`, and `flannel` elsewhere. With `none` you bring your own.",
        )
        .described("nodeMask", Shape::Integer { min: 16, max: 28 }, "The size of each node's pod range. 24 by default.")
        .described("policy", Shape::Bool, "Whether NetworkPolicy is enforced. On for a new cluster with a `plugin`.")
        .key("dns", dns)
        .described("kubeProxy", kube_proxy, "Whether kube-proxy runs, or KubeProxyConfiguration fields.")
}

/// `nodes` is the most that the spec can come to have.
pub fn read(spec: &Item, provider: &Provider, nodes: u32, findings: &mut Findings) -> Network {
    let network = spec.get("network");
    let written = |key| network.and_then(|network| network.get(key));
    let (pods, services) = (written("podCIDR"), written("serviceCIDR"));
    let read = ["podCIDR", "serviceCIDR"].map(|key| ranges::read(spec, key, findings));
    let are_sound = pods.is_some() == read[0].is_some() && services.is_some() == read[1].is_some();
    let (pod_cidr, ipv6_pods) = read[0].unwrap_or((known_range(POD_DEFAULT), None));
    let (service_cidr, ipv6_services) = read[1].unwrap_or((known_range(SERVICE_DEFAULT), None));
    let ipv6 = are_sound.then(|| ranges::pair(spec, (ipv6_pods, ipv6_services), (provider, nodes), findings)).flatten();

    if let Some(item) = services.or(pods)
        && are_sound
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
        ipv6,
        plugin,
        policy: network.and_then(|network| network.bool_of("policy")),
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

/// Only a pod network of the operator's own can do without the Nodes' ranges.
pub fn check_allocation(control_plane: &Item, network: &Network, findings: &mut Findings) {
    let flag = control_plane.find(&["controllerManager", "flags", "allocate-node-cidrs"]);
    if let Some(flag) = flag.filter(|flag| flag.plain() == "false" && network.plugin != Plugin::None) {
        let problem =
            Problem::new("conflict", "leaves pods without addresses", "remove it, or set `network.plugin: none`");
        findings.refuse("allocate-node-cidrs: false", &flag.at, problem);
    }
}

fn known_range(text: &str) -> Ipv4Net {
    text.parse().expect("it is a constant, or its format was checked")
}
