//! What must not grow with the cluster: each node's requests, and the output. It needs root.

mod fleet;
mod host;
mod server;
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;

use fleet::Fleet;
use kubeplumb_agent::Host;
use support::{Ran, Run};

fn main() -> ExitCode {
    support::runner::run(|| (), |()| (), &[], named![thirty_nodes, two_hundred_nodes])
}

fn thirty_nodes() {
    requests_and_output_stay_in_bounds(30);
}

fn two_hundred_nodes() {
    requests_and_output_stay_in_bounds(200);
}

fn requests_and_output_stay_in_bounds(nodes: usize) {
    let mut fleet = Fleet::new(nodes);
    run(&fleet, &["verify"], 10).exits(0).says(&format!("on {nodes} nodes"));
    run(&fleet, &["status"], 0).exits(0).says(&format!("compute-1 and {} more", nodes - 2));

    let before = fleet.requests();
    std::thread::sleep(host::MadeUp::ROUND.mul_f32(1.2));
    assert_eq!(fleet.requests(), before, "idle agents or an idle controller made requests");

    fleet.set_max_pods(99);
    run(&fleet, &["verify"], 10).exits(1).says(&format!("compute-1 and {} more  kubelet.maxPods", nodes - 2));
    // About 22, and 2 more each time that agents are too slow for the controller and are asked directly.
    run(&fleet, &["apply", "--yes"], 32).exits(0).says(&format!("{nodes} of {nodes} nodes are at release 2"));

    fleet.server.kill();
    fleet.server.start();
    fleet.await_agents();
    fleet.command(&["verify"]).ran().exits(0);
}

/// The requests are those of everyone: the command, the controller and the agents.
#[track_caller]
fn run(fleet: &Fleet, arguments: &[&str], for_each_node: u64) -> Ran {
    const BESIDES: u64 = 20;
    let before = fleet.requests();
    let ran = fleet.command(arguments).ran();
    let requests = fleet.settled_requests() - before;
    assert!(requests <= for_each_node * fleet.nodes as u64 + BESIDES, "{requests} requests:\n{}", ran.all());
    // Up to 20 slow nodes are named.
    assert!(ran.all().lines().count() < 60, "{}", ran.all());
    ran
}
