//! Many ways to break pods through the spec while the node stays Ready, and many changes that break nothing.

mod checks;
mod health;
mod standby;
#[path = "../support/mod.rs"]
mod support;
mod ways;
#[path = "../workloads/web.rs"]
mod web;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use support::Cluster;
use web::{Crash, FIRST, api_server, assert_halts, compute, cri, motd};

/// As the first file moves, while readers restart or the trial runs, and while it goes back.
const CRASHES: [Crash; 4] =
    ["true", "sleep 0.4", "sleep 1", "while test -e /var/lib/kubeplumb/journal/forward.json; do sleep 0.02; done"];

fn each_halts(cluster: &mut Cluster, ways: Vec<ways::Way>, crashes: impl Fn(usize) -> Option<Crash>) {
    let mut missed = Vec::new();
    for (number, (name, change)) in ways.into_iter().enumerate() {
        cluster.change(json!({"rollout": {"timeout": "3m"}}));
        match catch_unwind(AssertUnwindSafe(|| assert_halts(cluster, change, crashes(number)))) {
            Ok(reason) => println!("{name}: {reason}"),
            Err(_) => {
                missed.push(name);
                cluster.revert().apply(&[]).exits(0);
            }
        }
    }
    assert_eq!(missed, [""; 0]);
}

fn on_workers(cluster: &mut Cluster) {
    each_halts(cluster, ways::on_workers(), |_| None);
}

fn on_workers_whose_agent_crashes(cluster: &mut Cluster) {
    each_halts(cluster, ways::on_workers(), |number| Some(CRASHES[number % CRASHES.len()]));
}

fn on_the_control_plane(cluster: &mut Cluster) {
    each_halts(cluster, ways::on_the_control_plane(), |_| None);
}

fn on_a_control_plane_whose_agent_crashes(cluster: &mut Cluster) {
    each_halts(cluster, ways::on_the_control_plane(), |_| Some("sleep 2"));
}

fn fifty_harmless_changes_on_a_busy_machine_all_stay(cluster: &mut Cluster) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _stop = Stop(&is_over);
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        for n in 0..50 {
            let change = match n % 4 {
                _ if n % 25 == 24 => api_server(json!({"event-ttl": format!("{n}h")})),
                0 => compute(json!({"kubelet": {"maxPods": 60 + n}})),
                1 => compute(json!({"sysctls": {"net.core.somaxconn": 5000 + n}})),
                2 => cri(json!({"max_concurrent_downloads": 2 + n})),
                _ => motd(&n.to_string()),
            };
            cluster.change(change).apply(&[]).exits(0);
        }
    });
    assert_eq!(cluster.configz(FIRST)["maxPods"], 108);
}

fn main() -> ExitCode {
    support::runner::run(
        web::create,
        web::reset,
        named![
            checks::a_failed_check_rolls_the_node_back,
            health::what_does_not_work_is_named,
            on_workers,
            on_workers_whose_agent_crashes,
            on_the_control_plane,
            on_a_control_plane_whose_agent_crashes,
            fifty_harmless_changes_on_a_busy_machine_all_stay,
        ],
        named![standby::a_scheduler_on_standby_is_made_to_lead_for_its_trial],
    )
}
