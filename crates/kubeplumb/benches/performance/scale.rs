//! Many groups, and many nodes.

use std::fs::{self, File};
use std::net::TcpListener;
use std::thread::sleep;
use std::time::{Duration, Instant};

use procfs::process::{Process, Stat};
use serde_json::{Map, json};

use crate::fleet::Fleet;
use crate::measure::{header, mebibytes, median, row, seconds, time};
use crate::server::ADDRESS;
use crate::support::{Cluster, example};

pub fn groups(rounds: u32) {
    let group = |n: u32| {
        let mut group = example()["nodeGroups"]["compute"].take();
        json_patch::merge(&mut group, &json!({"count": 0, "kubelet": {"containerLogMaxFiles": 2 + n}}));
        (format!("group-{n}"), group)
    };
    let mut spec = example();
    spec["nodeGroups"] = (0..500).map(group).collect::<Map<_, _>>().into();
    let cluster = Cluster::new(spec);
    header(&["500 groups", "time", "target"]);
    for arguments in [&["check"][..], &["render", "--out", "rendered"]] {
        let times = (0..3 * rounds).map(|_| time(|| cluster.run(arguments).exits(0)));
        row(&[&format!("`{}`", arguments[0]), &seconds(median(times)), "1 s"]);
    }
}

pub fn nodes(sizes: &[u16], rounds: u32) {
    let columns: Vec<_> = sizes.iter().map(|&nodes| figures(nodes.into(), rounds)).collect();
    println!("\nProcessor time is that of the command line + the controller + kube-apiserver and etcd + the agents.");
    let titles: Vec<String> = sizes.iter().map(|nodes| format!("{nodes} nodes")).collect();
    header(&Vec::from_iter([""].into_iter().chain(titles.iter().map(String::as_str))));
    for (n, (title, _)) in columns[0].iter().enumerate() {
        row(&Vec::from_iter([*title].into_iter().chain(columns.iter().map(|column| &*column[n].1))));
    }
}

fn figures(nodes: usize, rounds: u32) -> Vec<(&'static str, String)> {
    let mut fleet = Fleet::new(nodes);
    let verify = Cost::of(&fleet, &["verify"]);
    let statuses: Vec<Cost> = (0..rounds).map(|_| Cost::of(&fleet, &["status"])).collect();
    let status = Cost { time: median(statuses.iter().map(|cost| cost.time)), ..statuses[0] };
    fleet.set_max_pods(99);
    let apply = Cost::of(&fleet, &["apply", "--yes"]);

    fleet.server.kill();
    let attempts = most_attempts_in_a_second();
    let back = time(|| {
        fleet.server.start();
        fleet.await_agents();
    });
    let each = |cost: &Cost| format!("{:.1}", cost.requests as f64 / nodes as f64);
    vec![
        ("`status`", status.describe()),
        ("`verify`", verify.describe()),
        ("`apply` of a kubelet setting", apply.describe()),
        ("processor time for each node, in `verify`", verify.work_for_each(nodes)),
        ("processor time for each node, in `apply`", apply.work_for_each(nodes)),
        ("requests for each node, in `verify`", each(&verify)),
        ("requests for each node, in `apply`", each(&apply)),
        ("the controller's most memory", format!("{:.0} MiB", most_memory(fleet.controller.0.id()).unwrap())),
        ("most connections in one second of an outage", attempts.to_string()),
        ("API server started to all agents back", seconds(back)),
    ]
}

#[derive(Clone, Copy)]
struct Cost {
    time: f64,
    memory: f64,
    requests: u64,
    work: [f64; 4],
}

/// The processor seconds so far of the command line, the controller, the API server with etcd, and the agents.
fn work(fleet: &Fleet) -> [f64; 4] {
    let of = |process: u32, ticks: fn(Stat) -> u64| {
        let stat = Process::new(process.cast_signed()).unwrap().stat().unwrap();
        ticks(stat) as f64 / procfs::ticks_per_second() as f64
    };
    let own = |process| of(process, |stat| stat.utime + stat.stime);
    let commands = of(std::process::id(), |stat| (stat.cutime + stat.cstime).cast_unsigned());
    let servers = fleet.server.api.iter().chain([&fleet.server.etcd]).map(|server| own(server.0.id()));
    [commands, own(fleet.controller.0.id()), servers.sum(), own(std::process::id())]
}

impl Cost {
    fn of(fleet: &Fleet, arguments: &[&str]) -> Self {
        let (log, before, mut memory) = (fleet.cluster.path("output"), fleet.requests(), 0.0);
        let earlier = work(fleet);
        let time = time(|| {
            let mut child = fleet.command(arguments).stdout(File::create(&log).unwrap()).spawn().unwrap();
            while child.try_wait().unwrap().is_none() {
                sleep(Duration::from_millis(5));
                memory = most_memory(child.id()).unwrap_or(memory);
            }
            assert!(child.wait().unwrap().success(), "{}", fs::read_to_string(&log).unwrap());
        });
        let later = work(fleet);
        let work = std::array::from_fn(|n| later[n] - earlier[n]);
        let cost = Self { time, memory, requests: fleet.requests() - before, work };
        eprintln!("{} on {} nodes: {}, {} requests", arguments[0], fleet.nodes, cost.describe(), cost.requests);
        cost
    }

    fn work_for_each(&self, nodes: usize) -> String {
        self.work.map(|seconds| format!("{:.1}", 1000.0 * seconds / nodes as f64)).join(" + ") + " ms"
    }

    fn describe(&self) -> String {
        format!("{}, {:.0} MiB", seconds(self.time), self.memory)
    }
}

fn most_memory(process: u32) -> Option<f64> {
    mebibytes(&fs::read_to_string(format!("/proc/{process}/status")).ok()?, "VmHWM")
}

/// Stands in for the API server, and hangs up on everyone.
fn most_attempts_in_a_second() -> u32 {
    let listener = TcpListener::bind(ADDRESS).unwrap();
    listener.set_nonblocking(true).unwrap();
    let (began, mut attempts) = (Instant::now(), [0; 10]);
    while let Some(count) = attempts.get_mut(began.elapsed().as_secs() as usize) {
        match listener.accept() {
            Ok(_) => *count += 1,
            Err(_) => sleep(Duration::from_millis(2)),
        }
    }
    attempts.into_iter().max().unwrap()
}
