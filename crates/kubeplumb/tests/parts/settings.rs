use serde_json::json;

use crate::NODE;
use crate::support::Cluster;

pub fn names_metrics_and_own_values_reach_a_running_cluster(cluster: &mut Cluster) {
    cluster.start_pod("client", NODE);
    let find = "nslookup -type=a kubernetes.default.svc.corp.internal";
    assert!(cluster.kubectl(&["exec", "client", "--", "sh", "-c", find]).contains("10.96.0.1\n"));
    cluster.change(json!({"network": {"dns": null}})).apply(&[]).exits(2).says("cannot change from `corp.internal`");
    let modules = json!({"controlPlane": {"kernelModules": ["no_such_module"]}});
    cluster.revert();
    cluster.change(modules).apply(&[]).exits(1).says("no_such_module is not loaded");

    let open = json!({"flags": {"bind-address": "0.0.0.0"}});
    cluster.change_for_good(json!({"controlPlane": {
        "certSANs": ["api.corp.example"],
        "kernelModules": ["nf_conntrack"],
        "kubelet": {"cgroupDriver": "systemd", "rotateCertificates": true, "clusterDNS": ["10.96.0.10"]},
        "controllerManager": open, "scheduler": open,
        "etcd": {"flags": {"listen-metrics-urls": "http://0.0.0.0:2381"}},
    }}));
    cluster.apply(&[]).exits(0);
    let ask = |words: &str| cluster.sh(NODE, &format!("address=$(hostname -I | cut -d' ' -f1); curl -sSf {words}"));
    assert_eq!(
        ask(
            "--cacert /etc/kubernetes/pki/ca.crt --resolve api.corp.example:6443:$address https://api.corp.example:6443/readyz"
        ),
        "ok"
    );
    assert_eq!(ask("-k https://$address:10257/healthz https://$address:10259/healthz"), "okok");
    assert!(ask("http://$address:2381/metrics").contains("etcd_server_has_leader 1"));
    assert!(cluster.sh(NODE, "cat /etc/modules-load.d/kubeplumb-spec.conf").ends_with("\nnf_conntrack"));
}

pub fn encryption_is_turned_on_by_one_apply_and_its_key_stays_out_of_etcd(cluster: &mut Cluster) {
    let stored = |cluster: &Cluster| {
        let ask = r#"cd /etc/kubernetes/pki/etcd; key=$(printf /registry/secrets/default/kept | base64)
            curl -sS --cacert ca.crt --cert peer.crt --key peer.key -d "{\"key\": \"$key\"}" https://127.0.0.1:2379/v3/kv/range |
            jq -r '.kvs[0].value' | base64 -d"#;
        cluster.sh(NODE, ask)
    };
    cluster.put_secret("written-while-plain");
    assert!(stored(cluster).contains("written-while-plain"));
    cluster
        .change_for_good(json!({"controlPlane": {"encryptSecrets": null}}))
        .apply(&[])
        .exits(0)
        .says("Secrets are plain in etcd");

    cluster.change(json!({"controlPlane": {"encryptSecrets": true}})).apply(&[]).exits(0);
    assert!(stored(cluster).starts_with("k8s:enc:secretbox:v1:") && cluster.secret() == "written-while-plain");
    let key = cluster.sh(
        NODE,
        "jq -r '.resources[0].providers[0].secretbox.keys[0].secret' /etc/kubernetes/pki/encryption-writing.json",
    );
    assert_eq!(key.len(), 44);
    cluster.try_sh(NODE, &format!("grep -rqF '{key}' /var/lib/etcd /var/lib/kubeplumb")).exits(1);
    cluster.revert().apply(&[]).exits(0).says("No changes");
    cluster.run(&["verify"]).exits(0).says("and 0 plain Secrets");
}
