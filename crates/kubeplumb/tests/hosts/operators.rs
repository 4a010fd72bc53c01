//! A cluster's whole life, with a new home for every command and two signers in turn.

use std::fs;

use serde_json::{Value, json};

use crate::support::Cluster;
use crate::support::hosts::Hosts;

fn hosts(control_plane: &str, worker: &[&str]) -> Value {
    json!({"controlPlane": {"hosts": [control_plane]}, "nodeGroups": {"compute": {"hosts": worker}}})
}

pub fn every_command_works_from_an_empty_home() {
    let rack = Hosts::with_kubernetes("1.34.0", &["cp1", "w1", "w2"]);
    let mut cluster = Cluster::new(rack.spec());
    cluster.change_for_good(hosts("cp1", &[])).run(&["plan"]).exits(0).says("join cp1");
    cluster.apply(&[]).exits(0);
    cluster.put_secret("before");
    cluster.run(&["backup", "first.age"]).exits(0).says("signing-key opens this backup");
    cluster.take_turns();

    cluster.change_for_good(hosts("cp1", &["w1"])).apply(&[]).exits(0);
    fs::write(cluster.path("viewer.conf"), cluster.run(&["kubeconfig", "--role", "viewer"]).exits(0).stdout).unwrap();
    cluster.change_for_good(hosts("cp1", &["w2"]));
    cluster.run(&["plan", "--kubeconfig", "viewer.conf"]).exits(0).says("join w2").says("drain and release w1");
    cluster.run(&["verify"]).exits(1).says("w2");
    cluster.run(&["plan", "--out", "plan.json"]).exits(0);
    cluster.run(&["apply", "--plan", "plan.json", "--allow-delete"]).exits(0);
    assert_eq!(cluster.nodes(), ["cp1", "w2"]);
    rack.sh("w1", "test ! -e /var/lib/kubeplumb");

    let programs = rack.offer("1.34.3", &["cp1", "w2"]);
    cluster.change_for_good(json!({"kubernetes": "1.34.3", "binaries": {"folder": programs}})).apply(&[]).exits(0);
    assert_eq!(cluster.sh("w2", "kubelet --version"), "Kubernetes v1.34.3");

    cluster.run(&["backup", "saved.age"]).exits(0).never_says("warning");
    rack.scrap("cp1");
    rack.add("cp1");
    rack.offer("1.34.3", &["cp1"]);
    rack.sh("cp1", "rm /usr/bin/kubeadm /usr/bin/kubelet /usr/bin/kubectl");
    cluster.run(&["restore", "saved.age", "--yes"]).exits(0).never_says("unsigned");
    assert_eq!(cluster.secret(), "before");

    // The first home has missed all of this.
    let mut stale = cluster.command(&["apply", "--yes"]);
    crate::support::Run::ran(stale.env("KUBEPLUMB_HOME", cluster.path("home"))).exits(0).says("No changes");

    cluster.change(json!({"name": "other"})).run(&["plan"]).exits(2).says("in a cluster named `rack`");
    cluster.revert().run(&["destroy", "--yes"]).exits(0).says("These hosts are released: w2, cp1");
    for host in ["cp1", "w2"] {
        rack.sh(host, "test ! -e /var/lib/kubeplumb");
    }
}
