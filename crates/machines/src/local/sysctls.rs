//! Tells the sysctls that belong to a node's namespaces from those that it shares with the host.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;

use super::network::in_new_namespace;

/// What node-prep makes writable, as prefixes below /proc/sys.
const WRITABLE: [&str; 6] = ["net/", "fs/mqueue/", "kernel/shm", "kernel/msg", "kernel/sem", "kernel/domainname"];

/// Some kernels let any network namespace write these, though the values are the host's.
const SHARED: [&str; 5] = [
    "net/nf_conntrack_max",
    "net/netfilter/nf_conntrack_max",
    "net/netfilter/nf_conntrack_expect_max",
    "net/netfilter/nf_conntrack_buckets",
    "net/netfilter/nf_hooks_lwtunnel",
];

#[derive(Debug, PartialEq)]
pub enum Scope {
    Node,
    Host,
    Missing,
}

/// `ask_kernel` needs root. Which network sysctls are namespaced depends on the kernel's version.
pub fn scope(name: &str, ask_kernel: bool) -> Result<Scope> {
    let path = path(name);
    if !WRITABLE.iter().any(|prefix| path.starts_with(prefix)) || SHARED.contains(&path.as_str()) {
        return Ok(Scope::Host);
    }
    if !ask_kernel {
        return Ok(Scope::Node);
    }
    let file = Path::new("/proc/sys").join(path);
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
    let dotted = name.chars().find(|c| matches!(c, '.' | '/')) == Some('.');
    let mut parts: Vec<&str> = name.split(if dotted { '.' } else { '/' }).collect();
    if let ["net", _, "conf" | "neigh", link, _] = &mut parts[..]
        && !["all", "default"].contains(link)
    {
        *link = "lo";
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_namespaced_sysctls_are_the_nodes() {
        for name in ["net.core.somaxconn", "net/ipv4/ip_forward", "kernel.shmmax", "kernel.sem", "fs.mqueue.msg_max"] {
            assert_eq!(scope(name, false).unwrap(), Scope::Node, "{name}");
        }
        for name in ["vm.max_map_count", "kernel.panic", "fs.inotify.max_user_watches", "net.nf_conntrack_max"] {
            assert_eq!(scope(name, false).unwrap(), Scope::Host, "{name}");
        }
    }

    #[test]
    fn a_links_sysctl_is_looked_up_on_loopback() {
        assert_eq!(path("net.ipv4.conf.eth0/7.rp_filter"), "net/ipv4/conf/lo/rp_filter");
        assert_eq!(path("net.ipv4.neigh.default.gc_thresh1"), "net/ipv4/neigh/default/gc_thresh1");
    }
}
