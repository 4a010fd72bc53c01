use serde_json::Value;

use crate::site::{CONTROL_PLANE, QUOTA, Site};
use crate::support::eventually;

fn ask(site: &Site, host: &str, method: &str, body: &str) -> Value {
    let curl = "cd /etc/kubernetes/pki/etcd; curl -sS --cacert ca.crt --cert peer.crt --key peer.key";
    site.hosts.try_sh(host, &format!("{curl} -d '{body}' https://127.0.0.1:2379/v3/{method}")).json()
}

fn size(site: &Site, host: &str) -> u64 {
    site.hosts.sh(host, "stat -c %s /var/lib/etcd/member/snap/db").parse().unwrap()
}

/// Returns the API's first refusal.
fn fill(site: &Site, megabytes: u64) -> String {
    site.hosts.sh("cp1", "head -c 1000000 /dev/urandom >/run/ballast");
    let create = |n| site.try_kubectl(&format!("create configmap ballast-{n} --from-file=/run/ballast"));
    (0..megabytes).map(create).find(|ran| ran.code != Some(0)).map(|ran| ran.stderr).unwrap_or_default()
}

fn empty(site: &Site) {
    let names = site.kubectl("get configmaps -o name");
    site.kubectl(&format!("delete {}", Vec::from_iter(names.lines().filter(|it| it.contains("ballast"))).join(" ")));
}

/// The API server would, within ten minutes.
fn compact(site: &Site) {
    let revision = &ask(site, "cp1", "maintenance/status", "{}")["header"]["revision"];
    ask(site, "cp1", "kv/compaction", &format!(r#"{{"revision": {revision}, "physical": true}}"#));
}

pub fn members_are_defragmented_singly_with_the_leader_last(site: &mut Site) {
    // Earlier tests have left old revisions, and perhaps an agent that rests after a defragmentation.
    site.cluster.run(&["pause"]).exits(0);
    compact(site);
    eventually("no node has its turn", || site.cluster.run(&["defragment", "--yes"]).code == Some(0));
    CONTROL_PLANE.iter().for_each(|host| drop(site.hosts.sh(host, "systemctl restart kubeplumb-agent")));

    assert_eq!(fill(site, 24), "");
    eventually("status has the size", || site.status()["etcd"]["cp1"]["sizeBytes"].as_u64() > Some(24_000_000));
    eventually("status has the quota", || site.status()["etcd"]["cp2"]["quotaBytes"] == QUOTA);
    assert_eq!(site.metric("cp3", "etcd_quota_bytes"), Some(QUOTA));
    empty(site);
    compact(site);
    let began = jiff::Timestamp::now().as_second();
    site.cluster.run(&["continue"]).exits(0);
    eventually("each file has shrunk", || CONTROL_PLANE.iter().all(|host| size(site, host) < 20_000_000));

    let span = |host| {
        let read =
            format!("journalctl -u kubeplumb-agent -o short-unix --since=@{began} | grep -E 'defragmenting|now takes'");
        let times = site.hosts.try_sh(host, &read).stdout;
        (Vec::from_iter(times.lines().map(|line| line.split(' ').next().unwrap().parse::<f64>().unwrap())), host)
    };
    eventually("each has said so", || CONTROL_PLANE.map(span).iter().all(|(times, _)| times.len() == 2));
    let mut spans = CONTROL_PLANE.map(span);
    spans.sort_by(|a, b| a.0[0].total_cmp(&b.0[0]));
    assert!(spans.windows(2).all(|pair| pair[0].0[1] < pair[1].0[0]), "{spans:?}");
    // On a busy machine the lead also moves by itself, even to a member that is done.
    let led = |host| {
        site.hosts.try_sh(host, &format!("journalctl -u kubeplumb-agent --since=@{began} | grep 'handing over'")).code
            == Some(0)
    };
    assert!(!led(spans[0].1) && !led(spans[1].1), "{spans:?}");
    site.await_health();
}

pub fn a_lost_member_is_named(site: &mut Site) {
    site.hosts.sh("cp3", "ip link set eth0 down");
    site.await_fault("etcd's member cp3 does not answer");
    assert_eq!(site.metric("cp2", "etcd_lost_members"), Some(1));
    site.cluster.run(&["defragment", "--yes"]).exits(2).says("every member of etcd must answer");
    site.hosts.sh("cp3", "systemctl reboot");
    site.await_health();
}

pub fn a_full_one_says_how_it_recovers(site: &mut Site) {
    assert!(fill(site, 60).contains("database space exceeded"));
    site.await_fault("run `kubeplumb defragment`");
    assert_eq!(site.metric("cp2", "etcd_alarm{alarm=\"NOSPACE\"}"), Some(1));
    site.cluster.apply(&[]).exits(2).says("run `kubeplumb defragment`");

    empty(site);
    for moment in ["dropping old revisions", ": defragmenting", " MiB"] {
        site.cluster.interrupt(&["defragment", "--yes"], &[moment]);
    }
    site.cluster.run(&["defragment", "--yes"]).exits(0);
    assert!(CONTROL_PLANE.iter().all(|host| size(site, host) < QUOTA / 2));
    site.kubectl("create configmap afterwards");
    site.await_health();
    site.cluster.run(&["verify"]).exits(0);
}
