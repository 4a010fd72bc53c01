//! Rotates the keys of local clusters that serve throughout. They need root; scripts/test installs the rest.

mod held;
mod keys;
#[path = "../support/mod.rs"]
mod support;
mod web;

use std::process::ExitCode;

use serde_json::json;
use support::Cluster;

const FIRST: &str = "control-plane-1";
const WORKER: &str = "web-1";

fn cluster(control_plane: u8) -> Cluster {
    let cluster = Cluster::running(json!({
        "apiVersion": "kubeplumb/v1",
        "kind": "Cluster",
        "name": "keys",
        "kubernetes": "1.34",
        "provider": {"local": {}},
        "rollout": {"timeout": "10m"},
        "defaults": {"kubelet": {"serverTLSBootstrap": true}},
        "controlPlane": {"count": control_plane},
        "nodeGroups": {"web": {"count": 1}},
    }));
    cluster.put_secret("kept throughout");
    web::start(&cluster);
    cluster
}

fn main() -> ExitCode {
    support::runner::run(
        || cluster(1),
        |cluster| drop(cluster.apply(&[]).exits(0).says("No changes")),
        named![
            keys::the_old_encryption_key_opens_nothing,
            keys::old_tokens_are_refused_and_pods_get_new_ones,
            keys::a_new_ca_outlasts_joins_a_renewal_and_a_restore,
        ],
        named![keys::three_control_plane_nodes_serve_while_an_interrupted_rotation_evicts],
    )
}
