use std::net::IpAddr;

use ipnet::IpNet;
use kubeplumb_catalog::Component;
use kubeplumb_model::Node;
use kubeplumb_syntax::Sourced;
use serde_json::Value;

use super::{Needs, Rule};
use crate::Findings;
use crate::addresses::parse_all;
use crate::wording::list;

pub const RULE: Rule = Rule {
    name: "service-range",
    summary: "The components disagree about the range of Service addresses",
    explanation: "The kubelet hands `clusterDNS` to every pod. After the API server's range is changed, the old \
        address belongs to no Service. A link-local or loopback address, or one of the node's own, is taken \
        for a DNS cache on the node.",
    needs: Needs::Node,
    check,
};

pub const RANGE: &str = "service-cluster-ip-range";

fn check(node: &Node, found: &mut Findings) {
    let of_api_server = given(node, Component::ApiServer, RANGE).or_else(|| of_rancher(node, "service-cidr"));
    let of_controllers = given(node, Component::ControllerManager, RANGE);
    let Some(Sourced { value: services, at: services_at }) = of_api_server.or(of_controllers.clone()) else {
        return;
    };
    let ranges = parse_all::<IpNet>(&services);
    if ranges.is_empty() {
        return;
    }
    let of_kubelets =
        node.kubelets.iter().filter_map(|kubelet| kubelet.field(&["clusterDNS"])).map(|Sourced { value, at }| {
            let items = value.as_array().into_iter().flatten().filter_map(Value::as_str);
            Sourced { value: items.collect::<Vec<_>>().join(","), at }
        });
    let own: Vec<IpAddr> = ["node-ip", "advertise-address"]
        .iter()
        .flat_map(|name| node.launches().filter_map(|launch| launch.line.given(name)))
        .flat_map(|flag| parse_all(&flag.value))
        .collect();
    for dns in of_kubelets.chain(of_rancher(node, "cluster-dns")) {
        let addresses = parse_all::<IpAddr>(&dns.value);
        let is_served = |address: &IpAddr| {
            ranges.iter().any(|range| range.contains(address)) || is_on_node(address) || own.contains(address)
        };
        if !addresses.is_empty() && !addresses.iter().any(is_served) {
            let message = format!(
                "pods get {} as their DNS server (clusterDNS, --cluster-dns), which is outside --{RANGE} {services} at {services_at}",
                list(&addresses)
            );
            found.warning(&dns.at, message, "use the address of the DNS Service, which is usually the range's tenth");
        }
    }
    if let Some(other) = of_controllers.filter(|other| parse_all::<IpNet>(&other.value) != ranges) {
        let message = format!(
            "kube-controller-manager has --{RANGE} {}, and the API server has {services} at {services_at}",
            other.value
        );
        found.warning(&other.at, message, "give both the same range");
    }
}

pub fn given(node: &Node, component: Component, flag: &str) -> Option<Sourced<String>> {
    let flag = node.program(component)?.launch.line.given(flag)?;
    Some(Sourced { value: flag.value.clone(), at: flag.word.at.clone() })
}

fn of_rancher(node: &Node, key: &str) -> Option<Sourced<String>> {
    let values = node.rancher.as_ref()?.values(key);
    let value = values.iter().map(|value| value.text.as_str()).collect::<Vec<_>>().join(",");
    Some(Sourced { value, at: values.first()?.at.clone() })
}

fn is_on_node(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local() || address.is_loopback(),
        IpAddr::V6(address) => address.is_unicast_link_local() || address.is_loopback(),
    }
}
