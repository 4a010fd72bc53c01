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
mod images;
pub mod lookup;
mod membership;
mod names;
pub mod openstack;
mod volumes;

pub use config::{ConfigKey, Found};
pub use controller::flags as controller_flags;
pub use driver::*;
use kubeplumb_spec::{Cloud, CloudKind, Spec};
pub use membership::members;
pub use names::{control_plane_name, name_prefix};
pub use volumes::{HAS_VOLUME_DRIVER, volume_driver};

/// `owner` marks this cluster's resources, and `known` is what has been found so far. It does no I/O.
pub fn driver(spec: &Spec, cloud: &Cloud, owner: &str, known: &Found) -> Box<dyn Driver> {
    match cloud.kind {
        CloudKind::OpenStack(_) => openstack::driver(spec, owner, known),
        CloudKind::Aws(_) => aws::driver(spec, owner, known),
        CloudKind::Gce(_) => gce::driver(spec, owner, known),
    }
}

/// In the order in which they can be made. The Secret gets its content from whoever makes it.
pub fn add_ons(spec: &Spec, found: &Found, secret: &str) -> Vec<serde_json::Value> {
    let Some(cloud) = spec.provider.cloud() else { return Vec::new() };
    [controller::objects(spec, cloud, secret), volumes::objects(spec, found, secret)].concat()
}
