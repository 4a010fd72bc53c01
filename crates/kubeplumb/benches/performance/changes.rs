//! The same work, done in turn by kubeplumb and by a baseline.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use kubeplumb_protocol::network_policy::UPSTREAM;
use serde_json::{Value, json};

use crate::baseline::{Baseline, Play};
use crate::measure::{median, row, seconds, time};
use crate::plain_hosts::PlainHosts;
use crate::support::network::pack_enforcer;
use crate::support::{Cluster, example};

pub const VERSION: &str = "1.34";
const EARLIER: &str = "1.33";

/// Neither `check` nor `doctor` can judge it, so only the API server finds it wrong.
const BAD_FLAG: (&str, &str) = ("runtime-config", "apps/v9=true");

/// Until the API has been up for this long, its clients back off further from its next outage.
const BACK_OFF_RESET: Duration = Duration::from_mins(2);

/// `round` returns kubeplumb's time, and the baseline's.
fn compare([work, baseline, target]: [&str; 3], rounds: u32, round: impl FnMut(u32) -> (f64, f64)) {
    let times =
        (1..=rounds).map(round).inspect(|(ours, theirs)| eprintln!("{work}: {ours:.2} s against {theirs:.2} s"));
    let (ours, theirs): (Vec<_>, Vec<_>) = times.unzip();
    let (ours, theirs) = (median(ours), median(theirs));
    row(&[work, &seconds(ours), baseline, &seconds(theirs), &format!("{:.2}", ours / theirs), target]);
}

fn apply(cluster: &mut Cluster, patch: Value, status: i32) -> f64 {
    let cluster = cluster.change(patch);
    time(|| cluster.apply(&[]).exits(status))
}

fn api_server(flag: &str, value: Value) -> Value {
    json!({"controlPlane": {"apiServer": {"flags": {flag: value}}}})
}

pub fn create(rounds: u32) {
    let mut with_dns = Vec::new();
    compare(["nothing to 3 nodes Ready", "scripted kubeadm", "0.5"], rounds, |_| {
        let (proved, ended) = create_until_proved(&Cluster::new(example()));
        with_dns.push(ended);
        (proved, Baseline::new(VERSION, 3).1)
    });
    row(&["the same, until cluster DNS is ready too", &seconds(median(with_dns)), "", "", "", ""]);

    // A local cluster enforces NetworkPolicy only if it is given the image.
    if let Some(program) = std::env::var_os("KUBEPLUMB_TEST_KUBE_ROUTER") {
        compare(["the same, until NetworkPolicy is proved too", "scripted kubeadm", "0.6"], rounds, |_| {
            let mut cluster = Cluster::new(example());
            pack_enforcer(UPSTREAM, program.as_ref(), &cluster.path("enforcer.tar"));
            cluster.change(json!({"images": {"archives": "enforcer.tar"}, "network": {"policy": true}}));
            let (proved, _) = create_until_proved(&cluster);
            drop(cluster);
            (proved, Baseline::new(VERSION, 3).1)
        });
    }
}

pub fn create_over_ssh(rounds: u32) {
    compare(["the same over SSH, with images to import", "scripted kubeadm", "0.5"], rounds, |_| {
        let ours = {
            let plain = PlainHosts::new(VERSION, 3);
            plain.boot_seconds + create_until_proved(&plain.cluster()).0
        };
        (ours, Baseline::new(VERSION, 3).1)
    });
}

/// Each side takes minutes, and needs a new cluster, so there is one round.
pub fn upgrade() {
    compare(["a minor upgrade of 3 nodes", "scripted `kubeadm upgrade`", "0.5"], 1, |_| {
        let ours = {
            let plain = PlainHosts::new(EARLIER, 3);
            let mut cluster = plain.cluster();
            cluster.apply(&[]).exits(0);
            apply(&mut cluster, json!({"kubernetes": VERSION, "binaries": {"folder": plain.offer(VERSION)}}), 0)
        };
        (ours, Baseline::new(EARLIER, 3).0.upgrade(VERSION))
    });
}

