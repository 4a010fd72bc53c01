//! Goes on with a cluster, a home and a backup that kubeplumb 0.2.0 made. scripts/test builds that program.

#[path = "../support/mod.rs"]
mod support;

use std::path::Path;
use std::process::{Command, ExitCode};

use kubeplumb_cluster::Report;
use kubeplumb_protocol::ReleaseFormat;
use kubeplumb_protocol::format::Document;
use serde_json::json;
use support::{Cluster, Ran, Run, eventually};

const OLD: &str = "0.2.0";
const NEW: &str = env!("CARGO_PKG_VERSION");
const CONTROL_PLANE: &str = "control-plane-1";
const HELD: &str = "compute-1";
const AWAY: &str = "compute-2";
const SECRET: &str = "written-by-the-old-one";

fn released() -> std::path::PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("kubeplumb-{OLD}"))
}

fn run_released(cluster: &Cluster, home: &str, arguments: &[&str]) -> Ran {
    Command::new(released())
        .args(arguments)
        .current_dir(cluster.path(""))
        .env("KUBEPLUMB_HOME", cluster.path(home))
        .ran()
}

fn made_by_released() -> Cluster {
    let mut cluster = Cluster::new(support::example());
    cluster.program = released();
    std::fs::write(cluster.path("token"), SECRET).unwrap();
    cluster.apply(&[]).exits(0);
    cluster.change_for_good(json!({"defaults": {"files": {"/etc/token": {"secretFrom": {"file": "token"}}}}}));
    cluster.apply(&[]).exits(0);
    cluster.put_secret(SECRET);
    cluster.run(&["backup", "old.age"]).exits(0);
    let copy =
        "mkdir -p copy/clusters/demo; cp home/clusters/demo/*.* home/clusters/demo/signing-key copy/clusters/demo";
    Command::new("sh").args(["-ec", copy]).current_dir(cluster.path("")).ran().exits(0);
    cluster.program = support::program();
    cluster
}

fn agent(cluster: &Cluster, node: &str) -> String {
    let printed =
        cluster.try_sh(node, "/proc/$(systemctl show --value -p MainPID kubeplumb-agent)/exe --version").stdout;
    printed.split_whitespace().last().unwrap_or_default().into()
}

fn interrupt_at(cluster: &Cluster, line: &str) {
    interrupt_after(cluster, &[(line, &|| ())]);
}

