//! One module for each section: its shape, and how it is read once the shape has been checked.

mod binaries;
mod cloud;
mod cloud_config;
pub mod cluster;
mod containerd;
mod control_plane;
mod files;
mod flags;
mod gates;
mod groups;
pub mod hosts;
mod images;
mod kubelet;
mod labels;
mod machine;
mod network;
mod owned_flags;
mod owned_paths;
mod provider;
mod proxy;
mod quota;
mod restart;
mod rollout;
mod signers;
mod sysctls;
mod taints;
mod volumes;
