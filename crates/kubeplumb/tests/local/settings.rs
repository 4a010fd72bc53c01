//! What a spec declares reaches the processes, the kernel and the Nodes.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Cluster, Run, eventually};
use crate::{CONTROL_PLANE, FIRST, SECOND, compute};

/// Everything that a unit, a shell, YAML or the kubelet would take for syntax.
const AWKWARD: &str = "a \"b\" 'c' $HOME ${X} $(Y) $$ %n %% \\n #\tz\nnext: line\n";

pub fn every_value_of_the_example_is_live(cluster: &mut Cluster) {
    assert_eq!(cluster.nodes(), [FIRST, SECOND, CONTROL_PLANE]);
    for node in cluster.nodes() {
        assert_eq!(cluster.condition(&node, "Ready")["status"], "True");
        assert_eq!(cluster.configz(&node)["containerLogMaxFiles"], 7);
    }
    for node in [FIRST, SECOND] {
        let live = cluster.configz(node);
        assert_eq!(live["maxPods"], 150);
        assert_eq!(live["imageMinimumGCAge"], "1h30m0s");
        assert_eq!(live["serializeImagePulls"], false);
        assert_eq!(live["evictionHard"]["memory.available"], "200Mi");
        assert_eq!(live["evictionHard"]["nodefs.available"], "10%", "the other thresholds keep their defaults");
        assert_eq!(cluster.sh(node, "cat /proc/sys/net/core/somaxconn /etc/motd"), "8192\ncompute node");
        let object = cluster.get(&["node", node]);
        assert_eq!(object["metadata"]["labels"]["tier"], "compute");
        assert_eq!(object["spec"]["taints"], Value::Null);
    }
    assert_eq!(cluster.configz(CONTROL_PLANE)["maxPods"], 110);
    assert!(cluster.has_argument(CONTROL_PLANE, "kube-apiserver", "--event-ttl=2h"));
    assert!(cluster.has_argument(CONTROL_PLANE, "kube-controller-manager", "--terminated-pod-gc-threshold=500"));

    let rows = cluster.run(&["verify", "-o", "json"]).exits(0).json()["settings"].take();
    assert_eq!(rows.as_array().unwrap().iter().filter(|row| row["verdict"] == "holds").count(), 31);
}

pub fn pods_reach_services_by_name_across_nodes(cluster: &mut Cluster) {
    cluster.start_pod("server", FIRST);
    cluster.start_pod("client", SECOND);
    cluster.kubectl(&["expose", "pod", "server", "--port=80", "--target-port=8080"]);
    let fetch = ["exec", "client", "--", "timeout", "3", "wget", "-qO-", "http://server.default.svc.cluster.local"];
    eventually("the service answers", || cluster.kubectl_command(&fetch).ran().stdout == "server\n");
    assert_eq!(cluster.sh(FIRST, "ip route show default"), "");
}

pub fn a_second_apply_restarts_nothing(cluster: &mut Cluster) {
    let (before, release) = (cluster.processes(), cluster.release());
    let plan = cluster.run(&["plan", "-o", "json"]).exits(0).json();
    assert_eq!((&plan["changes"], &plan["machines"]), (&json!([]), &json!([])));
    cluster.run(&["apply"]).exits(0).says("No changes").says("Proved all 31 settings on 3 nodes");
    cluster.apply(&["--expect-release", "99"]).exits(2).says("not 99");
    cluster.change(compute(json!({"labels": {"unasked": "yes"}}))).run(&["apply"]).exits(2).says("--yes");
    cluster.change(json!({"network": {"podCIDR": "10.200.0.0/16"}})).apply(&[]).exits(2).says("cannot change");
    assert_eq!((cluster.processes(), cluster.release()), (before, release));
}

