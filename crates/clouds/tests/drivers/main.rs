//! The AWS and GCE drivers against their stand-ins, in a network namespace that has only loopback.

mod aws;
mod both;
mod cluster;
mod gce;
#[path = "../stand_ins/mod.rs"]
mod stand_ins;

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::Arc;

use libtest_mimic::{Arguments, Trial};
use serde_json::json;

use crate::cluster::Rig;

const IS_ISOLATED: &str = "KUBEPLUMB_TEST_IS_ISOLATED";

type Test = (&'static str, fn(&Rig));

macro_rules! named {
    ($($module:ident::$test:ident),* $(,)?) => { [$((stringify!($test), $module::$test as fn(&Rig))),*] };
}

fn main() -> ExitCode {
    if env::var_os(IS_ISOLATED).is_none() {
        stand_ins::server::install();
        let mut again = Command::new("unshare");
        again.args(["--map-root-user", "--net", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]);
        panic!("{}", again.args(env::args_os()).env(IS_ISOLATED, "1").exec());
    }
    let on_both = named![
        both::a_cluster_is_built_as_asked_and_leaves_nothing,
        both::an_edit_changes_only_what_new_machines_get,
        both::sizes_only_grow_and_one_machine_can_be_removed,
        both::a_successor_goes_where_it_is_placed,
        both::only_live_machines_of_the_cluster_are_members,
        both::requests_grow_with_pages_and_not_with_machines,
        both::a_lost_server_is_made_again,
        both::throttling_and_expired_credentials_are_ridden_out,
        both::a_failure_gives_its_reason_and_can_be_mended,
        both::work_that_is_cut_short_anywhere_is_finished,
        both::another_owners_cluster_is_left_alone,
        both::every_wrong_name_is_told_at_once,
    ];
    let on_aws = named![
        aws::machines_are_fenced_and_tagged,
        aws::workers_are_private_unless_the_cluster_has_or_asks_for_public_ones,
        aws::an_existing_network_is_used_and_kept,
        aws::what_workloads_made_is_listed_and_kept,
        aws::credentials_of_another_account_are_refused,
        aws::cfn_lint_passes_every_template,
    ];
    let on_gce = named![
        gce::machines_are_fenced_and_described,
        gce::the_control_plane_gets_only_its_custom_role,
        gce::a_lost_zone_does_not_reset_an_autoscaled_size,
        gce::two_clusters_share_an_existing_network_and_leave_it_as_it_was,
        gce::what_others_made_is_listed_and_kept,
        gce::the_stand_in_refuses_what_the_discovery_document_does,
    ];
    let (aws, gce) = (stand_ins::aws::start(), stand_ins::gce::start());
    for (name, value) in [aws.env(), gce.env()].concat() {
        // SAFETY: no other thread has been started.
        unsafe { env::set_var(name, value) };
    }
    let mut all = trials("aws", aws::rig(aws), [&on_both[..], &on_aws].concat());
    all.extend(trials("gce", gce::rig(gce), [&on_both[..], &on_gce].concat()));
    // The faults that a test sets hold for the whole server.
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    libtest_mimic::run(&arguments, all).exit_code()
}

fn trials(cloud: &str, rig: Rig, tests: Vec<Test>) -> Vec<Trial> {
    let rig = Arc::new(rig);
    let trial = |(name, test): Test| {
        let rig = rig.clone();
        Trial::test(format!("{cloud}::{name}"), move || {
            rig.server.set_faults(json!({}));
            test(&rig);
            Ok(())
        })
    };
    tests.into_iter().map(trial).collect()
}