/// Acts on each line that `apply` says, and ends it at the last. Whatever it has left, today's commands work and the
/// old ones do not.
fn interrupt_after(cluster: &Cluster, steps: &[(&str, &dyn Fn())]) {
    let mut terminal = cluster.apply_in_background(&[]);
    for (line, act) in steps {
        while !cluster.apply_log().contains(line) {
            assert!(!terminal.has_ended() || cluster.apply_log().contains(line), "{}", cluster.apply_log());
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        act();
    }
    drop(terminal);
    cluster.run(&["plan"]).exits(0);
    cluster.run(&["history"]).exits(0).says("created").says("files./etc/token");
    run_released(cluster, "home", &["apply", "--yes"]).exits(2).says("needs a newer kubeplumb");
}

fn an_upgrade_that_is_interrupted_at_each_step_finishes(cluster: &mut Cluster) {
    cluster.run(&["verify"]).exits(0);
    cluster.run(&["plan"]).exits(0).says(&format!("kubeplumb: {OLD} -> {NEW}")).says("and then release 4");
    cluster.sh(HELD, "kubeplumb hold");
    // Its shell still answers, so only the hold keeps the new kubeplumb from it.
    cluster.sh(AWAY, "kubeplumb hold");
    eventually("it says so", || cluster.node_status(AWAY)["held"] == true);
    cluster.sh(AWAY, "systemctl stop kubeplumb-agent kubelet");
    eventually("it is down", || cluster.node_status(AWAY)["state"] == "down");
    let before = cluster.processes();

    // An interruption can come too late to stop the release, whose rollout would then leave no turn to interrupt.
    cluster.sh(CONTROL_PLANE, "systemctl stop kubeplumb-controller");
    let start = || drop(cluster.sh(CONTROL_PLANE, "systemctl start kubeplumb-controller"));
    let publishing = "which has only the new kubeplumb";
    interrupt_at(cluster, "receiving kubeplumb");
    interrupt_at(cluster, publishing);
    interrupt_after(cluster, &[(publishing, &start), (&format!("{CONTROL_PLANE}: applying"), &|| ())]);
    eventually("the rollout goes on by itself", || agent(cluster, CONTROL_PLANE) == NEW);

    // An old agent that is up must be able to read each release.
    let cluster = cluster.change_for_good(json!({"defaults": {"files": {"/etc/mixed": {"content": "mixed"}}}}));
    cluster.apply(&[]).exits(1).says(&format!("{HELD}: it still runs kubeplumb {OLD}"));
    assert_eq!(cluster.head().format(), ReleaseFormat::Plain);
    cluster.sh(HELD, "kubeplumb resume");
    eventually("the old agent takes it", || cluster.try_sh(HELD, "cat /etc/mixed").stdout == "mixed");
    assert_eq!(agent(cluster, HELD), OLD);

    interrupt_at(cluster, &format!("{HELD}: applying"));
    eventually("every agent that is up is new", || cluster.node_status(HELD)["kubeplumb"] == NEW);
    assert_eq!(cluster.head().format(), ReleaseFormat::Plain);
    cluster.apply(&[]).exits(1).says(AWAY);
    assert_eq!(cluster.head().format(), ReleaseFormat::Enveloped);
    assert_eq!(cluster.processes(), before);

    cluster.sh(AWAY, "systemctl start kubeplumb-agent kubelet");
    eventually("it refuses", || cluster.node_status(AWAY)["reason"].to_string().contains("needs a newer kubeplumb"));
    cluster.sh(AWAY, "kubeplumb resume");
    interrupt_at(cluster, "replacing kubeplumb");
    cluster.apply(&[]).exits(0);
    for node in cluster.nodes() {
        assert_eq!(
            [agent(cluster, &node), cluster.sh(&node, "cat /etc/mixed /etc/token")],
            [NEW, &format!("mixed{SECRET}")]
        );
    }
}

fn the_old_program_cannot_erase_the_history_from_any_home(cluster: &mut Cluster) {
    cluster.apply(&[]).exits(0);
    let (head, history) = (cluster.head(), cluster.run(&["history"]).exits(0).stdout);
    // As if this agent had been silent since before the first envelope.
    cluster.sh(CONTROL_PLANE, "systemctl stop kubeplumb-agent");
    let report = || {
        let node = cluster.get(&["node", CONTROL_PLANE]);
        Report::decode(node["metadata"]["annotations"]["kubeplumb.io/report"].as_str().unwrap()).unwrap()
    };
    let stale = format!("kubeplumb.io/report={}", Report { enveloped: false, release: 1, ..report() }.encode());
    cluster.kubectl(&["annotate", "--overwrite", "node", CONTROL_PLANE, &stale]);
    eventually("the controller has stamped it", || report().enveloped);
    for home in ["home", "copy", "empty"] {
        let flags = ["--yes", "--kubeconfig", "kubeconfig", "--signing-key", "copy/clusters/demo/signing-key"];
        let cause = if home == "home" { "needs a newer kubeplumb" } else { "no control-plane node has a report" };
        // With a copy of the home, `apply` waits for minutes before it gives the same answer.
        if home != "copy" {
            run_released(cluster, home, &[&["apply"], &flags[..]].concat()).exits(2).says(cause);
        }
        run_released(cluster, home, &[&["rollback"], &flags[..]].concat()).exits(2).says(cause);
    }
    cluster.sh(CONTROL_PLANE, "systemctl start kubeplumb-agent");
    assert_eq!((cluster.head(), cluster.run(&["history"]).stdout), (head, history));
    cluster.run(&["rollback", "--yes", "--to", "1"]).exits(0);
    cluster.try_sh(HELD, "test -e /etc/token").exits(1);
    cluster.apply(&[]).exits(0);
}

fn restore(cluster: &Cluster) {
    cluster.kubectl(&["delete", "secret", "kept"]);
    cluster.run(&["restore", "old.age", "--yes", "--allow-delete"]).exits(0);
    assert_eq!(cluster.secret(), SECRET);
    cluster.apply(&[]).exits(0);
    assert!(cluster.nodes().iter().all(|node| agent(cluster, node) == NEW));
    assert_eq!(cluster.head().format(), ReleaseFormat::Enveloped);
}

fn an_old_backup_is_restored_on_new_agents(cluster: &mut Cluster) {
    cluster.apply(&[]).exits(0);
    restore(cluster);
}

fn an_old_backup_is_restored_on_old_agents() {
    restore(&made_by_released());
}

fn a_halted_cluster_gets_the_new_agents_and_its_mended_spec() {
    let mut cluster = made_by_released();
    cluster.program = released();
    let broken = json!({"nodeGroups": {"compute": {"kubeletFlags": {"tls-min-version": "none"}}}});
    cluster.change(broken).apply(&[]).exits(1).says("rolled back");
    cluster.program = support::program();
    cluster.revert().apply(&[]).exits(0);
    assert!(cluster.nodes().iter().all(|node| agent(&cluster, node) == NEW));
}

fn one_apply_upgrades_all_and_restarts_nothing_else() {
    let cluster = made_by_released();
    let before = cluster.processes();
    cluster.apply(&[]).exits(0);
    assert!(cluster.nodes().iter().all(|node| agent(&cluster, node) == NEW));
    assert_eq!((cluster.head().format(), cluster.processes()), (ReleaseFormat::Enveloped, before));
    cluster.run(&["plan"]).exits(0).says("No changes to release 4");
}

fn a_value_that_is_now_refused_holds_up_no_cluster_that_runs_it() {
    let mut cluster = Cluster::new(support::example());
    cluster.program = released();
    let flag = |name: &str, value: &str| json!({"controlPlane": {"apiServer": {"flags": {name: value}}}});
    cluster.change_for_good(flag("audit-log-path", "-")).apply(&[]).exits(0);
    cluster.program = support::program();
    cluster.run(&["check"]).exits(1).says("without --audit-policy-file");
    let motd = json!({"defaults": {"files": {"/etc/motd": {"content": "new"}}}});
    cluster.change(motd).apply(&[]).exits(0).says("without --audit-policy-file");
    cluster.change(flag("goaway-chance", "0.5")).apply(&[]).exits(2).says("between 0 and 0.02");
}

fn main() -> ExitCode {
    support::runner::run(
        made_by_released,
        |_| (),
        named![
            an_upgrade_that_is_interrupted_at_each_step_finishes,
            the_old_program_cannot_erase_the_history_from_any_home,
            an_old_backup_is_restored_on_new_agents,
        ],
        named![
            an_old_backup_is_restored_on_old_agents,
            a_halted_cluster_gets_the_new_agents_and_its_mended_spec,
            a_value_that_is_now_refused_holds_up_no_cluster_that_runs_it,
            one_apply_upgrades_all_and_restarts_nothing_else
        ],
    )
}
