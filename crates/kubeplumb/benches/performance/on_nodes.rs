//! What kubeplumb costs on a node.

use std::thread::sleep;
use std::time::Duration;

use crate::measure::{header, mebibytes, median, row, time};
use crate::server::total;
use crate::support::Cluster;

const NODES: [&str; 2] = ["control-plane-1", "compute-1"];
const AGENT: &str = "/proc/$(systemctl show --value --property MainPID kubeplumb-agent)";

pub fn idle(cluster: &Cluster) {
    let nanoseconds = |node| {
        let threads = cluster.sh(node, &format!("cut -d' ' -f1 {AGENT}/task/*/schedstat"));
        threads.lines().map(|line| line.parse::<f64>().unwrap()).sum::<f64>()
    };
    // The kubelets write only to the Nodes' status.
    let writes = || {
        let metrics = cluster.kubectl(&["get", "--raw", "/metrics"]);
        total(&metrics, "apiserver_request_total", &[",resource=\"nodes\"", "subresource=\"\"", "verb=\"PATCH\""])
    };
    writes();
    sleep(Duration::from_secs(5));
    let (written, mut used) = (writes(), [0.0; 2]);
    let period = time(|| {
        let before = NODES.map(nanoseconds);
        sleep(Duration::from_secs(30));
        used = [0, 1].map(|n| nanoseconds(NODES[n]) - before[n]);
    });
    let written = (writes() - written).to_string();

    header(&["idle agent on", "resident", "of that, not the program's file", "share of a core", "API writes"]);
    for (node, used) in NODES.into_iter().zip(used) {
        let status = cluster.sh(node, &format!("cat {AGENT}/status"));
        let [resident, own] =
            ["VmRSS", "RssAnon"].map(|field| format!("{:.1} MiB", mebibytes(&status, field).unwrap()));
        row(&[node, &resident, &own, &format!("{:.3}%", used / 1e7 / period), &written]);
    }
    row(&["target", "10 MiB", "", "0.1%", "0"]);
}

pub fn doctor(cluster: &Cluster) {
    const COMMANDS: [&str; 3] = ["kubeplumb doctor", "systemctl cat kubelet", "kubelet --version"];
    let titles = COMMANDS.map(|command| format!("`{command}`"));
    header(&["on", &titles[0], &titles[1], &titles[2]]);
    let timed = COMMANDS
        .map(|it| format!("began=${{EPOCHREALTIME/./}}; {it} >/dev/null; echo $((${{EPOCHREALTIME/./}} - began))"));
    for node in NODES {
        let script = format!("for _ in {{1..21}}; do {}; done", timed.join("; "));
        let lines = cluster.run(&["exec", node, "--", "bash", "-ec", &script]).exits(0).stdout;
        let microseconds = |n| median(lines.lines().skip(n).step_by(COMMANDS.len()).map(|line| line.parse().unwrap()));
        let cells = [0, 1, 2].map(|n| format!("{:.0} ms", microseconds(n) / 1000.0));
        row(&[node, &cells[0], &cells[1], &cells[2]]);
    }
}
