use serde_json::json;

use crate::NODE;
use crate::support::add_ons::{object, workload};
use crate::support::{Cluster, eventually};

pub fn names_metrics_and_own_values_reach_a_running_cluster(cluster: &mut Cluster) {
    cluster.start_pod("client", NODE);
    let find = "nslookup -type=a kubernetes.default.svc.corp.internal";
    assert!(cluster.kubectl(&["exec", "client", "--", "sh", "-c", find]).contains("10.96.0.1\n"));
    cluster.change(json!({"network": {"dns": null}})).apply(&[]).exits(2).says("cannot change from `corp.internal`");
    let modules = json!({"controlPlane": {"kernelModules": ["no_such_module"]}});
    cluster.revert();
    cluster.change(modules).apply(&[]).exits(1).says("no_such_module is not loaded");

    cluster.revert();
    let open = json!({"flags": {"bind-address": "0.0.0.0"}});
    cluster.change_for_good(json!({"controlPlane": {
        "certSANs": ["api.corp.example"],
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

    let plain = cluster.release().to_string();
    cluster.change(json!({"controlPlane": {"encryptSecrets": true}})).apply(&[]).exits(0);
    assert!(stored(cluster).starts_with("k8s:enc:secretbox:v1:") && cluster.secret() == "written-while-plain");
    let key = cluster.sh(
        NODE,
        "jq -r '.resources[0].providers[0].secretbox.keys[0].secret' /etc/kubernetes/pki/encryption-writing.json",
    );
    assert_eq!(key.len(), 44);
    cluster
        .try_sh(NODE, &format!("grep -rqF --exclude-dir=.scratch '{key}' /var/lib/etcd /var/lib/kubeplumb"))
        .exits(1);
    cluster.revert().apply(&[]).exits(0).says("No changes");
    cluster.run(&["verify", "--all"]).exits(0).says("and 0 plain Secrets");
    cluster.run(&["rollback", "--to", &plain, "--yes"]).exits(2).says("changes only by `encryptSecrets`");
}

pub fn kube_proxy_and_coredns_take_settings_and_lose_them_again(cluster: &mut Cluster) {
    let mode = |cluster: &Cluster| cluster.sh(NODE, "curl -s 127.0.0.1:10249/proxyMode");
    let count = "nft 'add table ip asked { chain in { type filter hook input priority 0; udp dport 5301 counter; udp dport 5302 counter; }; }'";
    cluster.sh(NODE, count);
    let address = cluster.sh(NODE, "hostname -I | cut -d' ' -f1");
    let fields = json!({"mode": "nftables", "nftables": {"syncPeriod": "90s"}, "conntrack": {"tcpBeLiberal": true}});
    let dns = json!({"replicas": 1, "upstreams": [format!("{address}:5301")], "zones": {"corp.example": [format!("{address}:5302")]}});
    cluster.change(json!({"network": {"kubeProxy": {"metricsBindAddress": "0.0.0.0:10249"}}}));
    cluster.change(json!({"network": {"kubeProxy": fields, "dns": dns}})).apply(&[]).exits(0);
    assert!(cluster.sh(NODE, &format!("curl -sS http://{address}:10249/metrics")).contains("kubeproxy_sync"));
    assert_eq!(mode(cluster), "nftables");
    assert_eq!(cluster.get(&["-n", "kube-system", "deploy", "coredns"])["status"]["readyReplicas"], 1);
    cluster.start_pod("asker", NODE);
    for (name, port) in [("other.example.", 5301), ("a.corp.example.", 5302)] {
        let is_asked = || !cluster.sh(NODE, "nft list table ip asked").contains(&format!("{port} counter packets 0 "));
        assert!(!is_asked());
        cluster.kubectl(&["exec", "asker", "--", "sh", "-c", &format!("timeout 2 nslookup -type=a {name} || true")]);
        assert!(is_asked(), "{name}");
    }
    cluster.apply(&[]).exits(0).says("No changes");

    let broken = json!({"rollout": {"timeout": "20s"}, "network": {"kubeProxy": {"nodePortAddresses": ["no range"]}}});
    cluster.change(broken).apply(&[]).exits(1).says("kube-proxy: pod kube-proxy-").says("it was rolled back");
    assert_eq!(mode(cluster), "nftables");
    cluster.revert().apply(&[]).exits(0);
    assert_eq!(mode(cluster), "iptables");
    assert!(!cluster.kubectl(&["-n", "kube-system", "get", "cm", "coredns", "-o", "yaml"]).contains("forward"));
}

pub fn a_pod_that_got_an_older_config_map_is_restarted(cluster: &mut Cluster) {
    let kubectl = |cluster: &Cluster, words: &str| {
        cluster.kubectl(&Vec::from_iter(["-n", "kube-system"].into_iter().chain(words.split(' '))))
    };
    // A kubelet stops watching a ConfigMap that it has seen immutable, so its copy stays behind until it restarts.
    let mut map = cluster.get(&["-n", "kube-system", "cm", "coredns"]);
    kubectl(cluster, r#"patch cm coredns -p {"immutable":true}"#);
    kubectl(cluster, "rollout restart deploy/coredns");
    kubectl(cluster, "rollout status deploy/coredns");
    kubectl(cluster, "delete cm coredns");
    map["metadata"] = json!({"name": "coredns", "namespace": "kube-system"});
    cluster.create(&map);

    cluster.change(json!({"network": {"dns": {"zones": {"late.example": ["192.0.2.1"]}}}}));
    let mut apply = cluster.apply_in_background(&["--overwrite-drift"]);
    eventually("it has noticed", || {
        cluster.apply_log().contains("an older copy of its ConfigMap") || apply.has_ended()
    });
    assert!(!apply.has_ended(), "{}", cluster.apply_log());
    cluster.sh(NODE, "systemctl restart kubelet");
    assert_eq!(apply.wait(), Some(0), "{}", cluster.apply_log());
    let newest = kubectl(cluster, "get pods -l k8s-app=kube-dns --sort-by=.metadata.creationTimestamp -o name");
    let log = kubectl(cluster, &format!("logs {}", newest.lines().last().unwrap()));
    assert!(log.contains("late.example.:53") && !log.contains("Reloading"), "{log}");
}

pub fn pods_ask_a_cache_on_their_node_and_nodes_get_no_range(cluster: &mut Cluster) {
    const CACHE: &str = "169.254.20.10";
    cluster.sh(NODE, &format!("ip address replace {CACHE}/32 dev lo"));
    let corefile = format!(".:53 {{\n  bind {CACHE}\n  log\n  forward . 10.96.0.10\n}}\n");
    let coredns = cluster.get(&["-n", "kube-system", "deploy", "coredns"]);
    let pod = json!({
        "hostNetwork": true,
        "volumes": [{"name": "settings", "configMap": {"name": "cache"}}],
        "containers": [{
            "name": "cache", "image": coredns["spec"]["template"]["spec"]["containers"][0]["image"],
            "args": ["-conf", "/settings/Corefile"], "volumeMounts": [{"name": "settings", "mountPath": "/settings"}],
        }],
    });
    let settings = object("v1", "ConfigMap", "cache", json!({"data": {"Corefile": corefile}}));
    cluster.write_manifest("cache.yaml", &[settings, workload("DaemonSet", "cache", pod)]);
    let add_on = json!({"addons": {"cache": {"manifests": "cache.yaml"}}});
    cluster.change(add_on.clone()).apply(&[]).exits(0);
    let manager = json!({"flags": {"allocate-node-cidrs": false}});
    cluster.change(json!({"controlPlane": {"kubelet": {"clusterDNS": [CACHE]}, "controllerManager": manager}}));
    cluster.apply(&[]).exits(0);

    cluster.start_pod("cached", NODE);
    let find = "nslookup -type=a kube-dns.kube-system.svc.corp.internal";
    let answer = cluster.kubectl(&["exec", "cached", "--", "sh", "-c", find]);
    assert!(answer.contains(CACHE) && answer.contains("10.96.0.10\n"), "{answer}");
    assert!(cluster.kubectl(&["logs", "daemonset/cache"]).contains("A IN kube-dns.kube-system.svc.corp.internal."));

    cluster.create(&object("v1", "Node", "unused", json!({})));
    eventually("the controller manager has seen it", || {
        !cluster.get(&["node", "unused"])["metadata"]["annotations"]["node.alpha.kubernetes.io/ttl"].is_null()
    });
    assert_eq!(cluster.get(&["node", "unused"])["spec"]["podCIDR"], json!(null));
    cluster.kubectl(&["delete", "node/unused", "pod/cached"]);
    // The cache must outlast the setting that leads to it.
    cluster.revert();
    cluster.change(add_on).apply(&[]).exits(0);
}
