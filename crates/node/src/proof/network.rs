//! The API's virtual address, and a node's IPv6 addresses.

use anyhow::{Context, Result};
use ipnet::IpNet;
use kubeplumb_protocol::Reader;
use kubeplumb_protocol::virtual_ip::{HELD_HERE, UNIT};
use serde_json::Value;

use super::Seen;
use crate::live::{Live, addresses, virtual_ip};

pub fn virtual_address(live: &mut Live, declared: &Value) -> Result<Seen> {
    let address = declared.as_str().unwrap_or_default();
    let keepalived = live.process(&Reader::Unit(UNIT.into()))?;
    virtual_ip::leads_to_the_api(address).with_context(|| format!("no ready API server answers at {address}"))?;
    let observed = if addresses::link_with(address.parse()?)?.is_some() { HELD_HERE } else { "held by another host" };
    let evidence = format!("enforced: a ready API server answers there, and keepalived runs (pid {})", keepalived.pid);
    Ok(Seen { observed: observed.into(), holds: true, evidence })
}

pub fn ipv6_pods(live: &Live, declared: &Value) -> Result<Seen> {
    let whole: IpNet = declared.as_str().unwrap_or_default().parse()?;
    let ranges = live.node()?.spec.and_then(|spec| spec.pod_cidrs).context("the Node has no pod range yet")?;
    let holds = ranges.iter().flat_map(|range| range.parse::<IpNet>()).any(|range| whole.contains(&range));
    Ok(Seen { observed: ranges.join(",").into(), holds, evidence: "enforced: on the Node".into() })
}

pub fn ipv6_address(live: &Live, declared: &Value) -> Result<Seen> {
    let addresses = live.node()?.status.and_then(|status| status.addresses).context("the Node has no address yet")?;
    let has_one = addresses.iter().any(|it| it.type_ == "InternalIP" && it.address.contains(':'));
    Ok(Seen::exactly(declared, has_one, "reported: the Node's addresses".into()))
}
