//! The trial pod, the gates and the repairs that `apply` makes, on local nodes. They need root.

mod files;
mod gates;
mod repair;
#[path = "../support/mod.rs"]
mod support;
mod trial;
mod web;

use std::process::ExitCode;

fn main() -> ExitCode {
    support::runner::run(
        web::create,
        web::reset,
        named![
            trial::changes_that_leave_a_node_ready_and_its_pods_broken_halt_at_the_first,
            trial::a_crash_does_not_turn_rollback_off,
            trial::it_runs_on_cordoned_tainted_and_full_nodes_and_evicts_nothing,
            trial::a_node_that_was_broken_can_be_mended_and_does_not_vouch_for_its_group,
            trial::a_new_node_stays_tainted_until_its_pods_work,
            gates::a_soak_and_a_pause_need_no_terminal,
            repair::apply_puts_back_its_own_namespace_and_roles,
            files::a_file_that_another_names_is_mounted_and_restarts_its_reader,
            files::a_control_plane_that_is_down_is_heard_and_mended,
        ],
        &[],
    )
}
