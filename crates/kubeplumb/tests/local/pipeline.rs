//! Viewers, saved plans and the lock.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Cluster, Ran, Run, eventually};
use crate::{FIRST, compute};

const SECRET: &str = "only-the-merge-job-has-this";

fn motd(text: &str) -> Value {
    compute(json!({"files": {"/etc/motd": {"content": format!("Welcome\n{text}\n")}}}))
}

/// Runs the page's shell block of that number, from an empty home unless it is the first.
fn documented(cluster: &Cluster, number: usize) -> Ran {
    let page = include_str!("../../../../docs/pipelines.md");
    let script = page.split("```sh\n").nth(number).unwrap().split("```").next().unwrap();
    let script = format!("kubeplumb() {{ '{}' \"$@\"; }}\n{script}", cluster.program.display());
    let home = cluster.path(&if number == 1 { "home".into() } else { format!("job-{number}") });
    Command::new("sh").args(["-ec", &script]).current_dir(cluster.path("")).env("KUBEPLUMB_HOME", home).ran()
}

pub fn the_documented_commands_work(cluster: &mut Cluster) {
    fs::write(cluster.path("token"), SECRET).unwrap();
    cluster.change(compute(json!({"files": {"/etc/token": {"secretFrom": {"file": "token"}}}})));
    cluster.change(motd("old")).apply(&[]).exits(0);
    fs::copy(cluster.in_home("signing-key"), cluster.path("pipeline-key")).unwrap();
    documented(cluster, 1).exits(0);

    fs::remove_file(cluster.path("token")).unwrap();
    documented(cluster, 2).exits(0).says("No changes").says("secret files are not compared");
    cluster.change(motd("new"));
    documented(cluster, 2).exits(0).says("-old").says("+new").never_says("/etc/token");

    fs::write(cluster.path("token"), format!("new-{SECRET}")).unwrap();
    documented(cluster, 3).exits(0).says("files./etc/token").never_says(SECRET);
    assert!(!fs::read_to_string(cluster.path("plan.json")).unwrap().contains(SECRET));
    documented(cluster, 4).exits(0);
    assert_eq!(cluster.sh(FIRST, "cat /etc/motd /etc/token"), format!("Welcome\nnew\nnew-{SECRET}"));
}

pub fn a_viewer_can_write_nothing_and_read_no_secret(cluster: &mut Cluster) {
    fs::write(cluster.path("viewer.conf"), cluster.run(&["kubeconfig", "--role", "viewer"]).exits(0).stdout).unwrap();
    let rights = cluster.kubectl(&[
        "--kubeconfig",
        cluster.path("viewer.conf").to_str().unwrap(),
        "-n",
        "kubeplumb",
        "auth",
        "can-i",
        "--list",
    ]);
    let writes = rights.lines().skip(1).filter(|line| !line.ends_with("[get]") && !line.ends_with("[get list]"));
    assert!(rights.contains("configmaps") && !rights.contains("secrets"), "{rights}");
    assert!(writes.into_iter().all(|line| line.starts_with("selfsubject")), "{rights}");
    let as_viewer =
        |cluster: &Cluster, words: &[&str]| cluster.run(&[words, &["--kubeconfig", "viewer.conf"]].concat());
    as_viewer(cluster, &["status"]).exits(0);
    as_viewer(cluster, &["history"]).exits(0);
    as_viewer(cluster, &["kubeconfig"]).exits(2).says("forbidden");
    as_viewer(cluster.change(motd("theirs")), &["plan", "--out", "plan.json"]).exits(2).says("viewer");
    as_viewer(cluster, &["apply", "--yes"]).exits(2);
}

pub fn a_stale_plan_is_refused(cluster: &mut Cluster) {
    let apply = |cluster: &Cluster| cluster.run(&["apply", "--plan", "plan.json"]);
    cluster.change(motd("reviewed")).run(&["plan", "--out", "plan.json"]).exits(0);
    apply(cluster.change(motd("other"))).exits(2).says("the spec has changed");
    cluster.apply(&[]).exits(0);
    apply(cluster.change(motd("reviewed"))).exits(2).says("has moved to release");
    assert_eq!(cluster.sh(FIRST, "cat /etc/motd"), "Welcome\nother");
}

pub fn a_second_operator_is_told_who_holds_the_lock(cluster: &mut Cluster) {
    // A drain that a budget holds up keeps the first command among its machines.
    cluster.start_pod("kept", crate::SECOND);
    cluster.protect("kept", 1);
    let first = cluster.change(compute(json!({"count": 1}))).apply_in_background(&["--allow-delete"]);
    eventually("it drains", || cluster.apply_log().contains("draining"));
    cluster.revert();
    cluster.change(motd("second")).apply(&[]).exits(2).says("has held the lock since 20");
    drop(first);
    cluster.apply(&[]).exits(0);
}
