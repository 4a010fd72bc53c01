use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Cluster, Ran, eventually};
use crate::{FIRST, WORKER, held, web};

const ETCD: &str = "cd /etc/kubernetes/pki/etcd; curl -sS --cacert ca.crt --cert peer.crt --key peer.key";

fn rotate(cluster: &Cluster, keys: &str) -> Ran {
    let ran = cluster.run(&["rotate", keys, "--yes"]).exits(0);
    println!("{}", ran.all());
    // The test's own kubeconfig may be of the old CA.
    fs::remove_file(cluster.path("kubectl")).ok();
    ran
}

fn etcd(cluster: &Cluster, method: &str, value: &Value) -> Value {
    let body = json!({"key": BASE64_STANDARD.encode("/registry/secrets/default/kept"), "value": value});
    cluster.try_sh(FIRST, &format!("{ETCD} -d '{body}' https://127.0.0.1:2379/v3/kv/{method}")).exits(0).json()
}

fn refused(cluster: &Cluster) -> Vec<&'static str> {
    held::accepted(cluster).into_iter().filter(|(_, is_accepted)| !is_accepted).map(|(name, _)| name).collect()
}

pub fn the_old_encryption_key_opens_nothing(cluster: &mut Cluster) {
    let stored = |cluster: &Cluster| etcd(cluster, "range", &Value::Null)["kvs"][0]["value"].take();
    let key = "jq -r '.resources[0].providers[0].secretbox.keys[].secret' /etc/kubernetes/pki/encryption-writing.json";
    let (old_value, old_key, before) = (stored(cluster), cluster.sh(FIRST, key), cluster.processes());
    cluster.change(json!({"nodeGroups": {"web": {"kubelet": {"maxPods": 50}}}}));
    cluster.run(&["rotate", "encryption-key", "--yes"]).exits(2).says("apply that first");
    cluster.revert().run(&["rotate", "encryption-key"]).exits(2).says("restarts kube-apiserver").says("pass --yes");

    cluster.interrupt(&["rotate", "encryption-key", "--yes"], &["rotate encryption-key: remove"]);
    cluster.apply(&[]).exits(0).says("`kubeplumb rotate encryption-key` finishes it");
    cluster.run(&["rotate", "ca", "--yes"]).exits(2).says("another rotation is under way");
    cluster.run(&["rollback", "--yes"]).exits(2).says("a rotation is under way");
    rotate(cluster, "encryption-key").says("the API server has only the new encryption key");

    cluster.run(&["rollback", "--yes"]).exits(2).says("no earlier release has other settings");
    assert!(!cluster.processes().restarted_since(&before).iter().any(|it| it.starts_with(WORKER)));
    cluster.try_sh(FIRST, &format!("grep -rqF '{old_key}' /etc/kubernetes")).exits(1);
    let new_key = cluster.sh(FIRST, key);
    assert_eq!(new_key.len(), 44);
    cluster
        .try_sh(FIRST, &format!("grep -rqF --exclude-dir=.scratch '{new_key}' /var/lib/etcd /var/lib/kubeplumb"))
        .exits(1);
    let new_value = stored(cluster);
    etcd(cluster, "put", &old_value);
    Ran::from(cluster.kubectl_command(&["get", "secret", "kept"]).output().unwrap()).exits(1).says("no matching");
    etcd(cluster, "put", &new_value);
    web::assert_answered_throughout(cluster, "after-encryption");
}

pub fn old_tokens_are_refused_and_pods_get_new_ones(cluster: &mut Cluster) {
    let metadata = json!({"name": "robot", "annotations": {"kubernetes.io/service-account.name": "default"}});
    let kind = "kubernetes.io/service-account-token";
    cluster.create(&json!({"apiVersion": "v1", "kind": "Secret", "type": kind, "metadata": metadata}));
    eventually("the Secret has a token", || cluster.get(&["secret", "robot"])["data"]["token"].is_string());
    cluster.kubectl(&["create", "deployment", "robot", "--image=kubeplumb.invalid/busybox:1", "--", "sleep", "9999"]);
    cluster.kubectl(&["set", "env", "deployment/robot", "--from=secret/robot", "--keys=token"]);
    cluster.kubectl(&["rollout", "status", "deployment/robot"]);
    let tokens = |cluster: &Cluster| {
        let mounted = ["exec", "web", "--", "cat", "/var/run/secrets/kubernetes.io/serviceaccount/token"];
        let stored = ["get", "secret", "robot", "-o", "go-template={{base64decode .data.token}}"];
        [cluster.kubectl(&mounted), cluster.kubectl(&stored)]
    };
    let works = |cluster: &Cluster, token: &String| {
        let ask = format!("curl -sfk -H 'Authorization: Bearer {token}' https://127.0.0.1:6443/api");
        cluster.try_sh(FIRST, &ask).code == Some(0)
    };
    let old = tokens(cluster);
    held::copy(cluster);
    assert!(old.iter().all(|token| works(cluster, token)) && refused(cluster).is_empty());

    rotate(cluster, "service-account-key")
        .says("since their environment has such a token:\n  default/deployment/robot\n")
        .says("the API server refuses a token of the old key");
    assert!(!old.iter().any(|token| works(cluster, token)));
    assert!(tokens(cluster).iter().all(|token| works(cluster, token)));
    assert_eq!(refused(cluster), ["token"]);
    web::assert_answered_throughout(cluster, "after-tokens");
}

