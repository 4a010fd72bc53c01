use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::rack::{Rack, SUCCESSORS};
use crate::support::eventually;

const PATCHED: &str = "1.34.3";
const CONTROL_PLANE: [&str; 3] = ["cp1", "cp3", "cp4"];

/// Checks from the agents' own logs that no two were busy at once. The hosts share a clock.
fn took_turns(rack: &Rack, since: Timestamp, begins: &str, ends: &str) {
    let mut events = BTreeSet::new();
    for node in CONTROL_PLANE {
        let log = format!("journalctl -u kubeplumb-agent -o short-unix --since=@{}", since.as_second());
        let log = rack.hosts.sh(node, &log);
        assert!(log.contains(begins), "{log}");
        for line in log.lines().filter(|line| line.contains(begins) || line.contains(ends)) {
            events.insert((line.split(' ').next().unwrap().to_owned(), node, line.contains(begins)));
        }
    }
    let events = Vec::from_iter(events);
    let is_one_turn =
        |pair: &[(String, &str, bool)]| matches!(pair, [(_, first, true), (_, second, false)] if first == second);
    assert!(events.chunks(2).all(is_one_turn), "{events:?}");
}

pub fn a_patch_upgrade_takes_one_control_plane_node_at_a_time(rack: &mut Rack) {
    rack.with_nodes(&SUCCESSORS);
    let (programs, began) = (rack.hosts.offer(PATCHED, &SUCCESSORS), Timestamp::now());
    let cluster = rack.cluster.change_for_good(json!({"kubernetes": PATCHED, "binaries": {"folder": programs}}));
    cluster.apply(&[]).exits(0).says("backing up to");
    for node in SUCCESSORS {
        assert_eq!(cluster.kubelet_version(node), format!("v{PATCHED}"));
    }
    for node in CONTROL_PLANE {
        assert!(rack.hosts.sh(node, "curl -sk https://127.0.0.1:6443/version").contains(PATCHED));
    }
    assert_eq!(cluster.configz("bare")["maxPods"], 50);
    took_turns(rack, began, "applying release", "is applied and proved");
}

pub fn certificates_that_are_due_together_are_renewed_in_turn(rack: &mut Rack) {
    let (cluster, began) = (rack.with_nodes(&SUCCESSORS), Timestamp::now());
    for node in CONTROL_PLANE {
        cluster.sh(node, "kubeplumb hold");
        cluster.shorten_certificates(node, "1440h");
    }
    let days_left = || {
        let expiry = cluster.run(&["status", "-o", "json"]).stdout;
        let expiry = serde_json::from_str::<serde_json::Value>(&expiry).ok()?["certificatesExpire"].take();
        Some(
            expiry
                .as_str()?
                .parse::<Timestamp>()
                .ok()?
                .duration_since(began)
                .div_duration_f64(SignedDuration::from_hours(24)),
        )
    };
    eventually("status shows it", || days_left().is_some_and(|days| days < 61.0));
    for node in CONTROL_PLANE {
        cluster.sh(node, "kubeplumb resume");
    }
    eventually("all are renewed", || days_left().is_some_and(|days| days > 360.0));
    eventually("all is proved", || cluster.run(&["verify"]).code == Some(0));
    took_turns(rack, began, "renewing certificates", "the new certificates are served");
}

pub fn expired_certificates_are_repaired(rack: &mut Rack) {
    let cluster = rack.with_nodes(&["cp1"]);
    cluster.expire_certificates("rack", "cp1", &[]);
    cluster.run(&["renew", "--yes"]).exits(0);
    cluster.sh("cp1", "kubeplumb resume");
    eventually("all is proved", || cluster.run(&["verify"]).code == Some(0));
}

pub fn a_backup_is_restored_on_a_wiped_host(rack: &mut Rack) {
    let cluster = rack.with_nodes(&["cp1"]);
    cluster.put_secret("before");
    cluster.run(&["backup", "saved.age"]).exits(0);
    cluster.sh("cp1", "kubeplumb node reset; test ! -e /var/lib/etcd/member");
    cluster.run(&["restore", "saved.age", "--yes"]).exits(0);
    assert_eq!(cluster.secret(), "before");
}
