use std::fs;

use serde_json::json;

use crate::support::{Cluster, eventually};
use crate::{CONTROL_PLANE, WORKERS};

const SECRET: &str = "written-before-the-backup";

fn encrypt_with(cluster: &mut Cluster, providers: [&str; 2]) {
    let key = json!({"keys": [{"name": "key", "secret": "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="}]});
    let providers = providers.map(|name| json!({name: if name == "identity" { json!({}) } else { key.clone() }}));
    let resources = json!([{"resources": ["secrets"], "providers": providers}]);
    let file =
        json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": resources});
    fs::write(cluster.path("encryption.json"), file.to_string()).unwrap();
    cluster.change(json!({"controlPlane": {
        "encryptSecrets": null,
        "apiServer": {"flags": {"encryption-provider-config": "/etc/encryption.json"}},
        "files": {"/etc/encryption.json": {"secretFrom": {"file": "encryption.json"}}},
    }}));
    cluster.apply(&[]).exits(0);
}

pub fn a_secret_is_read_back_after_the_control_plane_was_wiped(cluster: &mut Cluster) {
    encrypt_with(cluster, ["identity", "secretbox"]);
    encrypt_with(cluster, ["secretbox", "identity"]);
    cluster.put_secret(SECRET);
    cluster.try_sh(CONTROL_PLANE, &format!("grep -rq {SECRET} /var/lib/etcd")).exits(1);
    cluster.run(&["backup", "saved.age"]).exits(0);
    cluster.run(&["backup", "saved.age"]).exits(2).says("already exists");
    let saved = fs::read(cluster.path("saved.age")).unwrap();
    assert!(saved.starts_with(b"age-encryption.org/v1") && memchr::memmem::find(&saved, b"PRIVATE KEY").is_none());

    // The workers will have seen a release that the backup has not.
    let motd = |text: &str| json!({"defaults": {"files": {"/etc/motd": {"content": text}}}});
    cluster.change(motd("after the backup")).apply(&[]).exits(0);
    cluster.kubectl(&["create", "configmap", "later"]);

    let before = cluster.processes();
    let mut flipped = saved.clone();
    flipped[saved.len() / 2] ^= 1;
    for damaged in [&flipped[..], &saved[..saved.len() - 1], b"not an archive"] {
        fs::write(cluster.path("damaged.age"), damaged).unwrap();
        cluster.run(&["restore", "damaged.age", "--yes", "--allow-delete"]).exits(2).says("damaged");
    }
    let record = cluster.path("home/clusters/old/cluster.json");
    let own = fs::read_to_string(&record).unwrap();
    fs::write(&record, own.replace("\"id\":\"", "\"id\":\"other")).unwrap();
    cluster.run(&["restore", "saved.age", "--yes", "--allow-delete"]).exits(2).says("another cluster");
    fs::write(&record, own).unwrap();
    cluster.run(&["restore", "saved.age", "--yes"]).exits(2).says("--allow-delete");
    assert_eq!(cluster.processes(), before);

    cluster.sh(
        CONTROL_PLANE,
        "systemctl disable --now kubeplumb-agent kubeplumb-controller; kubeadm reset phase cleanup-node
         rm -rf /var/lib/etcd/* /var/lib/kubeplumb /etc/kubernetes /etc/encryption.json",
    );
    cluster.change(motd("after the restore")).run(&["restore", "saved.age", "--yes"]).exits(0);
    assert_eq!(cluster.secret(), SECRET);
    assert!(!cluster.kubectl(&["get", "configmaps"]).contains("later"));
    assert!(WORKERS.iter().all(|node| cluster.sh(node, "cat /etc/motd") == "after the restore"));
    cluster.start_pod("afterwards", WORKERS[0]);
}

pub fn a_control_plane_that_was_off_keeps_its_role(cluster: &mut Cluster) {
    // As where etcd has an ext4 disk of its own.
    cluster.sh(CONTROL_PLANE, "mkdir -p /var/lib/etcd/lost+found");
    cluster.run(&["backup", "off.age"]).exits(0);
    cluster.try_sh(CONTROL_PLANE, "systemctl poweroff -ff");
    eventually("it is off", || cluster.run(&["status"]).code == Some(2));
    cluster.run(&["restore", "off.age", "--yes"]).exits(0);
    let node = cluster.get(&["node", CONTROL_PLANE]);
    for marks in [&node["metadata"]["labels"], &node["spec"]["taints"]] {
        assert!(marks.to_string().contains("node-role.kubernetes.io/control-plane"), "{marks}");
    }
}
