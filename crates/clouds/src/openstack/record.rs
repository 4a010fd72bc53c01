//! What a stack's templates are made from. It is kept among the stack's files, so every later release must read it.
//!
//! Heat resizes, rebuilds or replaces a server whose properties change. So each server's `Make` is kept for as long
//! as it lives, and an edit reaches only the servers that come after it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub const API_PORT: u16 = 6443;
pub const FILE: &str = "kubeplumb-1.json";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub cluster: String,
    pub owner: String,
    pub site: Site,
    pub allow_from: Vec<String>,
    pub dns_nameservers: Vec<String>,
    pub node_ports: (u16, u16),
    pub control_plane: Pool,
    pub workers: BTreeMap<String, Pool>,
    /// By group, while a repair has shrunk the stack: the size to go back to.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub owed_sizes: BTreeMap<String, u32>,
}

/// What cannot change under running servers.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub network: Network,
    pub external_network: Option<String>,
    /// Otherwise the API's address is a port, which the one control-plane machine holds.
    pub has_balancer: bool,
    pub balancer_provider: Option<String>,
    /// The balancer asks for `/readyz`. Heat cannot change a monitor's type, since a pool takes only one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub checks_readiness: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Network {
    Made { cidr: String },
    Existing { network: String, subnet: String, cidr: String },
}

impl Site {
    /// OVN has one algorithm and no list of sources. It keeps the client's address, so the firewall decides.
    pub fn has_ovn(&self) -> bool {
        self.balancer_provider.as_deref() == Some("ovn")
    }
}

impl Record {
    /// Who may reach the API. Octavia's load balancers connect from addresses of their own on the subnet.
    pub fn api_sources(&self) -> BTreeSet<&str> {
        let subnet = self.site.has_balancer.then(|| self.site.network.cidr());
        self.allow_from.iter().map(String::as_str).chain(subnet).collect()
    }

    /// The control plane's rules, as ports and ranges.
    pub fn openings(&self) -> Vec<(u16, &str)> {
        let ssh = self.allow_from.iter().map(|from| (22, from.as_str()));
        ssh.chain(self.api_sources().into_iter().map(|from| (API_PORT, from))).collect()
    }
}

impl Network {
    pub fn cidr(&self) -> &str {
        let (Self::Made { cidr } | Self::Existing { cidr, .. }) = self;
        cidr
    }
}

/// One group's servers.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    /// For new servers.
    pub make: Make,
    pub user_data: String,
    /// The least and the greatest size that Heat accepts.
    pub bounds: Option<(u32, u32)>,
    /// By server name: every machine of the control plane, and the workers that were made otherwise than `make`.
    pub kept: BTreeMap<String, Make>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Make {
    pub flavor: Named,
    pub image: Named,
    pub keypair: Option<String>,
    /// Workers take them in turn, by their numbers.
    pub zones: Vec<String>,
    /// Cinder has zones of the same names, and may attach a volume only within its own.
    pub has_volume_zones: bool,
    pub root_gib: Option<u64>,
    pub data_gib: Option<u64>,
    /// It is in the server group that keeps the control plane on different hypervisors.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_spread: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Named {
    pub id: String,
    pub name: String,
}

impl Pool {
    pub fn make_of(&self, server: &str) -> &Make {
        self.kept.get(server).unwrap_or(&self.make)
    }

    /// Widens the bounds as far as `size` needs.
    pub fn admit(&mut self, size: u32) {
        self.bounds = self.bounds.map(|(min, max)| (min.min(size), max.max(size)));
    }
}

/// A worker's name in its ResourceGroup, which is also the end of its own.
pub fn number(server: &str) -> &str {
    server.rsplit('-').next().unwrap_or(server)
}
