//! Hosts and ports in URLs, and ranges of addresses.

use std::net::IpAddr;

use ipnet::IpNet;

fn authority(url: &str) -> &str {
    let authority = url.split_once("://").map_or(url, |(_, rest)| rest).split('/').next().unwrap_or_default();
    authority.rsplit('@').next().unwrap_or_default()
}

/// An IPv6 address comes without its brackets.
pub fn host_of(url: &str) -> &str {
    let authority = authority(url);
    if authority.parse::<IpAddr>().is_ok() {
        return authority;
    }
    authority.strip_prefix('[').map_or(authority.split(':').next(), |rest| rest.split(']').next()).unwrap_or_default()
}

pub fn port_of(url: &str) -> Option<i64> {
    authority(url).rsplit_once(':')?.1.parse().ok()
}

pub fn is_loopback(host: &str) -> bool {
    matches!(host, "localhost" | "127.0.0.1" | "::1")
}

pub fn is_wildcard(host: &str) -> bool {
    matches!(host, "" | "0.0.0.0" | "::")
}

/// The items between commas that are addresses, or ranges.
pub fn parse_all<T: std::str::FromStr>(list: &str) -> Vec<T> {
    list.split(',').filter_map(|item| item.trim().parse().ok()).collect()
}

/// A range has two to the power of this many addresses.
pub fn host_bits(range: &IpNet) -> u8 {
    range.max_prefix_len() - range.prefix_len()
}
