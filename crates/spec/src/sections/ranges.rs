//! The forms of address ranges, and the lists of two that make a cluster dual-stack.

use std::ops::RangeInclusive;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use super::provider::foreign;
use crate::findings::{Findings, Problem};
use crate::formats::Format;
use crate::tree::Item;
use crate::{Ipv6Ranges, Provider};

pub const POD_DEFAULT: &str = "10.244.0.0/16";
pub const SERVICE_DEFAULT: &str = "10.96.0.0/16";
pub const NODE_DEFAULT: &str = "10.0.0.0/16";

const LOCAL_NODES: &str = "fd77::/64";
const RESERVED: [(&str, &str); 7] = [
    ("0.0.0.0/8", "reserved addresses"),
    ("127.0.0.0/8", "loopback"),
    ("169.254.0.0/16", "link-local addresses"),
    ("224.0.0.0/3", "multicast and reserved addresses"),
    ("::/8", "reserved addresses"),
    ("fe80::/10", "link-local addresses"),
    ("ff00::/8", "multicast addresses"),
];

// The bounds on their sizes are kubeadm's.
pub const POD_RANGE: Format =
    Format::new("an IPv4 or IPv6 range", POD_DEFAULT, is_either).vetted(|text| vet(text, 8..=24, 48..=64));
pub const SERVICE_RANGE: Format =
    Format::new("an IPv4 or IPv6 range", SERVICE_DEFAULT, is_either).vetted(|text| vet(text, 12..=28, 108..=124));
pub const NODE_RANGE: Format =
    Format::new("an IPv4 range", NODE_DEFAULT, is_range).vetted(|text| vet(text, 16..=24, 0..=128));

pub fn is_range(text: &str) -> bool {
    // Go refuses leading zeros, which some programs read as octal.
    text.parse::<Ipv4Net>().is_ok_and(|range| range.to_string() == text)
}

fn is_either(text: &str) -> bool {
    is_range(text) || text.parse::<Ipv6Net>().is_ok()
}

pub fn overlap(a: impl Into<IpNet>, b: impl Into<IpNet>) -> bool {
    let (a, b) = (a.into(), b.into());
    a.contains(&b) || b.contains(&a)
}

fn vet(text: &str, of_ipv4: RangeInclusive<u8>, of_ipv6: RangeInclusive<u8>) -> Option<Problem> {
    let range: IpNet = text.parse().ok()?;
    if range != range.trunc() {
        let help = format!("did you mean `{}`?", range.trunc());
        return Some(Problem::invalid("does not start at its first address", help));
    }
    let prefixes = if range.addr().is_ipv4() { of_ipv4 } else { of_ipv6 };
    if !prefixes.contains(&range.prefix_len()) {
        let help = format!("use a range from /{} to /{}", prefixes.start(), prefixes.end());
        return Some(Problem::invalid(format!("cannot be a /{}", range.prefix_len()), help));
    }
    let (reserved, what) = RESERVED.iter().find(|(it, _)| it.parse::<IpNet>().is_ok_and(|it| overlap(range, it)))?;
    Some(Problem::new("conflict", format!("overlaps {reserved}, {what}"), "choose another range"))
}

/// `network.KEY` as an IPv4 range, and the IPv6 range that may follow it. `None` where it is absent or refused.
pub fn read(spec: &Item, key: &str, findings: &mut Findings) -> Option<(Ipv4Net, Option<Ipv6Net>)> {
    let item = spec.find(&["network", key]).filter(|item| !item.items().iter().chain([*item]).any(Item::is_invalid))?;
    let problem = match Vec::from_iter(item.texts().flat_map(str::parse))[..] {
        [IpNet::V4(only)] => return Some((only, None)),
        [IpNet::V4(first), IpNet::V6(second)] => return Some((first, Some(second))),
        [IpNet::V6(_), ..] => Problem::unsupported("list an IPv4 range first, and the IPv6 range after it"),
        _ => Problem::invalid("takes one range of each family", "list an IPv4 range, and then an IPv6 range"),
    };
    findings.refuse(&format!("network.{key}"), &item.at, problem);
    None
}

/// `nodes` is the most that the spec can come to have.
pub fn pair(
    spec: &Item,
    (pods, services): (Option<Ipv6Net>, Option<Ipv6Net>),
    (provider, nodes): (&Provider, u32),
    findings: &mut Findings,
) -> Option<Ipv6Ranges> {
    let local: Ipv6Net = LOCAL_NODES.parse().expect("it is a constant");
    let meets_nodes = |range| matches!(provider, Provider::Local { .. }) && overlap(range, local);
    let conflict = |cause: String| Problem::new("conflict", cause, "choose another range");
    let alone = |other: &str| {
        Problem::new("conflict", format!("has an IPv6 range, and `{other}` has none"), "give both one, or neither")
    };
    let (key, problem) = match (pods, services) {
        (None, None) => return None,
        (Some(_), None) => ("podCIDR", alone("network.serviceCIDR")),
        (None, Some(_)) => ("serviceCIDR", alone("network.podCIDR")),
        _ if matches!(provider, Provider::Cloud(_)) => {
            ("podCIDR", foreign(provider, "remove the IPv6 ranges: the machines that kubeplumb orders have only IPv4"))
        }
        (Some(pods), Some(services)) if overlap(pods, services) => {
            ("serviceCIDR", conflict(format!("overlaps {pods}")))
        }
        (Some(pods), Some(services)) if meets_nodes(pods) || meets_nodes(services) => {
            let key = if meets_nodes(pods) { "podCIDR" } else { "serviceCIDR" };
            (key, conflict(format!("overlaps {local}, the network of local nodes")))
        }
        (Some(pods), _) if nodes > 1 << (Ipv6Ranges::NODE_MASK - pods.prefix_len()) => {
            let cause = format!("has no room for {nodes} nodes in {pods}, since each takes a /64");
            ("podCIDR", Problem::invalid(cause, "use a wider range, such as a /56"))
        }
        (Some(pods), Some(services)) => return Some(Ipv6Ranges { pods, services }),
    };
    findings.refuse(&format!("network.{key}"), &spec.find(&["network", key])?.at, problem);
    None
}
