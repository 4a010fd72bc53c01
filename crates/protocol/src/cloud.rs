//! What a bundle says of the cloud that its nodes are on.

use serde::{Deserialize, Serialize};

/// The container that each control-plane node runs, in `kube-system`.
pub const CONTROLLER: &str = "cloud-controller-manager";
/// The add-on that runs it, and the one with the cloud's volume driver. No name in a spec has a dot.
pub const CONTROLLER_ADD_ON: &str = "cloud.controller";
pub const DRIVER_ADD_ON: &str = "cloud.volume-driver";
/// The cloud config's key in its Secret.
pub const CONFIG_KEY: &str = "cloud.conf";
/// Where the controller's pod has that Secret.
pub const CONFIG_FOLDER: &str = "/etc/cloud-config";

pub fn is_cloud_add_on(name: &str) -> bool {
    [CONTROLLER_ADD_ON, DRIVER_ADD_ON].contains(&name)
}

pub fn config_in_pod() -> String {
    format!("{CONFIG_FOLDER}/{CONFIG_KEY}")
}

/// With what a machine says of itself, this gives its providerID.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Platform {
    OpenStack,
    Aws,
    Gce { project: String },
}

/// A live machine of the cluster, as its cloud describes it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Member {
    /// Its Node's.
    pub name: String,
    pub group: String,
    pub address: std::net::Ipv4Addr,
}

/// What to read from the running controller.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum ControllerProbe {
    Flag {
        name: String,
    },
    Image,
    /// All of its config, secrets included.
    Config,
    ConfigKey {
        section: String,
        key: String,
    },
}
