//! `doctor --cluster`, on a cluster that has nothing of kubeplumb's.

use std::fs;
use std::process::Stdio;

use kubeplumb_infra::local::layout;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::plain::Plain;
use crate::support::{Cluster, eventually};

const DOCTOR: [&str; 5] = ["doctor", "--cluster", "--kubeconfig", "admin.conf", "--yes"];
const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/30-site.conf";

pub fn doctor_reads_every_node_and_leaves_nothing(plain: &mut Plain) {
    let here = Cluster::new(Value::Null);
    let admin = plain.hosts.sh("cp1", "cat /etc/kubernetes/admin.conf");
    fs::write(
        here.path("admin.conf"),
        admin.replace(&layout::ENDPOINT.to_string(), &format!("{}:6443", plain.hosts.address("cp1"))),
    )
    .unwrap();
    let doctor = |more: &[&str]| here.run(&[&DOCTOR, more].concat());
    let pods = || plain.kubectl("get pods --all-namespaces -l kubeplumb.io/doctor -o name");

    here.run(&DOCTOR[..4]).exits(2).says("privileged pod in `kube-system` on each of the 3 nodes").says("pass --yes");
    doctor(&[]).exits(0).says("3 nodes: 3 sound");

    // Two workers share a fault, and a third has a Node and no kubelet.
    for worker in ["w1", "w2"] {
        let unit = "[Service]\\nEnvironment=HTTP_PROXY=http://me:hunter2@proxy:1\\nEnviroment=A=b\\n";
        plain.hosts.sh(worker, &format!("mkdir -p $(dirname {DROP_IN}); printf '{unit}' >{DROP_IN}"));
    }
    plain.kubectl("label node w1 node-role.kubernetes.io/big-");
    plain.kubectl(&format!(
        "create -f - <<END\n{}\nEND",
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "w3"}})
    ));
    doctor(&[])
        .exits(1)
        .says("[unit-line-ignored]: w1, w2: ")
        .says("w1: kubelet's --max-pods is `200` here, and not set on w2")
        .says("4 nodes: 1 sound, 2 with faults, 1 unknown (w3)")
        .never_says("hunter2");

    let report = doctor(&["--cis", "--kubernetes", "1.36", "-o", "json"]).exits(1).json();
    let has = |node: &str, text: &str| {
        let mut findings = report["findings"].as_array().unwrap().iter();
        findings.any(|it| it["node"] == node && it["message"].as_str().unwrap().contains(text))
    };
    for (node, text) in [
        ("w3", "it is not Ready"),
        ("w2", "for Kubernetes 1.36: its containerd is"),
        ("cp1", "cannot skip a minor version"),
        ("cp1", "kubeadm takes etcd from 3.5"),
        ("cp1", "CIS 1.2.15: --profiling is `true` by default"),
        ("w1", "CIS 4.1.9: /var/lib/kubelet/config.yaml has the mode 644"),
    ] {
        assert!(has(node, text), "{node}: {text}: {report:#}");
    }
    let checks = report["cis"].as_array().unwrap();
    assert!(checks.iter().all(|check| check["result"] != "unknown"), "{checks:#?}");
    assert!(
        checks.contains(&json!({"node": "w1", "id": "4.2.1", "result": "pass", "evidence": "the kubelet's /configz"}))
    );
    assert!(checks.iter().any(|check| check["id"] == "4.3.1" && check["result"] == "pass"));
    assert_eq!(pods(), "");

    // A kubelet that stands still keeps its pod waiting, until the run is interrupted.
    plain.hosts.sh("w2", "systemctl kill --signal=STOP kubelet");
    let mut run = here.command(&DOCTOR).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("a pod is made", || !pods().is_empty());
    kill(Pid::from_raw(run.id().try_into().unwrap()), Signal::SIGINT).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(2));
    plain.hosts.sh("w2", "systemctl kill --signal=CONT kubelet");
    assert_eq!(pods(), "");

    plain.kubectl("delete node w3");
    plain.kubectl("label node w1 node-role.kubernetes.io/big=");
    ["w1", "w2"].into_iter().for_each(|worker| drop(plain.hosts.sh(worker, &format!("rm {DROP_IN}"))));
}
