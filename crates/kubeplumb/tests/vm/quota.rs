use serde_json::{Value, json};

use crate::support::hosts::Hosts;
use crate::support::{Cluster, Ran, Run, eventually};
use crate::vm::{self, Vm};

const MIB: u64 = 1 << 20;
const APPLY: &[&str] = &["apply", "--yes"];

pub fn it_is_enforced_and_survives_a_power_cut() {
    let hosts = Hosts::new(&["cp1"]);
    let mut vm = Vm::new(&hosts);
    let mut spec = hosts.spec();
    let settings = json!({
        "images": {"archives": [hosts.export_images("cp1", "pause|busybox")]},
        "rollout": {"timeout": "15m"},
        "network": {"kubeProxy": false},
        // With one host, it is the default.
        "controlPlane": {"hosts": ["cp1"], "endpoint": null},
    });
    json_patch::merge(&mut spec, &settings);
    // With no pod network the VM runs no trial pod, each of which would take it most of a minute.
    hosts.sh("cp1", "rm /etc/cni/net.d/*");
    let cluster = &mut Cluster::new(spec);
    cluster.apply(&[]).exits(0).says("the node has no pod network yet");
    joins_with_its_data_volume(cluster, &vm);
    pods_of_one_group_share_the_limit(cluster, &vm);
    config_maps_outlive_a_full_quota(cluster);
    the_limit_changes_under_running_pods(cluster, &vm);
    a_power_cut_leaves_it_whole(cluster, &mut vm);

    cluster.kubectl(&["delete", "pods", "--all", "--force"]);
    its_own_kernel_reboots(cluster, &vm);
    change(cluster, json!({"hosts": []})).apply(&["--allow-delete"]).exits(0);
    vm.try_sh("findmnt /var/lib/kubelet").exits(1);
    assert_eq!(vm.sh("sysctl -n vm.swappiness"), "60");
}

fn change(cluster: &mut Cluster, settings: Value) -> &Cluster {
    cluster.change(json!({"nodeGroups": {"storage": settings}}))
}

/// On a busy machine, an emulated node can be slower than a challenge allows, which makes its settings `unknown`.
fn answered(cluster: &Cluster, arguments: &[&str]) -> Ran {
    let mut ran = None;
    eventually("the agent answers", || {
        let ran = ran.insert(cluster.run(arguments));
        ran.code != Some(1) || !["not answer", "cannot read the kubelet's"].iter().any(|it| ran.all().contains(it))
    });
    ran.unwrap()
}

fn joins_with_its_data_volume(cluster: &mut Cluster, vm: &Vm) {
    let settings = json!({
        "hosts": [format!("root@{}", vm::NAME)],
        "machine": {"dataVolume": vm::USED_DEVICE},
        "emptyDirQuota": {"perFSGroup": "16Mi"},
        "kernelModules": ["ip_vs"],
        "sysctls": {"vm.swappiness": 17, "net.ipv4.vs.expire_nodest_conn": 1},
        // The kubelet's own work on volumes waits this long.
        "kubelet": {"syncFrequency": "10s"},
        "kubeletFlags": {"housekeeping-interval": "1m"},
        // A containerd that restarts gives up on a pod whose shim is slower than this.
        "containerd": {"config": {"timeouts": {"io.containerd.timeout.shim.load": "2m", "io.containerd.timeout.task.state": "2m"}}},
    });
    change(cluster, settings).apply(&[]).exits(2).says("holds data, and is never formatted");
    answered(change(cluster, json!({"machine": {"dataVolume": vm::EMPTY_DEVICE}})), APPLY).exits(0);
    assert_eq!(vm.sh(&format!("head -c 8 {}", vm::USED_DEVICE)), "precious");
    assert_eq!(vm.sh("sysctl -n vm.swappiness net.ipv4.vs.expire_nodest_conn"), "17\n1");

    let proof = answered(cluster, &["verify", "-o", "json"]).exits(1).json();
    for setting in ["emptyDirQuota.perFSGroup", "machine.dataVolume", "sysctls.vm.swappiness", "kernelModules.ip_vs"] {
        let row = proof["settings"].as_array().unwrap().iter().find(|row| row["setting"] == setting).unwrap();
        assert!(row["evidence"].as_str().unwrap().starts_with("enforced"), "{row}");
    }
}

/// Its first act is to write 30 MiB.
fn start_writer(cluster: &Cluster, name: &str, group: u32) {
    let script = "dd if=/dev/zero of=/scratch/first bs=1M count=30; touch /tmp/done; exec sleep 1d";
    let mounts = json!([{"name": "scratch", "mountPath": "/scratch"}, {"name": "notes", "mountPath": "/notes"}]);
    let spec = json!({
        "nodeName": vm::NAME,
        "hostNetwork": true,
        // Otherwise it is evicted if the VM takes five minutes to come back.
        "tolerations": [{"operator": "Exists"}],
        "automountServiceAccountToken": false,
        "terminationGracePeriodSeconds": 0,
        "securityContext": {"fsGroup": group},
        "volumes": [{"name": "scratch", "emptyDir": {}}, {"name": "notes", "configMap": {"name": "notes"}}],
        "containers": [
            {"name": "main", "image": "kubeplumb.invalid/busybox:1", "command": ["sh", "-c", script], "volumeMounts": mounts},
        ],
    });
    cluster.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}));
}

/// In whole MiB, to the nearest: a folder's own blocks count too.
fn size(cluster: &Cluster, pod: &str, script: &str) -> u64 {
    let mut printed = String::new();
    eventually("the pod has written", || {
        let ran =
            cluster.kubectl_command(&["exec", pod, "--", "sh", "-c", &format!("test -e /tmp/done && {script}")]).ran();
        printed = ran.stdout;
        ran.code == Some(0)
    });
    (printed.trim().parse::<u64>().unwrap() + MIB / 2) / MIB
}

