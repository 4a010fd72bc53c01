//! End-to-end tests of the three clouds. They need root, ssh, and what each cloud's stand-in installs.

mod add_ons;
mod aws;
mod gce;
mod magnum;
mod observe;
mod openstack;
mod relay;
mod site;
#[path = "../../../clouds/tests/stand_ins/mod.rs"]
mod stand_ins;
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;

fn main() -> ExitCode {
    support::hosts::serve_as_helper().unwrap_or_else(|| {
        support::runner::run(
            openstack::start,
            |_| (),
            named![magnum::a_template_becomes_a_completed_stack, openstack::the_controller_reads_the_subnets_uuid],
            named![
                aws::a_group_scaled_from_zero_long_after_gives_a_proved_node,
                gce::three_zones_give_multizone,
                gce::outdated_machines_are_replaced,
                gce::hosts_that_exist_get_the_controller_and_nothing_is_made,
            ],
        )
    })
}
