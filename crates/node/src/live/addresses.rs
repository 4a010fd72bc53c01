//! This machine's own addresses.

use std::net::{IpAddr, Ipv6Addr};
use std::process::Command;

use anyhow::{Context, Result};

use super::command;

/// The name of the link that has that address.
pub fn link_with(address: IpAddr) -> Result<Option<String>> {
    Ok(show(&["to", &address.to_string()])?.split_whitespace().nth(1).map(String::from))
}

/// The first lasting IPv6 address of the link that has `address`.
pub fn ipv6_beside(address: IpAddr) -> Result<Ipv6Addr> {
    let link = link_with(address)?.with_context(|| format!("no link has the address {address}"))?;
    let listed = show(&["dev", &link, "scope", "global", "-temporary", "-deprecated", "-dadfailed"])?;
    let found = listed.split([' ', '/']).find_map(|word| word.parse().ok());
    found.with_context(|| format!("the cluster is dual-stack, and {link} has no IPv6 address: give it one"))
}

fn show(selector: &[&str]) -> Result<String> {
    command::output(Command::new("ip").args(["-oneline", "address", "show"]).args(selector))
}
