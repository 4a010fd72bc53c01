//! End-to-end tests of the `ssh` provider. They need root and ssh.

mod joining;
mod leaving;
mod operators;
mod rack;
mod reaching;
#[path = "../support/mod.rs"]
mod support;
mod upkeep;

use std::process::ExitCode;

fn main() -> ExitCode {
    support::hosts::serve_as_helper().unwrap_or_else(|| {
        // Each test says which hosts it needs as nodes, and this order leaves the least to do between them.
        support::runner::run(
            rack::Rack::new,
            |_| (),
            named![
                joining::every_problem_is_reported_at_once_and_nothing_changes,
                joining::hosts_become_a_highly_available_cluster,
                joining::a_host_keeps_its_own_containerd_settings,
                joining::the_api_takes_flannels_objects,
                reaching::exec_passes_everything_on_through_the_jump_host,
                reaching::the_api_is_reached_by_ssh_only_where_it_must_be,
                reaching::a_changed_host_key_is_never_accepted,
                reaching::a_host_that_ssh_cannot_reach_holds_no_change_up,
                joining::a_quota_is_refused_where_it_cannot_be_enforced,
                leaving::a_dead_control_plane_node_is_replaced,
                upkeep::a_patch_upgrade_takes_one_control_plane_node_at_a_time,
                upkeep::certificates_that_are_due_together_are_renewed_in_turn,
                leaving::hosts_that_leave_are_as_they_were,
                leaving::a_node_stays_at_a_new_address_and_joins_again_in_a_new_group,
                upkeep::expired_certificates_are_repaired,
                upkeep::a_backup_is_restored_on_a_wiped_host,
                leaving::destroy_removes_only_what_kubeplumb_made,
            ],
            named![operators::every_command_works_from_an_empty_home],
        )
    })
}
