//! Real machines. Needs root, and what `preflight` asks for, slirp4netns included.
//!
//! Only filling the cache uses the network; the rest runs in a namespace with no route out.
//! It has no harness because it is also the program that the provider runs as its helper, and gives to the machines.

mod fixture;
mod lifecycle;
mod network;
mod node;

use std::process::{Command, ExitCode};

use kubeplumb_infra::local::helper_main;
use nix::sched::{CloneFlags, unshare};

use crate::fixture::Cluster;

macro_rules! tests {
    ($($test:path),* $(,)?) => { [$((stringify!($test), $test as fn())),*] };
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [role, rest @ ..] if role == "local-helper" => return helper_main(rest.iter().map(Into::into).collect()),
        [role, folder] if role == lifecycle::VICTIM => return lifecycle::victim(folder.as_ref()),
        [node, request, at_least] if node == "node" && request == "request" => {
            return kubeplumb_agent::requests::serve(at_least).map(|()| ExitCode::SUCCESS).unwrap();
        }
        _ => {}
    }
    Cluster::fill_cache();
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    assert!(Command::new("ip").args(["link", "set", "lo", "up"]).status().unwrap().success());

    let tests = tests![
        node::has_kubeadms_layout_and_the_images,
        node::runs_commands_as_they_were_given,
        node::keeps_its_sysctls_to_itself,
        node::loads_an_archive_only_when_it_lacks_the_images,
        network::routes_to_later_machines_and_keeps_clusters_apart,
        network::gateway_follows_readiness,
        network::egress_opens_and_closes,
        lifecycle::data_survives_a_stop_a_kill_and_a_reboot,
        lifecycle::a_killed_command_finishes_when_run_again,
        lifecycle::machines_end_when_their_folder_is_removed,
    ];
    let filters: Vec<&String> = arguments.iter().filter(|argument| !argument.starts_with('-')).collect();
    let mut status = ExitCode::SUCCESS;
    for (name, test) in tests {
        if filters.is_empty() || filters.iter().any(|filter| name.contains(*filter)) {
            let passed = std::panic::catch_unwind(test).is_ok();
            println!("test {name} ... {}", if passed { "ok" } else { "FAILED" });
            status = if passed { status } else { ExitCode::FAILURE };
        }
    }
    status
}
