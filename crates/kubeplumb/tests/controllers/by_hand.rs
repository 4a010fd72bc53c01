//! The real programs that are built by hand, on what kubeplumb makes for them. It needs root and their folder.

mod api;
mod autoscaler;
#[allow(dead_code, reason = "its own test is in the other target")]
mod aws;
mod claims;
mod ebs;
mod gce;
mod openstack;
mod pod;
#[allow(dead_code, reason = "only its server is used")]
#[path = "../scale/server.rs"]
mod server;
mod site;
#[path = "../../../clouds/tests/stand_ins/mod.rs"]
mod stand_ins;
#[path = "../support/mod.rs"]
mod support;

use std::path::PathBuf;

fn built(name: &str) -> PathBuf {
    support::binaries("clouds").join(name)
}

fn main() -> std::process::ExitCode {
    support::runner::run(
        openstack::start,
        |_| (),
        named![openstack::a_service_is_balanced_on_the_named_subnet, openstack::a_claim_gets_a_cinder_volume],
        named![
            ebs::a_claim_gets_a_volume,
            autoscaler::a_group_grows_from_zero,
            gce::nodes_in_two_zones_are_found_and_balanced,
            gce::a_claim_gets_a_disk,
        ],
    )
}
