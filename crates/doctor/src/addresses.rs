//! Hosts and ports in URLs.

fn authority(url: &str) -> &str {
    let authority = url.split_once("://").map_or(url, |(_, rest)| rest).split('/').next().unwrap_or_default();
    authority.rsplit('@').next().unwrap_or_default()
}

/// An IPv6 address comes without its brackets.
pub fn host_of(url: &str) -> &str {
    let authority = authority(url);
    authority.strip_prefix('[').map_or(authority.split(':').next(), |rest| rest.split(']').next()).unwrap_or_default()
}

pub fn port_of(url: &str) -> Option<i64> {
    authority(url).rsplit_once(':')?.1.parse().ok()
}
