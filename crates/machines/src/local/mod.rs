//! Machines that are systemd containers on this host.

pub mod layout;
