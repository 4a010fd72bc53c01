//! Upgrades, certificates and backups on local nodes. They need root; scripts/test installs the rest.

mod agents;
mod backups;
mod certificates;
#[path = "../support/mod.rs"]
mod support;
mod upgrades;

use std::process::ExitCode;

use serde_json::json;
use support::Cluster;

const CONTROL_PLANE: &str = "control-plane-1";
const WORKERS: [&str; 2] = ["batch-1", "web-1"];

fn old_cluster() -> Cluster {
    Cluster::running(json!({
        "apiVersion": "kubeplumb/v1", "kind": "Cluster", "name": "old", "kubernetes": "1.33",
        "provider": {"local": {}},
        "controlPlane": {
            "encryptSecrets": false,
            "apiServer": {"flags": {"event-ttl": "2h"}},
            "etcd": {"flags": {"snapshot-count": 5000}},
        },
        "nodeGroups": {
            "batch": {"kubelet": {"maxPods": 41}, "kubeletFlags": {"v": 1}},
            "web": {"kubelet": {"maxPods": 42, "evictionHard": {"memory.available": "200Mi"}}},
        },
    }))
}

fn main() -> ExitCode {
    // Each test builds on whatever the ones before it have made of the cluster.
    support::runner::run(
        old_cluster,
        |cluster| drop(cluster.run(&["verify"]).exits(0)),
        named![
            upgrades::what_cannot_work_is_refused_before_it_starts,
            upgrades::a_worker_that_is_added_meanwhile_is_no_newer_than_the_api_server,
            upgrades::a_failed_upgrade_goes_back_at_once,
            upgrades::settings_and_a_workload_come_through_an_interrupted_upgrade,
            backups::a_secret_is_read_back_after_the_control_plane_was_wiped,
            backups::a_control_plane_that_was_off_keeps_its_role,
            certificates::short_lived_ones_are_renewed_in_time,
            certificates::expired_ones_are_repaired_by_one_command,
            agents::a_release_of_a_later_format_brings_its_agent_and_stops_this_command_line,
            agents::a_newer_kubeplumb_replaces_the_agents_and_a_broken_one_does_not,
        ],
        &[],
    )
}
