//! What differs between OpenStack, AWS and GCE: their APIs, their templates and their controllers' settings.

pub mod aws;
mod blocking;
mod config;
mod controller;
mod driver;
mod fields;
pub mod gce;
mod groups;
pub mod http;
pub mod lookup;
mod names;
pub mod openstack;

pub use config::{ConfigKey, Found};
pub use controller::{add_ons, flags as controller_flags};
pub use driver::*;
use kubeplumb_spec::{Cloud, CloudKind, Spec};
pub use names::{control_plane_name, name_prefix};

/// `owner` marks this cluster's resources, and `known` is what has been found so far. It does no I/O.
pub fn driver(spec: &Spec, cloud: &Cloud, owner: &str, known: &Found) -> Box<dyn Driver> {
    match cloud.kind {
        CloudKind::OpenStack(_) => openstack::driver(spec, owner, known),
        CloudKind::Aws(_) => aws::driver(spec, owner, known),
        CloudKind::Gce(_) => gce::driver(spec, owner, known),
    }
}
