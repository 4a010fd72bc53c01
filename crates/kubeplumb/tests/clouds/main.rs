//! End-to-end tests of the three clouds. They need root, ssh, and what each cloud's stand-in installs.

mod aws;
mod gce;
mod observe;
mod openstack;
mod site;
#[path = "../../../clouds/tests/stand_ins/mod.rs"]
mod stand_ins;
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;

fn main() -> ExitCode {
    support::hosts::serve_as_helper().unwrap_or_else(|| {
        support::runner::run(
            || (),
            |()| (),
            &[],
            named![
                aws::a_group_scaled_from_zero_long_after_gives_a_proved_node,
                gce::three_zones_give_multizone,
                gce::hosts_that_exist_get_the_controller_and_nothing_is_made,
                openstack::the_controller_reads_the_subnets_uuid,
            ],
        )
    })
}
