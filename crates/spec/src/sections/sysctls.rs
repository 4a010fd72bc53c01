use crate::findings::{Findings, Problem};
use crate::formats::{Format, made_of};
use crate::shape::Shape;
use crate::tree::Item;

/// A trailing `*` stands for any ending. The longest match decides, and what nothing matches is global.
const NAMESPACED: &[&str] = &[
    "fs.mqueue.*",
    "kernel.domainname",
    "kernel.msg*",
    "kernel.sem",
    "kernel.shm*",
    "net.*",
    "net.core.optmem_max",
    "net.core.rps_default_mask",
    "net.core.somaxconn",
    "net.core.tstamp_allow_data",
    "net.core.txrehash",
    "net.core.xfrm_*",
    "net.ipv4.route.min_adv_mss",
    "net.ipv4.route.min_pmtu",
    "net.ipv4.route.mtu_expires",
];
const GLOBAL: &[&str] = &[
    "net.core.*",
    "net.ipv4.cipso_*",
    "net.ipv4.fib_sync_mem",
    "net.ipv4.inet_peer_*",
    "net.ipv4.ipfrag_secret_interval",
    "net.ipv4.neigh.default.*",
    "net.ipv4.route.*",
    "net.ipv4.tcp_allowed_congestion_control",
    "net.ipv4.tcp_low_latency",
    "net.ipv4.tcp_max_orphans",
    "net.ipv4.tcp_mem",
    "net.ipv4.udp_mem",
    "net.ipv6.calipso_*",
    "net.ipv6.ip6frag_secret_interval",
    "net.ipv6.mld_*",
    "net.ipv6.neigh.default.*",
    "net.netfilter.nf_conntrack_buckets",
    "net.netfilter.nf_conntrack_expect_max",
    "net.netfilter.nf_conntrack_max",
    "net.netfilter.nf_hooks_lwtunnel",
    "net.netfilter.nf_log_all_netns",
    "net.nf_conntrack_max",
    "net.sctp.sctp_*",
];

const NAME: Format = Format::new("a sysctl's name, with dots between its parts", "net.core.somaxconn", is_name);
const VALUE: Format = Format::new("one line of text", "8192", |value| {
    !value.trim().is_empty() && !value.contains(|c: char| c.is_control() && c != '\t')
});

pub fn shape() -> Shape {
    Shape::map(&NAME, Shape::Text(&VALUE))
}

/// For local nodes.
pub fn refuse_global(group: &Item, findings: &mut Findings) {
    for (name, item) in group.entries_of("sysctls").filter(|(name, _)| is_name(name) && !is_namespaced(name)) {
        let cause = "is not namespaced, so on a local node it would change this machine itself";
        let problem =
            Problem::new("global-sysctl", cause, "remove it; local nodes share the value that this machine has");
        findings.refuse(&format!("sysctls.{name}"), &item.at, problem);
    }
}

/// Inside a part, `/` stands for the dot in an interface's name.
fn is_name(name: &str) -> bool {
    let is_part = |part: &str| part.split('/').all(|piece| made_of(piece, "_-"));
    name.split_once('.').is_some_and(|(first, rest)| made_of(first, "_") && rest.split('.').all(is_part))
}

fn is_namespaced(name: &str) -> bool {
    let matches =
        |pattern: &&&str| pattern.strip_suffix('*').map_or(**pattern == name, |start| name.starts_with(start));
    let longest = |patterns: &[&str]| patterns.iter().filter(matches).map(|pattern| pattern.len()).max();
    longest(NAMESPACED) > longest(GLOBAL)
}
