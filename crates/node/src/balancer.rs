//! The balancer on this node's loopback, through which it reaches the API of a cluster that has no load balancer.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::time::Duration;

use anyhow::{Context, Result};
use kubeplumb_protocol::endpoint::{API_PORT, BALANCER};
use kubeplumb_protocol::paths::API_SERVERS;

use crate::disk::{Disk, DiskFile, Tree};

pub(crate) const UNIT: &str = "kubeplumb-balancer.service";

/// With the time to connect again, a lost host then costs a node under 5 s.
const SILENCE: Duration = Duration::from_secs(3);

pub fn run() -> Result<()> {
    let listener = TcpListener::bind(BALANCER).with_context(|| format!("cannot listen on {BALANCER}"))?;
    sd_notify::notify(&[sd_notify::NotifyState::Ready])?;
    kubeplumb_balancer::serve(&listener, Some(SILENCE), || with_port(&known()));
    Ok(())
}

pub fn set(servers: &BTreeSet<IpAddr>) -> Result<()> {
    let lines: String = servers.iter().map(|address| format!("{address}\n")).collect();
    Ok(Tree::node().replace(API_SERVERS, &DiskFile::file(lines, 0o644))?)
}

/// For the controller's list. One that leads nowhere, as in a restored snapshot, would cut the node off for good.
pub fn follow(servers: &BTreeSet<IpAddr>) -> Result<()> {
    if *servers != known() && kubeplumb_balancer::connect(&with_port(servers)).is_some() {
        set(servers)
    } else {
        Ok(())
    }
}

fn known() -> BTreeSet<IpAddr> {
    fs_err::read_to_string(API_SERVERS).unwrap_or_default().split_whitespace().flat_map(str::parse).collect()
}

fn with_port(addresses: &BTreeSet<IpAddr>) -> Vec<SocketAddr> {
    addresses.iter().map(|&address| (address, API_PORT).into()).collect()
}
