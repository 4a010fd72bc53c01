//! What the command line and the nodes agree on about `controlPlane.virtualIP`.

pub const UNIT: &str = "kubeplumb-virtual-ip.service";

/// What a node observes while it has the address.
pub const HELD_HERE: &str = "held here";