pub fn a_new_ca_outlasts_joins_a_renewal_and_a_restore(cluster: &mut Cluster) {
    held::copy(cluster);
    assert!(refused(cluster).is_empty());
    cluster.run(&["backup", "old.age"]).exits(0);
    let old_admin = fs::read(cluster.in_home("admin.conf")).unwrap();
    rotate(cluster, "ca").says("  kube-system/daemonset/kube-proxy\n").says("etcd refuses a certificate of its old CA");
    let backup = cluster.in_home(&format!("after-rotation-release-{}.age", cluster.release()));
    assert_evicted(cluster);

    // As the home of a colleague who was away.
    fs::write(cluster.in_home("admin.conf"), old_admin).unwrap();
    cluster.run(&["kubeconfig"]).exits(0);
    cluster.run(&["renew", "--yes"]).exits(0);
    assert_eq!(refused(cluster).len(), 7);
    cluster.run(&["restore", "old.age", "--yes", "--allow-delete"]).exits(2).says("from before `rotate ca`");
    cluster.run(&["restore", backup.to_str().unwrap(), "--yes", "--allow-delete"]).exits(0);
    assert_eq!(refused(cluster).len(), 7);

    cluster.change_for_good(json!({"controlPlane": {"count": 2}, "nodeGroups": {"web": {"count": 2}}}));
    cluster.apply(&[]).exits(0);
    let trusted = |node| cluster.sh(node, "cat /etc/kubernetes/pki/ca.crt");
    assert_eq!([trusted("web-2"), trusted("control-plane-2")], [trusted(FIRST), trusted(FIRST)]);
    let second = cluster.sh("control-plane-2", "jq -r .address /var/lib/kubeplumb/identity.json");
    let ask = format!("curl -sS --cacert /root/held/ca.crt https://{second}:6443/readyz");
    eventually("a client with the old CA believes the new node", || cluster.try_sh(FIRST, &ask).stdout == "ok");
}

pub fn three_control_plane_nodes_serve_while_an_interrupted_rotation_evicts() {
    let cluster = &crate::cluster(3);
    held::copy(cluster);
    assert!(refused(cluster).is_empty());
    for moment in ["control-plane-2: applying", "rotate ca: refresh", "publishing release 5"] {
        cluster.interrupt(&["rotate", "ca", "--yes"], &[moment]);
    }
    cluster.run(&["backup", "between.age"]).exits(0);
    cluster.run(&["restore", "between.age", "--yes", "--allow-delete"]).exits(2).says("taken during a rotation");
    rotate(cluster, "ca").says("control-plane-3: enforced: the API server refuses a certificate of the old CA");
    assert_evicted(cluster);
}

fn assert_evicted(cluster: &Cluster) {
    assert_eq!(refused(cluster).len(), 7);
    held::assert_no_key_is_left(cluster);
    let authority = cluster.sh(FIRST, "cat /etc/kubernetes/pki/ca.crt");
    assert_eq!(authority.matches("BEGIN").count(), 1);
    let info = cluster.get(&["-n", "kube-public", "cm", "cluster-info"])["data"]["kubeconfig"].take();
    let info: Value = serde_saphyr::from_str(info.as_str().unwrap()).unwrap();
    let data = &info["clusters"][0]["cluster"]["certificate-authority-data"];
    assert_eq!(*data, BASE64_STANDARD.encode(format!("{authority}\n")));
    let mounted = ["exec", "web", "--", "cat", "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"];
    eventually("pods are given only the new CA", || cluster.kubectl(&mounted).trim() == authority);
    web::assert_answered_throughout(cluster, "after-ca");
}
