use std::fs;
use std::process::Command;

use kubeplumb_protocol::upkeep::BUCKET_KEY;
use serde_json::json;

use crate::bucket::{Bucket, SECRET};
use crate::site::{CONTROL_PLANE, Site};
use crate::support::{Run, eventually};

const FOLDER: &str = "/var/lib/kubeplumb/backups";

fn on_host(site: &Site, host: &str) -> Vec<String> {
    site.hosts.try_sh(host, &format!("cd {FOLDER}; ls *.age")).stdout.lines().map(String::from).collect()
}

fn uploaded(site: &Site) -> Vec<String> {
    site.bucket.keys().into_iter().filter(|key| key.ends_with(".age")).collect()
}

fn take_often(site: &mut Site) {
    site.cluster.change(json!({"backups": Bucket::settings()}));
    site.cluster.change(json!({"backups": {"every": "30s", "keep": 2}})).apply(&[]).exits(0).never_says(SECRET);
}

pub fn they_are_taken_pruned_and_uploaded(site: &mut Site) {
    eventually("each host has one unasked", || CONTROL_PLANE.iter().all(|host| on_host(site, host).len() == 1));
    eventually("status names one", || site.status()["lastBackup"]["location"].to_string().contains(FOLDER));
    let first = on_host(site, "cp2").remove(0);
    assert_eq!(site.hosts.sh("cp2", &format!("head -n1 {FOLDER}/{first}")), "age-encryption.org/v1");
    site.hosts.try_sh("cp2", &format!("grep -q 'PRIVATE KEY' {FOLDER}/{first}")).exits(1);

    fs::write(site.cluster.path("wrong"), "wrong").unwrap();
    site.cluster.change(json!({"backups": Bucket::settings()}));
    let wrong = site.cluster.change(json!({"backups": {"secretAccessKey": {"file": "wrong"}}})).apply(&[]);
    wrong.exits(1).says("check `backups.secretAccessKey`");

    take_often(site);
    eventually("one is uploaded", || !uploaded(site).is_empty());
    let oldest = uploaded(site).remove(0);
    eventually("the first are pruned", || !on_host(site, "cp2").contains(&first) && !uploaded(site).contains(&oldest));
    eventually("two stay", || {
        CONTROL_PLANE.iter().all(|host| on_host(site, host).len() == 2) && uploaded(site).len() == 2
    });
    assert!(site.bucket.keys().contains(&"rack/notes.txt".into()));
    eventually("status names the bucket's", || {
        site.status()["lastBackup"]["location"] == format!("s3://vault/{}", uploaded(site).pop().unwrap())
    });
    site.cluster.run(&["verify"]).exits(0).never_says(SECRET);
    assert!(!site.kubectl("get configmaps,nodes -A -o json").contains(SECRET));
    assert!(CONTROL_PLANE.iter().any(|host| site.metric(host, "backup_uploaded_time_seconds").is_some()));
}

pub fn the_schedule_follows_new_recipients_and_outlasts_a_rollback(site: &mut Site) {
    site.cluster.change(json!({"backups": Bucket::settings()})).apply(&[]).exits(0);
    let before = on_host(site, "cp1");
    let key = site.cluster.path("recipient");
    Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(&key).ran().exits(0);
    let recipient = fs::read_to_string(key.with_extension("pub")).unwrap();
    let settings = json!({"recipients": [recipient.trim()], "every": "6h", "keep": 1});
    site.cluster.change(json!({"backups": settings, "nodeGroups": {"compute": {"labels": {"undone": "soon"}}}}));
    site.cluster.apply(&[]).exits(0);
    eventually("one is taken at once", || matches!(&on_host(site, "cp1")[..], [only] if !before.contains(only)));
    // As when the controller restarts between a change of the keys and its backup.
    let before = on_host(site, "cp1");
    let for_another_key = "echo another >/var/lib/kubeplumb/backup-recipients";
    site.hosts.sh(
        "cp1",
        &format!("systemctl stop kubeplumb-controller; {for_another_key}; systemctl start kubeplumb-controller"),
    );
    eventually("it is made up for", || on_host(site, "cp1") != before);

    site.cluster.run(&["rollback", "--yes", "--to", "1"]).exits(0);
    assert!(!site.kubectl("get nodes --show-labels").contains("undone"));
    assert!(site.hosts.sh("cp2", &format!("cat {BUCKET_KEY}")).contains(SECRET));
    site.cluster.revert().apply(&[]).exits(0);
}

