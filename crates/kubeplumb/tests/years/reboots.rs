use std::process::Stdio;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::site::{ALL, Site};
use crate::support::api_watch::ApiWatch;
use crate::support::eventually;

fn is_cordoned(site: &Site, node: &str) -> bool {
    site.kubectl(&format!("get node {node} -o jsonpath={{.spec.unschedulable}}")) == "true"
}

pub fn each_node_goes_once_even_if_the_command_is_cut_short(site: &mut Site) {
    let before = site.boots();
    site.cluster.run(&["reboot", "--yes", "computer"]).exits(2).says("did you mean `compute`?");
    site.hosts.sh("w1", "sysctl net.ipv4.tcp_keepalive_time=602");
    site.cluster.run(&["reboot", "--yes"]).exits(2).says("--overwrite-drift");
    site.hosts.sh("w1", "sysctl net.ipv4.tcp_keepalive_time=601");
    let watch = ApiWatch::start(&site.hosts, "w1");

    let mut first =
        site.cluster.command(&["reboot", "--yes"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("one host has rebooted", || !site.rebooted_since(&before).is_empty());
    first.kill().and_then(|()| first.wait()).unwrap();
    let (done, release) = (site.rebooted_since(&before)[0], site.status()["release"].clone());
    let its_boot = site.boots()[done].clone();
    assert!(done.starts_with("cp"));
    site.hosts.sh(done, "systemctl is-system-running --wait || true; systemctl kill --signal=KILL kubeplumb-agent");
    // A second stop in one turn is taken for the change's own doing.
    eventually("the rollout halts there", || site.status()["rollout"]["halt"]["node"] == done);
    assert_eq!((site.rebooted_since(&before), site.status()["release"].clone()), (vec![done], release));

    let mut second =
        site.cluster.command(&["reboot", "--yes"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("another host has rebooted", || site.rebooted_since(&before).len() > 1);
    second.kill().and_then(|()| second.wait()).unwrap();
    let release = site.status()["release"].clone();
    site.cluster.run(&["reboot", "--yes"]).exits(0);
    assert_eq!(site.rebooted_since(&before), ALL);
    assert_eq!((&site.boots()[done], site.status()["release"].clone()), (&its_boot, release));
    assert_eq!(site.hosts.sh("w2", "sysctl -n net.ipv4.tcp_keepalive_time"), "601");
    assert!(ALL.iter().all(|node| !is_cordoned(site, node)));

    watch.print_longest_silence(&site.hosts);
    site.cluster.run(&["plan"]).exits(0).says("No changes");
}

pub fn a_node_that_asks_for_one_gets_it_within_the_window(site: &mut Site) {
    let window = |from: i64| {
        let at = |hours| (Timestamp::now() + SignedDuration::from_hours(hours + 9)).strftime("%R").to_string();
        json!({"maintenance": {"rebootWhenRequired": true, "window": {"hours": format!("{}-{}", at(from), at(from + 2)), "timeZone": "Asia/Tokyo"}}})
    };
    let before = site.boots();
    site.hosts.sh("w2", "touch /run/reboot-required");
    site.cluster.change(window(3)).apply(&[]).exits(0).says("maintenance.window");
    site.cluster.run(&["verify"]).exits(0);
    assert!(site.rebooted_since(&before).is_empty());

    site.hosts.sh("w2", "rm /run/reboot-required");
    site.cluster.change(window(-1)).apply(&[]).exits(0);
    let release = site.cluster.release();
    // It will ask again at each boot.
    site.hosts.sh("w2", "echo 'f /run/reboot-required' >/etc/tmpfiles.d/again.conf; touch /run/reboot-required");
    eventually("it reboots", || site.rebooted_since(&before) == ["w2"]);
    eventually("it is back in service", || site.status()["rollout"]["state"] == "finished" && !is_cordoned(site, "w2"));
    assert_eq!(site.kubectl("get pods -l app=web --field-selector spec.nodeName=w2 -o name"), "", "it was not drained");
    site.cluster.run(&["verify"]).exits(0);
    assert_eq!((site.rebooted_since(&before), site.cluster.release()), (vec!["w2"], release));
    site.hosts.sh("w2", "rm /etc/tmpfiles.d/again.conf /run/reboot-required");
    site.cluster.revert().apply(&[]).exits(0);
}

pub fn a_node_that_stays_away_or_comes_back_broken_halts_the_rest(site: &mut Site) {
    const WORKERS: [&str; 2] = ["w1", "w2"];
    let on_workers = |site: &Site, script| WORKERS.iter().for_each(|name| drop(site.hosts.sh(name, script)));
    let halted =
        |site: &Site| WORKERS.into_iter().find(|name| site.status()["rollout"]["halt"]["node"] == *name).unwrap();
    let before = site.boots();
    site.cluster.change(json!({"rollout": {"timeout": "150s"}})).apply(&[]).exits(0);
    // As a new kernel might, it breaks pods only from the next boot on.
    on_workers(site, "echo 'R /etc/cni/net.d/*' >/etc/tmpfiles.d/broken.conf; cp -a /etc/cni/net.d /var/");
    site.cluster.run(&["reboot", "--yes", "compute"]).exits(1).says("the node stays cordoned");
    assert_eq!(site.rebooted_since(&before), [halted(site)]);
    assert!(is_cordoned(site, halted(site)));
    assert_eq!(site.cluster.run(&["history", "-o", "json"]).json()["releases"][0]["failed"], false);
    on_workers(site, "rm /etc/tmpfiles.d/broken.conf; cp -a /var/net.d /etc/cni/");
    site.cluster.apply(&[]).exits(0);

    let mut before = site.boots();
    on_workers(
        site,
        "mkdir /run/systemd/system/systemd-reboot.service.d; cd /run/systemd/system/systemd-reboot.service.d
        printf '[Unit]\\nSuccessAction=poweroff-force\\n' >off.conf; systemctl daemon-reload",
    );
    site.cluster.run(&["reboot", "--yes", "w1", "w2"]).exits(1).says("not back from its reboot");
    let (away, other) = if halted(site) == "w1" { ("w1", "w2") } else { ("w2", "w1") };
    before.remove(away);
    assert_eq!(site.boots(), before);
    site.hosts.sh(other, "rm -r /run/systemd/system/systemd-reboot.service.d; systemctl daemon-reload");
    site.hosts.start(away);
    eventually("it has proved itself", || site.cluster.node_status(away)["state"] == "current");
    let before = site.boots();
    site.cluster.run(&["reboot", "--yes", "w1", "w2"]).exits(0).says(&format!("drains and reboots in turn {other}\n"));
    assert_eq!(site.rebooted_since(&before), [other]);
    site.cluster.revert().apply(&[]).exits(0);
}
