//! The machines of the `ssh` provider.

use std::net::Ipv4Addr;

use crate::findings::Findings;
use crate::formats::{Format, is_dns_name};
use crate::shape::{Record, Shape};
use crate::tree::Item;
use crate::{Group, Host, SshAddress};

const ADDRESS: Format =
    Format::new("`[user@]host[:port]`", "node1.example.com", |text| SshAddress::parse(text).is_some());
const NODE_IP: Format = Format::new("an IPv4 address other than loopback", "192.0.2.11", |text| {
    text.parse::<Ipv4Addr>().is_ok_and(|address| !address.is_loopback() && !address.is_unspecified())
});
const NODE_NAME: Format = Format::new("a lower-case DNS name of at most 63 characters", "node1", is_node_name);

/// The kubelet also puts it in a label.
pub fn is_node_name(text: &str) -> bool {
    is_dns_name(text) && text.len() <= 63
}

pub fn shape() -> Shape {
    let host = Record::new("a key of a host")
        .required("address", Shape::Text(&ADDRESS), "Where ssh reaches it.")
        .described("nodeIP", Shape::Text(&NODE_IP), "Where the other nodes reach it. Its default route's by default.")
        .described("name", Shape::Text(&NODE_NAME), "Its Node's name. Its host name by default.");
    Shape::list(Shape::Either(vec![Shape::Text(&ADDRESS), host.into()]))
}

pub fn read(group: &Item) -> Vec<Host> {
    let host = |item: &Item| {
        Some(Host {
            address: SshAddress::parse(item.text().or(item.text_of("address"))?)?,
            node_ip: item.text_of("nodeIP").and_then(|text| text.parse().ok()),
            name: item.text_of("name").map(String::from),
            at: item.at.clone(),
        })
    };
    group.items_of("hosts").iter().filter_map(host).collect()
}

/// `control_plane` is the item that the first of `groups` was read from.
pub fn check(groups: &[Group], control_plane: &Item, findings: &mut Findings) {
    let written = control_plane.get("hosts").unwrap_or(control_plane);
    if control_plane.items_of("hosts").is_empty() {
        findings.error("missing-key", &written.at, "the control plane needs a host", "list `controlPlane.hosts`");
    }
    let hosts: Vec<&Host> = groups.iter().flat_map(|group| &group.hosts).collect();
    for (index, host) in hosts.iter().enumerate() {
        let shared = |other: &Host| match () {
            () if other.address.is_same_place(&host.address) => Some("address"),
            () if host.node_ip.is_some() && other.node_ip == host.node_ip => Some("nodeIP"),
            () => (host.name.is_some() && other.name == host.name).then_some("name"),
        };
        if let Some((key, other)) = hosts[..index].iter().find_map(|other| Some((shared(other)?, other))) {
            let message = format!("`{}` has the same `{key}` as the host on line {}", host.address, other.at.line);
            findings.error("duplicate-key", &host.at, message, "list each host once, in one group");
        }
    }
}
