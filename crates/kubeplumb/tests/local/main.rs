//! End-to-end tests on local nodes. They need root; scripts/test installs the rest.

mod control_plane;
mod crashes;
mod drift;
mod failures;
mod lifecycle;
mod metrics;
mod pipeline;
mod rollouts;
mod settings;
#[path = "../support/mod.rs"]
mod support;
mod trust;
mod tutorial;

use std::process::ExitCode;

use support::{Cluster, eventually};

const CONTROL_PLANE: &str = "control-plane-1";
const FIRST: &str = "compute-1";
const SECOND: &str = "compute-2";

fn compute(settings: serde_json::Value) -> serde_json::Value {
    serde_json::json!({"nodeGroups": {"compute": settings}})
}

fn create() -> Cluster {
    let cluster = Cluster::new(support::example());
    let log = cluster.apply(&[]).exits(0).stderr;
    for node in [CONTROL_PLANE, FIRST, SECOND] {
        assert_eq!(log.matches(&format!("{node}: writing the group's bundle")).count(), 1, "{log}");
    }
    eventually("CoreDNS has a pod on a worker", || {
        cluster
            .kubectl(&["-n", "kube-system", "get", "pods", "-l", "k8s-app=kube-dns", "-o", "wide"])
            .contains("compute-")
    });
    cluster
}

fn reset(cluster: &mut Cluster) {
    cluster.kubectl(&["delete", "pods,pdb,deployments", "--all", "--now", "--wait=false"]);
    cluster.revert().apply(&[]).exits(0);
}

fn main() -> ExitCode {
    support::runner::run(
        create,
        reset,
        named![
            settings::every_value_of_the_example_is_live,
            settings::pods_reach_services_by_name_across_nodes,
            settings::a_second_apply_restarts_nothing,
            settings::exec_passes_everything_on,
            settings::every_kind_is_added_changed_and_removed,
            settings::a_file_restarts_only_its_reader,
            settings::an_empty_list_lifts_the_control_planes_taint_until_it_goes,
            settings::an_empty_group_gives_its_first_node_everything,
            drift::a_flag_taken_from_the_controller_manager_is_named,
            drift::a_scheduler_that_stays_away_leaves_the_version_unproved,
            drift::a_stopped_agent_proves_nothing_and_catches_up,
            drift::hand_edits_are_reported_and_kept,
            drift::a_foreign_flag_is_named_and_never_edited,
            drift::a_held_node_is_left_alone,
            failures::a_kubelet_that_dies_after_healthz_is_rolled_back,
            failures::a_setting_that_a_process_ignores_is_rolled_back,
            failures::a_unit_that_never_finishes_starting_is_rolled_back,
            failures::a_flag_that_ends_the_only_api_server_is_rolled_back,
            failures::what_exits_while_the_api_server_restarts_is_back_when_apply_ends,
            rollouts::a_drain_respects_budgets_and_outlives_the_terminal,
            rollouts::history_lists_releases_and_rollback_publishes_one_again,
            metrics::they_follow_drift_and_a_halt_and_stay_on_loopback_until_moved,
            crashes::a_killed_agent_finishes_its_change,
            crashes::a_full_disk_leaves_the_node_wholly_old,
            trust::forged_releases_are_refused,
            trust::a_node_keeps_to_its_own_group_and_secrets,
            pipeline::the_documented_commands_work,
            pipeline::a_viewer_can_write_nothing_and_read_no_secret,
            pipeline::a_stale_plan_is_refused,
            pipeline::a_second_operator_is_told_who_holds_the_lock,
            trust::two_applies_at_once_lose_no_change,
            trust::signers_change_and_a_lost_key_is_replaced,
            lifecycle::a_second_cluster_is_interrupted_stopped_and_destroyed_beside_it,
        ],
        named![
            control_plane::three_nodes_change_a_flag_while_a_client_keeps_succeeding,
            tutorial::its_commands_do_what_it_says
        ],
    )
}
