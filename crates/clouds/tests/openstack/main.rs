//! The OpenStack driver against the real services. Needs root. The tests share one cloud and run at once.

mod access;
mod machines;
mod networks;
#[path = "../stand_ins/mod.rs"]
mod stand_ins;
mod support;

use std::process::ExitCode;
use std::sync::Arc;

use libtest_mimic::{Arguments, Trial};
use nix::sched::{CloneFlags, unshare};
use stand_ins::openstack::{self, OpenStack};

macro_rules! tests {
    ($($test:path),* $(,)?) => { [$((stringify!($test), $test as fn(&OpenStack))),*] };
}

fn main() -> ExitCode {
    let tests = tests![
        machines::an_edit_reaches_only_new_servers,
        machines::a_failed_stack_gives_its_reason_and_is_mended,
        machines::a_deleted_image_is_named_with_a_way_round,
        machines::requests_grow_with_pages_and_not_with_machines,
        networks::an_existing_network_is_used_and_left,
        networks::octavia_balances_several_control_plane_machines,
        networks::what_cannot_be_built_is_refused_with_every_cause,
        access::existing_machines_get_a_credential_of_their_own,
        access::a_colleague_keeps_the_credential_and_outlives_a_token,
        access::a_user_whom_octavia_refuses_can_do_without_it,
        access::the_credential_tells_of_a_server_and_cannot_delete_it,
        networks::a_provider_network_gets_internal_load_balancers,
        access::other_logins_work_or_say_why_not,
    ];
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(tests.len());
    openstack::install();
    unshare(CloneFlags::CLONE_NEWNET).expect("a network namespace needs root");
    let cloud = Arc::new(OpenStack::start_with_octavia());
    let logins = access::write_logins(&cloud);
    for (name, value) in
        cloud.env().into_iter().chain([("OS_CLIENT_SECURE_FILE".into(), logins.path().display().to_string())])
    {
        // SAFETY: there is no other thread yet.
        unsafe { std::env::set_var(name, value) };
    }
    let trials = tests.map(|(name, test)| {
        let cloud = cloud.clone();
        Trial::test(name, move || {
            test(&cloud);
            Ok(())
        })
    });
    libtest_mimic::run(&arguments, trials.into()).exit_code()
}