/// `apply` goes on to wait for kube-proxy and DNS, which the baseline does not. Returns both times.
fn create_until_proved(cluster: &Cluster) -> (f64, f64) {
    let began = Instant::now();
    let mut apply = cluster.command(&["apply", "--yes"]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(apply.stderr.take().unwrap()).lines();
    let log: Vec<_> = lines.map(|line| (line.unwrap(), began.elapsed().as_secs_f64())).collect();
    assert!(apply.wait().unwrap().success(), "{log:#?}");
    let proved: Vec<f64> = log.iter().filter(|(line, _)| line.ends_with(": proved")).map(|(_, time)| *time).collect();
    assert_eq!(proved.len(), 3, "{log:#?}");
    (proved[2], began.elapsed().as_secs_f64())
}

pub fn kubelet(rounds: u32, cluster: &mut Cluster, baseline: &Baseline) {
    let mut with_pods = Vec::new();
    compare(["one kubelet setting on 3 nodes", "Ansible", "0.5"], rounds, |round| {
        let (ours, theirs) = set_max_pods(cluster, baseline, 50 + round);
        with_pods.push((ours, time(|| baseline.ansible(70 + round, 1, Play::ChangesAndTriesPods))));
        (ours, theirs)
    });
    let tries_pods = "Ansible, with a pod on each group's first node";
    compare(["the same", tries_pods, "0.33"], rounds, |round| with_pods[round as usize - 1]);
}

pub fn kubelet_on_ten(rounds: u32) {
    let baseline = Baseline::new(VERSION, 10).0.with_python();
    let mut cluster = Cluster::new(example());
    cluster.change_for_good(json!({"nodeGroups": {"compute": {"count": 9}}})).apply(&[]).exits(0);
    compare(["one kubelet setting on 10 nodes", "Ansible", "0.33"], rounds, |round| {
        set_max_pods(&mut cluster, &baseline, 50 + round)
    });
}

fn set_max_pods(cluster: &mut Cluster, baseline: &Baseline, max_pods: u32) -> (f64, f64) {
    let setting = json!({"kubelet": {"maxPods": max_pods}});
    let ours = apply(cluster, json!({"defaults": setting, "nodeGroups": {"compute": setting}}), 0);
    (ours, time(|| baseline.ansible(max_pods, 1, Play::Changes)))
}

pub fn no_op(rounds: u32, cluster: &mut Cluster, baseline: &Baseline) {
    baseline.ansible(49, 3, Play::Changes);
    compare(["nothing to change", "Ansible", "0.05"], 3 * rounds, |_| {
        (apply(cluster, json!({}), 0), time(|| baseline.ansible(49, 3, Play::ChangesNothing)))
    });
}

pub fn api_flag(rounds: u32, cluster: &mut Cluster, baseline: &Baseline) {
    let mut with_pod = Vec::new();
    compare(["one API server flag", "editing the manifest", "0.2"], rounds, |round| {
        let hours = format!("{}h", 2 + round);
        let ours = apply(cluster, api_server("event-ttl", hours.as_str().into()), 0);
        let (ended, ready) = (Instant::now(), time(|| baseline.set_flag(&format!("--event-ttl={hours}"))));
        with_pod.push((ours, ready + time(|| baseline.start_pod())));
        sleep(BACK_OFF_RESET.saturating_sub(ended.elapsed()));
        (ours, ready)
    });
    compare(["the same", "that, until a new pod runs too", ""], rounds, |round| with_pod[round as usize - 1]);
}

pub fn bad_flag(rounds: u32, cluster: &mut Cluster, baseline: &Baseline) {
    let (flag, value) = BAD_FLAG;
    compare(["a bad API server flag, to healthy again", "by hand", "0.2"], rounds, |round| {
        let ours = apply(cluster, api_server(flag, value.into()), 1);
        // This succeeds only if the node is wholly back.
        apply(cluster, api_server(flag, Value::Null), 0);
        let (ended, theirs) = (Instant::now(), time(|| baseline.set_and_undo_bad_flag(flag, value)));
        sleep(BACK_OFF_RESET.saturating_sub(ended.elapsed()) * u32::from(round < rounds));
        (ours, theirs)
    });
}
