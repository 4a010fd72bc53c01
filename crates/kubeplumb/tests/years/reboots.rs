use std::process::Stdio;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::site::{ALL, Site};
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
    let watch = site.ask_the_api_from("w1");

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

    watch.print_longest_silence(site);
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
    site.hosts.sh("w2", "touch /run/reboot-required");
    eventually("it reboots", || site.rebooted_since(&before) == ["w2"]);
    eventually("it is back in service", || site.status()["rollout"]["state"] == "finished" && !is_cordoned(site, "w2"));
    assert_eq!(site.kubectl("get pods -l app=web --field-selector spec.nodeName=w2 -o name"), "", "it was not drained");
    site.cluster.run(&["verify"]).exits(0);
    assert_eq!((site.rebooted_since(&before), site.cluster.release()), (vec!["w2"], release));
    site.cluster.revert().apply(&[]).exits(0);
}

pub fn a_node_that_stays_away_or_comes_back_broken_halts_the_rest(site: &mut Site) {
    let before = site.boots();
    site.cluster.change(json!({"rollout": {"timeout": "150s"}})).apply(&[]).exits(0);
    // As a new kernel might, it breaks pods only from the next boot on.
    site.hosts.sh("w1", "echo 'r /opt/cni/bin/loopback\nR /etc/cni/net.d' >/etc/tmpfiles.d/broken.conf; cp -a /etc/cni/net.d /opt/cni/bin/loopback /var/");
    site.cluster.run(&["reboot", "--yes", "compute"]).exits(1).says("halted at w1");
    assert_eq!(site.rebooted_since(&before), ["w1"]);
    assert!(
        is_cordoned(site, "w1")
            && site.cluster.run(&["history", "-o", "json"]).json().to_string().find("\"failed\":true").is_none()
    );
    site.hosts
        .sh("w1", "rm /etc/tmpfiles.d/broken.conf; cp -a /var/net.d /etc/cni/; cp -a /var/loopback /opt/cni/bin/");
    site.cluster.apply(&[]).exits(0);

    let before = site.boots();
    site.hosts.sh(
        "w1",
        "mkdir -p /run/systemd/system/systemd-reboot.service.d; cd /run/systemd/system/systemd-reboot.service.d
        printf '[Unit]\\nSuccessAction=poweroff-force\\n' >off.conf; systemctl daemon-reload",
    );
    site.cluster.run(&["reboot", "--yes", "w1", "w2"]).exits(1).says("not back from its reboot");
    assert!(site.rebooted_since(&before).is_empty() && !site.boots().contains_key("w1"));
    site.hosts.start("w1");
    eventually("it has proved itself", || site.cluster.node_status("w1")["state"] == "current");
    site.cluster.run(&["reboot", "--yes", "w1", "w2"]).exits(0).says("drains and reboots in turn w2");
    assert_eq!(site.rebooted_since(&before), ["w1", "w2"]);
    site.cluster.revert().apply(&[]).exits(0);
}
