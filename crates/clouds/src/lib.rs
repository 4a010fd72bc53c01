//! What differs between OpenStack, AWS and GCE: their APIs, their templates and their controllers' settings.

pub mod aws;
mod blocking;
mod config;
mod driver;
mod fields;
pub mod gce;
mod groups;
pub mod http;
pub mod lookup;
mod names;
pub mod openstack;

pub use config::{Entry, Found};
pub use driver::*;
pub use names::{control_plane_name, name_prefix};
