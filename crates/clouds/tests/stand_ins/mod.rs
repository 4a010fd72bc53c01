//! What stands in for each cloud in tests. Their machines never boot.

#![allow(dead_code, reason = "each target that includes this uses a part of it")]

pub mod aws;
pub mod gce;
pub mod openstack;
pub mod server;

use std::net::Ipv4Addr;

/// A machine, as its cloud would describe it to cloud-init.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reported {
    /// What its Node should be called.
    pub name: String,
    pub instance_id: String,
    pub hostname: String,
    pub zone: String,
    pub private: Ipv4Addr,
    pub public: Option<Ipv4Addr>,
    pub user_data: String,
}
