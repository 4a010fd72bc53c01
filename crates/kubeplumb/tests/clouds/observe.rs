//! What the tests of all three clouds look at.

use serde_json::Value;

use crate::support::Cluster;

pub const CONTROLLER: &str = "k8s-app=cloud-controller-manager";

/// The names of the controller's pods.
pub fn controllers(cluster: &Cluster) -> String {
    cluster.kubectl(&["-n", "kube-system", "get", "pods", "-l", CONTROLLER, "-o", "name"])
}

/// The config as a controller's own process has read it, but for its secrets.
pub fn config_as_read(cluster: &Cluster) -> String {
    cluster.kubectl(&["-n", "kube-system", "logs", controllers(cluster).lines().next().unwrap()])
}

/// What `verify` observed, once it has passed.
#[track_caller]
pub fn proved(verification: &Value, node: &str, setting: &str) -> Value {
    let mut rows = verification["settings"].as_array().unwrap().iter();
    let row = rows.find(|row| row["node"] == node && row["setting"] == setting).expect(setting);
    assert_eq!(row["verdict"], "holds", "{row}");
    row["observed"].clone()
}

#[track_caller]
pub fn verify(cluster: &Cluster) -> Value {
    cluster.run(&["verify", "-o", "json"]).exits(0).json()
}
