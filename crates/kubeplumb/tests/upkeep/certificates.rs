use std::fs;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::support::{Cluster, eventually};
use crate::{CONTROL_PLANE, WORKERS};

/// As curl sees it, from the API server and from etcd.
fn served_expiry(cluster: &Cluster) -> Option<[Timestamp; 2]> {
    let on_port = |port: u16| {
        let client = "/etc/kubernetes/pki/etcd/healthcheck-client";
        let date = format!(
            "curl -vkm 5 --cert {client}.crt --key {client}.key https://127.0.0.1:{port} 2>&1 | sed -n 's/.*expire date: //p'"
        );
        let seconds =
            cluster.try_sh(CONTROL_PLANE, &format!("date=$({date}); test -n \"$date\"; date -d \"$date\" +%s"));
        Timestamp::from_second(seconds.stdout.trim().parse().ok()?).ok()
    };
    Some([on_port(6443)?, on_port(2379)?])
}

pub fn short_lived_ones_are_renewed_in_time(cluster: &mut Cluster) {
    cluster.change(json!({"controlPlane": {"certificateValidity": "3m"}})).apply(&[]).exits(0);
    let first = served_expiry(cluster).unwrap()[0];
    assert!(first < Timestamp::now() + SignedDuration::from_mins(3));
    let shown: Timestamp = cluster.status()["certificatesExpire"].as_str().unwrap().parse().unwrap();
    assert!(shown.duration_since(first).abs() < SignedDuration::from_secs(30));

    let release = cluster.release();
    let later = first + SignedDuration::from_mins(1);
    eventually("both serve new ones", || served_expiry(cluster).is_some_and(|both| both.iter().all(|it| *it > later)));
    eventually("the old ones have expired", || Timestamp::now() > first);
    eventually("all is proved", || cluster.run(&["verify"]).code == Some(0));
    assert_eq!(cluster.release(), release);
    cluster.sh(CONTROL_PLANE, "journalctl -u kubeplumb-controller --since=-2min | grep -q 'slots=..control-plane-1'");

    cluster.change(json!({"controlPlane": {"certificateValidity": null}})).apply(&[]).exits(0);
    assert!(served_expiry(cluster).unwrap()[0] > Timestamp::now() + SignedDuration::from_hours(360 * 24));
    fs::remove_file(cluster.path("kubectl")).ok();
}

pub fn expired_ones_are_repaired_by_one_command(cluster: &mut Cluster) {
    cluster.expire_certificates("old", CONTROL_PLANE, &WORKERS[..1]);
    cluster.run(&["stop", "--yes"]).exits(0);

    cluster.run(&["renew", "--yes"]).exits(0);
    assert!(served_expiry(cluster).unwrap().iter().all(|it| *it > Timestamp::now() + SignedDuration::from_hours(24)));
    cluster.sh(CONTROL_PLANE, "kubeplumb resume");
    fs::remove_file(cluster.path("kubectl")).ok();
    cluster.start_pod("renewed", WORKERS[0]);
    cluster.apply(&[]).exits(0);
}