fn first_write(cluster: &Cluster, pod: &str) -> u64 {
    size(cluster, pod, "stat -c %s /scratch/first")
}

/// How much of another 30 MiB fits.
fn room(cluster: &Cluster, pod: &str) -> u64 {
    size(cluster, pod, "cd /scratch && { dd if=/dev/zero of=more bs=1M count=30; stat -c %s more; rm -f more; }")
}

fn pods_of_one_group_share_the_limit(cluster: &Cluster, vm: &Vm) {
    cluster.kubectl(&["create", "configmap", "notes", "--from-literal=note=old"]);
    // The limit must not wait for the agent to notice a pod.
    vm.sh("systemctl stop kubeplumb-agent");
    start_writer(cluster, "first", 2000);
    start_writer(cluster, "stranger", 3000);
    assert_eq!((first_write(cluster, "first"), first_write(cluster, "stranger")), (16, 16));
    vm.sh("systemctl start kubeplumb-agent");

    cluster.kubectl(&["exec", "first", "--", "truncate", "-s", "10485760", "/scratch/first"]);
    start_writer(cluster, "second", 2000);
    assert_eq!(first_write(cluster, "second"), 6);
}

fn config_maps_outlive_a_full_quota(cluster: &Cluster) {
    cluster.kubectl(&["patch", "configmap", "notes", "-p", r#"{"data": {"note": "new"}}"#]);
    for pod in ["first", "second"] {
        let note = || cluster.kubectl_command(&["exec", pod, "--", "cat", "/notes/note"]).ran().stdout;
        eventually("the ConfigMap is updated", || note() == "new");
    }
}

fn the_limit_changes_under_running_pods(cluster: &mut Cluster, vm: &Vm) {
    let processes = || vm.sh("pgrep -x 'sleep|kubelet'");
    let before = processes();
    let mut set = |limit: Value| {
        answered(change(cluster, json!({"emptyDirQuota": {"perFSGroup": limit}})), APPLY).exits(0);
        room(cluster, "first")
    };
    assert_eq!(set("24Mi".into()), 8);
    assert_eq!(set("20Mi".into()), 4);
    assert_eq!(set(Value::Null), 30);

    // This one starts under no quota, and is then past the new one.
    start_writer(cluster, "early", 4000);
    assert_eq!(first_write(cluster, "early"), 30);
    answered(change(cluster, json!({"emptyDirQuota": {"perFSGroup": "32Mi"}})), APPLY).exits(0);
    assert_eq!(room(cluster, "early"), 2);
    let after = processes();
    assert!(before.lines().all(|pid| after.lines().any(|now| now == pid)), "{before}\n\n{after}");

    vm.sh(&format!("xfs_quota -x -c 'limit -p bhard=64m {}' /var/lib/kubelet", (1u32 << 31) + 4000));
    answered(cluster, &["verify"]).exits(1).says("65536Ki for fsGroup 4000");
    answered(cluster, &["apply", "--yes", "--overwrite-drift"]).exits(0);
    cluster.kubectl(&["delete", "pods", "early", "stranger", "second", "--wait=false"]);
    let files = "find /var/lib/kubelet/pods -path '*empty-dir/scratch/first' | wc -l";
    eventually("their space is free", || vm.try_sh(files).stdout.trim() == "1");
    vm.sh("sync");
}

fn holds_but_for_pods(cluster: &Cluster) -> bool {
    let proof = cluster.run(&["verify", "-o", "json"]).json();
    let mut rows = proof["settings"].as_array().unwrap().iter();
    rows.all(|row| row["verdict"] == "holds" || row["observed"] == "no pod network") && proof["drift"] == json!([])
}

fn a_power_cut_leaves_it_whole(cluster: &mut Cluster, vm: &mut Vm) {
    // The first time, this holds the change up after its files are in place and before the kubelet restarts.
    let unit = "[Service]\nType=oneshot\nRemainAfterExit=yes\n\
        ExecStart=sh -c 'test -e /root/begun || { touch /root/begun; sync /root/begun /root; touch /run/held; sleep 1d; }'\n";
    let settings = json!({
        "files": {"/etc/systemd/system/slow.service": {"content": unit, "restart": ["slow.service"]}},
        "kubelet": {"maxPods": 40},
        "sysctls": {"vm.swappiness": 23},
        "emptyDirQuota": {"perFSGroup": "12Mi"},
    });
    let apply = change(cluster, settings).apply_in_background(&[]);
    eventually("the change has begun", || vm.try_sh("test -e /run/held").code == Some(0));
    vm.cut_power();
    drop(apply);
    vm.boot();

    eventually("the node finishes by itself", || holds_but_for_pods(cluster));
    answered(cluster, APPLY).exits(0);
    assert_eq!(cluster.configz(vm::NAME)["maxPods"], 40);
    assert_eq!(vm.sh("sysctl -n vm.swappiness"), "23");
    assert_eq!(vm.sh("find /etc /var/lib/kubeplumb -name '.kubeplumb-*'"), "");
    assert_eq!(first_write(cluster, "first"), 12);
}

fn its_own_kernel_reboots(cluster: &Cluster, vm: &Vm) {
    let boot = || vm.sh("cat /proc/sys/kernel/random/boot_id");
    let before = boot();
    cluster.run(&["reboot", "--yes", vm::NAME]).exits(0);
    assert_ne!(boot(), before);
    assert_eq!(vm.sh("sysctl -n vm.swappiness net.ipv4.vs.expire_nodest_conn"), "23\n1");
    assert_eq!(cluster.get(&["node", vm::NAME])["spec"]["unschedulable"], Value::Null);
}
