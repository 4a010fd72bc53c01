//! `controlPlane.virtualIP`.

use std::net::Ipv4Addr;

use super::groups::Origins;
use crate::findings::{Findings, Problem};
use crate::formats::Format;
use crate::tree::Item;
use crate::{Group, Network};

pub const ADDRESS: Format = Format::new("an IPv4 address of the hosts' network", "192.0.2.100", |text| {
    let is_special = |it: Ipv4Addr| it.is_loopback() || it.is_link_local() || !(1..224).contains(&it.octets()[0]);
    text.parse().is_ok_and(|address| !is_special(address))
});

/// Also adds it to `names`, which the API's certificate has.
pub fn read(group: &Item, origins: &mut Origins, names: &mut Vec<String>) -> Option<Ipv4Addr> {
    let item = group.get("virtualIP")?;
    let address: Ipv4Addr = item.text()?.parse().ok()?;
    origins.insert("virtualIP".into(), item.origin());
    if origins.insert(format!("certSANs.{address}"), item.origin()).is_none() {
        names.push(address.to_string());
    }
    Some(address)
}

pub fn check(address: Ipv4Addr, groups: &[Group], network: &Network, findings: &mut Findings) {
    let mut hosts = groups.iter().flat_map(|group| &group.hosts);
    let holder = hosts.find(|host| host.node_ip == Some(address) || host.address.host == address.to_string());
    let range = [network.pod_cidr, network.service_cidr].into_iter().find(|range| range.contains(&address));
    let cause = match (holder, range) {
        (Some(host), _) => format!("is the address of the host on line {}", host.at.line),
        (_, Some(range)) => format!("is inside {range}, which is for pods or Services"),
        _ => return,
    };
    let problem = Problem::new("conflict", cause, "choose a free address of the control-plane hosts' network");
    findings.refuse("virtualIP", &groups[0].origins["virtualIP"].at, problem);
}
