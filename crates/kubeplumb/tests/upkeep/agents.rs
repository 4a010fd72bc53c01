//! kubeplumb replaces itself with copies that claim to be newer.

use std::fs;
use std::path::PathBuf;

use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::{Envelope, Program, Release, Signed, SigningKey};
use serde_json::json;

use crate::CONTROL_PLANE;
use crate::support::{Cluster, Run, eventually};

/// A copy of the program in which each text is replaced by one of the same length.
fn altered(cluster: &Cluster, name: &str, changes: &[(&str, &str)]) -> PathBuf {
    let mut bytes = fs::read(&cluster.program).unwrap();
    for (from, to) in changes {
        let places: Vec<usize> = memchr::memmem::find_iter(&bytes, from).collect();
        assert!(!places.is_empty(), "{from}");
        places.into_iter().for_each(|at| bytes[at..at + to.len()].copy_from_slice(to.as_bytes()));
    }
    fs::copy(&cluster.program, cluster.path(name)).unwrap();
    fs::write(cluster.path(name), bytes).unwrap();
    cluster.path(name)
}

pub fn a_newer_kubeplumb_replaces_the_agents_and_a_broken_one_does_not(cluster: &mut Cluster) {
    let own = env!("CARGO_PKG_VERSION");
    let next = format!("9{}", &own[1..]);
    let labels = (format!("kubeplumb-version={own}"), format!("kubeplumb-version={next}"));
    let newer = altered(cluster, "newer", &[(&labels.0, &labels.1)]);
    let broken = altered(cluster, "broken", &[(&labels.0, &labels.1), ("bootstrap.lock", "bootstrap/lock")]);
    let runs = |cluster: &Cluster, node: &str, unit: &str| {
        cluster.sh(node, &format!("/proc/$(systemctl show --value -p MainPID kubeplumb-{unit})/exe --version"))
    };
    // A kubelet that met an expired API server starts its pods only after a back-off.
    for node in cluster.nodes() {
        eventually("kube-proxy runs", || !cluster.of_process(&node, "kube-proxy", "cmdline").is_empty());
    }
    let before = cluster.processes();

    let original = std::mem::replace(&mut cluster.program, broken);
    cluster.apply(&[]).exits(1).says("the old one is back");
    assert!(cluster.nodes().iter().all(|node| runs(cluster, node, "agent").ends_with(own)));
    cluster.program = original.clone();
    cluster.apply(&[]).exits(0);
    cluster.program = newer;
    cluster.apply(&[]).exits(0).says(&format!("kubeplumb: {own} -> {next}"));
    assert!(cluster.nodes().iter().all(|node| runs(cluster, node, "agent").ends_with(&next)));
    assert!(runs(cluster, CONTROL_PLANE, "controller").ends_with(&next));
    assert_eq!(cluster.processes(), before);

    cluster.program = original;
    cluster.apply(&[]).exits(0).says("No changes");
}

pub fn a_release_of_a_later_format_brings_its_agent_and_stops_this_command_line(cluster: &mut Cluster) {
    let key = fs::read_to_string(cluster.path("home/clusters/old/signing-key")).unwrap();
    let key = SigningKey::parse(&key, || unreachable!()).unwrap();
    // It is no kubeplumb, so its trial ends at once, and says that it was started.
    let program = b"#!/bin/sh\necho error: a later agent has run; exit 1\n";
    let digest = kubeplumb_protocol::sha256(program);
    let staged = kubeplumb_protocol::request::Store::Staged.path(&digest);
    cluster.command(&["exec", CONTROL_PLANE, "--", "install", "-D", "/dev/stdin", &staged]).feed(program).exits(0);
    let history = cluster.kubectl(&["-n", "kubeplumb", "get", "cm", "-o", "name"]);

    let mut offer = cluster.head().open().unwrap();
    offer.sequence += 1;
    offer.programs.insert(Release::AGENT.into(), Program { version: "99.0.0".into(), digests: [digest].into() });
    let body = json!({"format": 99}).to_string();
    cluster.put_head(&Signed::new(Envelope::new(&offer, &body).encode(), body, &key).unwrap());
    eventually("the agent was tried", || {
        cluster
            .get(&["-n", "kubeplumb", "cm", "rollout"])
            .to_string()
            .contains("a later agent has run; the old one is back")
    });
    for command in [&["apply", "--yes"][..], &["rollback", "--yes"], &["status"]] {
        cluster.run(command).exits(2).says("needs a newer kubeplumb");
    }
    assert_eq!(cluster.kubectl(&["-n", "kubeplumb", "get", "cm", "-o", "name"]), history);

    offer.sequence += 1;
    offer.programs.remove(Release::AGENT);
    cluster.put_head(&offer.sign(&key).unwrap());
    eventually("it is taken", || cluster.run(&["status"]).code == Some(0));
}
