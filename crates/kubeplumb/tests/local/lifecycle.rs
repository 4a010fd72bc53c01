//! Making, stopping and destroying a cluster.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::{Cluster, Run, eventually};
use crate::{CONTROL_PLANE, FIRST};

/// What a local cluster must leave as it found it.
fn host() -> String {
    let script = "cut -d' ' -f5 /proc/self/mountinfo; ip -o link | cut -d: -f2; ip route; cd /proc/sys; \
                  cat kernel/panic kernel/panic_on_oops vm/overcommit_memory net/ipv4/ip_forward net/core/somaxconn";
    Command::new("sh").args(["-ec", script]).ran().exits(0).stdout
}

/// The processes in a namespace of these nodes or with this folder in their arguments, and their cgroups.
fn traces(namespaces: &BTreeSet<String>, folder: &str) -> Vec<(String, String)> {
    let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let trace = |process: std::path::PathBuf| {
        let namespace = fs::read_link(process.join("ns/net")).ok()?.display().to_string();
        let arguments = fs::read_to_string(process.join("cmdline")).ok()?;
        let is_theirs = namespaces.contains(&namespace) || arguments.contains(folder);
        is_theirs.then_some((arguments, fs::read_to_string(process.join("cgroup")).ok()?))
    };
    processes.filter_map(trace).collect()
}

/// While these are open, the kernel gives their numbers to no other test's namespace.
fn hold(namespaces: &BTreeSet<String>) -> Vec<fs::File> {
    let links = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path().join("ns/net"));
    let theirs = links.filter(|link| fs::read_link(link).is_ok_and(|it| namespaces.contains(&*it.to_string_lossy())));
    theirs.filter_map(|link| fs::File::open(link).ok()).collect()
}

pub fn a_second_cluster_is_interrupted_stopped_and_destroyed_beside_it(neighbour: &mut Cluster) {
    let (host_before, neighbour_before) = (host(), neighbour.processes());
    let mut cluster = Cluster::new(json!({
        "apiVersion": "kubeplumb/v1", "kind": "Cluster", "name": "second", "kubernetes": "1.33",
        "provider": {"local": {}},
        "controlPlane": {"certSANs": ["api.example.com"]},
        "defaults": {"sysctls": {"net.core.somaxconn": 4321}, "kubelet": {"maxPods": 61}},
        "nodeGroups": {"compute": {"count": 1}},
    }));
    neighbour.sh(FIRST, "ctr -n k8s.io images tag --force kubeplumb.invalid/busybox:1 kubeplumb.invalid/extra:1");
    let mut export = neighbour.command(&["exec", FIRST, "--", "ctr", "-n", "k8s.io", "images", "export", "-"]);
    export.arg("kubeplumb.invalid/extra:1").stdout(fs::File::create(cluster.path("extra.tar")).unwrap());
    assert!(export.status().unwrap().success());
    cluster.change(json!({"images": {"archives": ["extra.tar"]}}));

    for step in ["booting", "kubeadm init", "publishing release 1", "kubeadm join"] {
        let terminal = cluster.apply_in_background(&[]);
        eventually(step, || cluster.apply_log().contains(step));
        drop(terminal);
    }
    cluster.apply(&[]).exits(0).never_says("\u{1b}");
    assert_eq!(cluster.nodes(), [FIRST, CONTROL_PLANE]);
    assert!(
        cluster.get(&["node", FIRST])["status"]["nodeInfo"]["kubeletVersion"].as_str().unwrap().starts_with("v1.33.")
    );
    assert!(cluster.sh(FIRST, "ctr -n k8s.io images ls -q").contains("kubeplumb.invalid/extra:1"));

    cluster.kubectl(&["create", "configmap", "kept", "--from-literal=through=a stop"]);
    cluster.run(&["stop", "--yes"]).exits(0);
    cluster.run(&["status"]).exits(2).says("stopped");
    cluster.apply(&[]).exits(0);
    assert_eq!(cluster.get(&["configmap", "kept"])["data"]["through"], "a stop");
    assert_eq!(cluster.configz(FIRST)["maxPods"], 61);
    assert_eq!(cluster.sh(FIRST, "cat /proc/sys/net/core/somaxconn"), "4321");

    let namespaces = [FIRST, CONTROL_PLANE].map(|node| cluster.sh(node, "readlink /proc/1/ns/net")).into();
    let home = cluster.path("home").display().to_string();
    let _held = hold(&namespaces);
    let running = traces(&namespaces, &home);
    let kubelet = &running.iter().find(|(arguments, _)| arguments.starts_with("/usr/bin/kubelet")).unwrap().1;
    let own = kubelet.split('/').find(|part| part.starts_with("kubeplumb")).unwrap();
    let cgroups = || Command::new("find").args(["/sys/fs/cgroup", "-name", own, "-prune"]).ran().stdout;
    assert_ne!(cgroups(), "");
    cluster.run(&["destroy"]).exits(2).says("--yes");
    cluster.run(&["destroy", "--yes"]).exits(0);
    assert_eq!((traces(&namespaces, &home), cgroups()), (Vec::new(), String::new()));
    assert!(!cluster.path("home/clusters/second").exists());
    assert_eq!((host(), neighbour.processes()), (host_before, neighbour_before));
}
