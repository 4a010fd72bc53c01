//! `doctor --cluster` on three real nodes, and on many simulated ones.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use futures::{StreamExt, stream};
use kubeplumb_doctor::cluster::{ClusterReport, NodeInfo, Options};
use kubeplumb_workflows::doctor::{AT_ONCE, Reader, Shell};

use crate::measure::{header, median, row, seconds, time};
use crate::support::{Cluster, Run};

const SIMULATED: usize = 500;
const POD_START: Duration = Duration::from_secs(2);

pub fn cluster(cluster: &Cluster, rounds: u32) {
    header(&["`doctor --cluster` on", "time", "waiting for pods alone"]);
    cluster.kubectl(&["version"]);
    let doctor = || cluster.run(&["doctor", "--cluster", "--yes", "--kubeconfig", "kubeconfig"]).exits(0);
    row(&["3 real nodes", &seconds(median((0..rounds).map(|_| time(doctor)))), ""]);

    // A simulated node is a shell on this machine, with a copy of a real worker's files.
    let folders = "etc/kubernetes etc/containerd etc/systemd etc/cni usr/lib/systemd/system var/lib/kubelet/*.*";
    let copy = format!(
        "mkdir node; '{}' exec compute-1 -- sh -c 'cd /; tar c {folders}' | tar x -C node",
        cluster.program.display()
    );
    std::process::Command::new("sh")
        .args(["-ec", &copy])
        .current_dir(cluster.path(""))
        .env("KUBEPLUMB_HOME", cluster.path("home"))
        .ran()
        .exits(0);
    let took = time(|| tokio::runtime::Runtime::new().unwrap().block_on(simulate(&cluster.path("node"))));
    let waiting = POD_START.as_secs_f64() * SIMULATED.div_ceil(AT_ONCE) as f64;
    row(&[&format!("{SIMULATED} simulated nodes"), &seconds(took), &seconds(waiting)]);
}

async fn simulate(root: &Path) -> ClusterReport {
    let reader = &Reader::new(Options::default());
    let read = |number| async move {
        tokio::time::sleep(POD_START).await;
        let [program, arguments @ ..] = Shell::command(root.to_str().unwrap(), "end-of-answer");
        let mut command = tokio::process::Command::new(program);
        let mut shell = command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let shell = Shell::new(shell.stdin.take().unwrap(), shell.stdout.take().unwrap(), "end-of-answer".into());
        let info = NodeInfo { name: format!("w{number}"), kubelet_version: "v1.34.0".into(), ..NodeInfo::default() };
        let examined = reader.read(shell, &info).await.unwrap();
        (info, Ok(examined))
    };
    ClusterReport::new(stream::iter(0..SIMULATED).map(read).buffer_unordered(AT_ONCE).collect().await)
}
