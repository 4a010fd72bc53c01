//! What a cluster does for itself over the years, on three control-plane hosts, with a workload that must keep answering.

mod backups;
mod bucket;
mod etcd;
mod keys;
mod reboots;
mod runtime;
mod site;
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;

fn main() -> ExitCode {
    support::hosts::serve_as_helper().unwrap_or_else(|| {
        support::runner::run(
            site::Site::new,
            site::Site::reset,
            named![
                backups::they_are_taken_pruned_and_uploaded,
                backups::the_schedule_follows_new_recipients_and_outlasts_a_rollback,
                backups::neither_a_full_disk_nor_a_dead_bucket_costs_an_older_one,
                reboots::each_node_goes_once_even_if_the_command_is_cut_short,
                reboots::a_node_that_asks_for_one_gets_it_within_the_window,
                reboots::a_node_that_stays_away_or_comes_back_broken_halts_the_rest,
                etcd::members_are_defragmented_singly_with_the_leader_last,
                etcd::a_lost_member_is_named,
                etcd::a_full_one_says_how_it_recovers,
                runtime::containerd_goes_from_1_7_to_2_though_it_is_cut_short,
                keys::each_is_rotated_though_every_stage_is_cut_short,
                backups::the_bucket_and_the_spec_restore_a_lost_control_plane,
            ],
            &[],
        )
    })
}