pub fn neither_a_full_disk_nor_a_dead_bucket_costs_an_older_one(site: &mut Site) {
    take_often(site);
    eventually("it has one", || !on_host(site, "cp3").is_empty() && !uploaded(site).is_empty());
    let small_disk =
        format!("mkdir /run/small; cp {FOLDER}/*.age /run/small; mount -t tmpfs -o size=100M none {FOLDER}");
    site.hosts.sh(
        "cp3",
        &format!("systemctl stop kubeplumb-controller; {small_disk}; mv /run/small/* {FOLDER}; rmdir /run/small"),
    );
    site.hosts.sh("cp3", "systemctl start kubeplumb-controller");
    site.bucket.stop();
    let (kept, before) = (on_host(site, "cp3"), on_host(site, "cp1"));
    site.await_fault("a backup is overdue on cp3");
    site.await_fault("a backup is overdue in s3://vault/rack");
    site.cluster.run(&["status"]).says("must leave 15% of its disk free").says("cannot list");
    assert_eq!(on_host(site, "cp3"), kept);
    assert_ne!(on_host(site, "cp1"), before);

    // A snapshot is being tried, and is in the clear.
    let in_the_middle = format!("until test -e {FOLDER}/.scratch/etcd.db; do sleep 0.02; done");
    site.hosts.sh("cp1", &format!("{in_the_middle}; systemctl kill --signal=KILL kubeplumb-controller"));
    let before = on_host(site, "cp1");
    site.hosts.sh("cp3", &format!("umount --lazy {FOLDER}"));
    site.bucket.start();
    site.await_health();
    eventually("the next leaves nothing of it", || {
        on_host(site, "cp1") != before
            && site.hosts.try_sh("cp1", &format!("test -e {FOLDER}/.scratch")).code == Some(1)
    });
    site.cluster.revert().apply(&[]).exits(0);
}

pub fn the_bucket_and_the_spec_restore_a_lost_control_plane(site: &mut Site) {
    site.kubectl("create secret generic kept --from-literal=text=before");
    let written = jiff::Timestamp::now();
    take_often(site);
    let time =
        |site: &Site| site.status()["lastBackup"]["time"].as_str().map(|it| it.parse::<jiff::Timestamp>().unwrap());
    eventually("the bucket has the Secret", || {
        site.status()["lastBackup"]["location"].to_string().contains("s3:") && time(site) > Some(written)
    });
    for host in CONTROL_PLANE {
        let lose = "systemctl disable --now kubeplumb-agent kubeplumb-controller; kubeadm reset phase cleanup-node
            rm -rf /var/lib/etcd/* /etc/kubernetes /var/lib/kubeplumb/backups /var/lib/kubeplumb/cluster-state.json";
        site.hosts.sh(host, lose);
    }
    let key = site.cluster.in_home("signing-key");
    let restore = |url: &str| {
        let mut command = site.cluster.command(&["restore", url, "--yes", "--signing-key"]);
        command.arg(&key).env("KUBEPLUMB_HOME", site.cluster.path("empty")).ran()
    };
    restore("s3://vault/rack/none.age").exits(2).says("404");
    restore("s3://vault/other").exits(2).says("holds no backup of cluster `rack`");
    restore("s3://vault/rack").exits(0).never_says("unsigned");
    assert_eq!(site.kubectl("get secret kept -o go-template='{{base64decode .data.text}}'"), "before");
    assert_eq!(site.hosts.etcd_members("cp3"), CONTROL_PLANE);
}