pub fn exec_passes_everything_on(cluster: &mut Cluster) {
    let script = "printf '[%s]' \"$@\"; cat; echo oops >&2; exit 7";
    let ran =
        cluster.command(&["exec", FIRST, "--", "sh", "-c", script, "sh", "", "-f", AWKWARD]).feed(b"input").exits(7);
    assert_eq!((ran.stdout, &*ran.stderr), (format!("[][-f][{AWKWARD}]input"), "oops\n"));
    cluster.run(&["exec", "nobody", "--", "true"]).exits(2).says(FIRST);
}

pub fn every_kind_is_added_changed_and_removed(cluster: &mut Cluster) {
    let settings = |number: u32| {
        compute(json!({
            "kubelet": {"podPidsLimit": number},
            "kubeletFlags": {"lock-file": format!("/opt/{number}{AWKWARD}")},
            "containerd": {
                "mirrors": {"registry.invalid": [format!("https://mirror.invalid:{number}")]},
                "config": {"plugins": {"io.containerd.grpc.v1.cri": {"max_concurrent_downloads": number}}},
            },
            "sysctls": {"net.ipv4.tcp_keepalive_time": number},
            "labels": {"number": number.to_string()},
            "taints": [format!("number={number}:PreferNoSchedule")],
            "files": {"/etc/deep/folder/text": {"content": format!("{number}{AWKWARD}"), "mode": "0640"}},
        }))
    };
    let pod = cluster.start_pod("bystander", FIRST);
    let keepalive = cluster.sh(FIRST, "cat /proc/sys/net/ipv4/tcp_keepalive_time");
    for number in [5001, 5002] {
        let before = cluster.processes();
        let plan = cluster.change(settings(number)).run(&["plan", "-o", "json"]).exits(0).json();
        let changes = plan["changes"].as_array().unwrap();
        let planned = changes.iter().flat_map(|change| change["restarts"].as_array().unwrap()).flat_map(Value::as_str);
        assert_eq!((changes.len(), planned.collect()), (8, BTreeSet::from(["containerd", "kubelet"])));
        cluster.apply(&[]).exits(0);

        let readers = ["compute-1/containerd", "compute-1/kubelet", "compute-2/containerd", "compute-2/kubelet"];
        assert_eq!(cluster.processes().restarted_since(&before), readers.into());
        assert_eq!(cluster.configz(SECOND)["podPidsLimit"], number);
        let flag = format!("--lock-file=/opt/{number}{AWKWARD}");
        assert!(cluster.has_argument(SECOND, "kubelet", &flag));
        cluster.sh(SECOND, &format!("journalctl -u containerd | grep -q MaxConcurrentDownloads:{number}"));
        cluster.sh(
            SECOND,
            &format!("grep -q mirror.invalid:{number} /etc/containerd/certs.d/registry.invalid/hosts.toml"),
        );
        assert_eq!(cluster.sh(SECOND, "cat /proc/sys/net/ipv4/tcp_keepalive_time"), number.to_string());
        let file = cluster.sh(SECOND, "cat /etc/deep/folder/text; stat -c %a /etc/deep/folder/text");
        assert_eq!(file, format!("{number}{AWKWARD}640"));
        let node = cluster.get(&["node", SECOND]);
        assert_eq!(node["metadata"]["labels"]["number"], number.to_string());
        assert_eq!(
            node["spec"]["taints"],
            json!([{"key": "number", "value": number.to_string(), "effect": "PreferNoSchedule"}])
        );
    }

    cluster.revert().apply(&[]).exits(0);
    assert_eq!(cluster.configz(SECOND)["podPidsLimit"], -1);
    assert!(!cluster.of_process(SECOND, "kubelet", "cmdline").concat().contains("lock-file"));
    assert_eq!(cluster.sh(FIRST, "cat /proc/sys/net/ipv4/tcp_keepalive_time"), keepalive);
    cluster
        .sh(SECOND, "test ! -e /etc/deep/folder/text; test ! -e /etc/containerd/certs.d/registry.invalid/hosts.toml");
    let node = cluster.get(&["node", SECOND]);
    assert_eq!((&node["metadata"]["labels"]["number"], &node["spec"]["taints"]), (&Value::Null, &Value::Null));
    let container = |pod: &Value| pod["status"]["containerStatuses"][0]["containerID"].clone();
    assert_eq!(container(&cluster.get(&["pod", "bystander"])), container(&pod));
}

