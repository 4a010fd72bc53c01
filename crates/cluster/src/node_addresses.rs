//! A Node's addresses, and the digest that holds it to those of its first serving certificate.

use std::collections::BTreeSet;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kubeplumb_protocol::sha256;

use crate::names::ADDRESSES_LABEL;

pub const PROVIDED_ADDRESSES: &str = "alpha.kubernetes.io/provided-node-ip";

/// Whether the Node is held to addresses that a machine with this one has.
pub fn is_pinned_to(node: &Node, address: IpAddr) -> bool {
    let (internal, digest) = internal_addresses(node);
    internal.contains(&*address.to_string()) && node.labels().get(ADDRESSES_LABEL) == Some(&digest)
}

/// With their digest.
pub fn internal_addresses(node: &Node) -> (BTreeSet<&str>, String) {
    // A cloud's controller lists all of a machine's addresses at first, and later only those that the kubelet names.
    let provided = node.annotations().get(PROVIDED_ADDRESSES);
    let stays = |address: &&str| provided.is_none_or(|list| list.split(',').any(|it| it == *address));
    let internal: BTreeSet<&str> =
        addresses(node).filter(|(kind, _)| *kind == "InternalIP").map(|(_, it)| it).filter(stays).collect();
    let digest = format!("{:.32}", sha256(Vec::from_iter(internal.clone()).join(",")));
    (internal, digest)
}

/// Each with its type.
pub fn addresses(node: &Node) -> impl Iterator<Item = (&str, &str)> {
    node.status.iter().flat_map(|it| it.addresses.iter().flatten()).map(|it| (it.type_.as_str(), it.address.as_str()))
}
