//! Asks this kernel whether a node can set a sysctl.
//!
//! The spec has refused those that no kernel namespaces. Of the rest, older kernels share some.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;

use super::network::in_new_namespace;

pub enum Scope {
    Node,
    Host,
    Missing,
}

/// Needs root.
pub fn scope(name: &str) -> Result<Scope> {
    let file = Path::new("/proc/sys").join(path(name));
    let is_writable = || file.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o200 != 0);
    Ok(if in_new_namespace(|| Ok(is_writable()))? {
        Scope::Node
    } else if is_writable() {
        Scope::Host
    } else {
        Scope::Missing
    })
}

/// A new namespace has no link but `lo`, which stands in for the node's.
fn path(name: &str) -> String {
    let mut parts: Vec<&str> = name.split('.').collect();
    if let ["net", _, "conf" | "neigh", link, _] = &mut parts[..]
        && !["all", "default"].contains(link)
    {
        *link = "lo";
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_links_sysctl_is_looked_up_on_loopback() {
        assert_eq!(super::path("net.ipv4.conf.eth0/7.rp_filter"), "net/ipv4/conf/lo/rp_filter");
        assert_eq!(super::path("net.ipv4.conf.default.rp_filter"), "net/ipv4/conf/default/rp_filter");
    }
}