pub fn a_file_restarts_only_its_reader(cluster: &mut Cluster) {
    let profile = |percentage: u32| {
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": "/etc/kubernetes/scheduler.conf"},
            "percentageOfNodesToScore": percentage,
        });
        json!({"controlPlane": {
            "scheduler": {"flags": {"config": "/etc/scheduler.json"}, "env": {"NOTE": AWKWARD}},
            "files": {"/etc/scheduler.json": {"content": config.to_string()}},
        }})
    };
    for percentage in [41, 42] {
        let before = cluster.processes();
        cluster.change(profile(percentage)).apply(&[]).exits(0);
        assert_eq!(cluster.processes().restarted_since(&before), ["control-plane-1/kube-scheduler"].into());
        let seen = cluster.sh(CONTROL_PLANE, "cat /proc/$(pgrep -x kube-scheduler)/root/etc/scheduler.json");
        assert!(seen.contains(&format!(":{percentage}")), "{seen}");
    }
    assert!(cluster.of_process(CONTROL_PLANE, "kube-scheduler", "environ").contains(&format!("NOTE={AWKWARD}")));
    assert!(
        cluster.kubectl(&["-n", "kube-system", "get", "cm", "kubeadm-config", "-o", "yaml"]).contains("scheduler.json")
    );
}

pub fn an_empty_list_lifts_the_control_planes_taint_until_it_goes(cluster: &mut Cluster) {
    let taints = |cluster: &Cluster| cluster.get(&["node", CONTROL_PLANE])["spec"]["taints"].take();
    let kubeadms = json!([{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]);
    assert_eq!(taints(cluster), kubeadms);
    cluster.change(json!({"controlPlane": {"taints": []}})).apply(&[]).exits(0);
    assert_eq!(taints(cluster), Value::Null);
    cluster.run(&["verify"]).exits(0);
    cluster.revert().apply(&[]).exits(0);
    assert_eq!(taints(cluster), kubeadms);
}

pub fn an_empty_group_gives_its_first_node_everything(cluster: &mut Cluster) {
    let infra = cluster.status()["groups"][2].take();
    assert_eq!((&infra["name"], &infra["nodes"]), (&json!("infra"), &json!([])));
    assert!(cluster.get(&["-n", "kubeplumb", "cm", infra["bundle"].as_str().unwrap()]).to_string().contains("maxPods"));

    cluster.change(json!({"nodeGroups": {"infra": {"count": 1}}})).apply(&[]).exits(0).says("infra-1: proved");
    assert_eq!(cluster.configz("infra-1")["maxPods"], 40);
    let node = cluster.get(&["node", "infra-1"]);
    assert_eq!(node["metadata"]["labels"]["node-role.kubernetes.io/infra"], "true");
    assert_eq!(node["spec"]["taints"], json!([{"key": "dedicated", "value": "infra", "effect": "NoSchedule"}]));
    let starts = cluster.sh("infra-1", "journalctl _PID=1 -u kubelet | grep -c 'Started kubelet'");
    assert_eq!(starts, "1", "the first kubelet had the bundle");

    cluster.start_pod("guarded", "infra-1");
    cluster.protect("guarded", 1);
    cluster.revert().apply(&[]).exits(2).says("infra-1: pass --allow-delete");
    let removal = cluster.apply_in_background(&["--allow-delete"]);
    eventually("the budget holds the drain up", || cluster.apply_log().contains("disruption budget"));
    assert_eq!(cluster.get(&["pod", "guarded"])["metadata"]["deletionTimestamp"], Value::Null);
    cluster.kubectl(&["delete", "pdb", "guarded"]);
    assert_eq!(removal.wait(), Some(0), "{}", cluster.apply_log());
    assert_eq!(cluster.nodes(), [FIRST, SECOND, CONTROL_PLANE]);
    cluster.run(&["exec", "infra-1", "--", "true"]).exits(2);
}
