//! Where nodes reach the API.

pub const API_PORT: u16 = 6443;

/// The key of the endpoint among a release's fixed settings.
pub const SETTING: &str = "controlPlane.endpoint";

/// The endpoint of hosts that have no load balancer. Each node then runs one on its own loopback.
pub const BALANCER: &str = "127.0.0.1:10291";
pub const BALANCER_PORT: u16 = 10291;
