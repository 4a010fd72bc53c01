use std::net::Ipv4Addr;

use kubeplumb_protocol::Identity;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Machine {
    pub name: String,
    pub group: String,
    pub address: Ipv4Addr,
    /// Where the provider routes a range to the machine, its Node must have the same one.
    /// In a dual-stack cluster, two with a comma between them.
    pub pod_cidr: Option<String>,
    /// False only for a machine that the provider can start.
    pub running: bool,
}

/// A machine that the spec names.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    pub name: String,
    pub group: String,
    /// It was seen not to be the node that has had its name, as after a new installation.
    pub is_bare: bool,
}

impl Machine {
    /// Only the machine itself knows its `provider_id`.
    pub fn identity(&self) -> Identity {
        Identity { name: self.name.clone(), group: self.group.clone(), address: self.address.into(), provider_id: None }
    }
}
