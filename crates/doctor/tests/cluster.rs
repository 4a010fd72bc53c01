//! Nodes judged together, and for an upgrade.

use kubeplumb_doctor::cases::{self, Side};
use kubeplumb_doctor::cluster::{ClusterReport, Health, NodeInfo, Options, examine};
use kubeplumb_model::Overlay;

const FLAGS: &str = "/etc/default/kubelet";

/// Each node is a kubeadm worker with one more file.
fn report(upgrade_to: Option<u32>, nodes: &[(&str, &str, &str)]) -> ClusterReport {
    let node = |(&(pool, path, text), number): (&(&str, &str, &str), u8)| {
        let mut files = Overlay::default();
        cases::parse("=== base")[0].texts(Side::Healthy).into_iter().for_each(|(path, text)| files.write(&path, text));
        files.write(path, text);
        let info = NodeInfo {
            name: format!("w{number}"),
            pool: pool.into(),
            addresses: vec![format!("10.0.0.{number}")],
            kubelet_version: "v1.33.4".into(),
            runtime_version: "containerd://1.7.27".into(),
            configz: None,
        };
        let examined = examine(&files, &info, Options { upgrade_to, cis: false });
        (info, if text.is_empty() { Err("it is not Ready".into()) } else { Ok(examined) })
    };
    ClusterReport::new(nodes.iter().zip(1..).map(node).collect())
}

fn lines(report: &ClusterReport) -> Vec<String> {
    report.grouped().iter().map(|(finding, nodes)| format!("{}: {}", nodes.join(","), finding.message)).collect()
}

#[test]
fn a_shared_fault_is_said_once_and_an_unread_node_is_not_sound() {
    let faulty = ("a", FLAGS, "KUBELET_EXTRA_ARGS=--nope");
    let report = report(None, &[faulty, faulty, ("b", FLAGS, "#"), ("b", FLAGS, "")]);
    assert_eq!(Vec::from_iter(report.grouped().into_iter().map(|it| it.1.join(","))), ["w1,w2", "w4"]);
    let states = Vec::from_iter(report.nodes.iter().map(|node| node.state));
    assert_eq!(states, [Health::Faulty, Health::Faulty, Health::Sound, Health::Unknown]);
}

#[test]
fn kubeadms_file_is_known_behind_a_byte_order_mark() {
    let text = "\u{feff}apiVersion: kubeadm.k8s.io/v1beta4\nkind: JoinConfiguration\nnodeRegistraton: {}\n";
    let report = report(None, &[("a", "/etc/kubernetes/kubeadm.yaml", text)]);
    assert!(lines(&report).concat().contains("nodeRegistraton"), "{:?}", lines(&report));
}

#[test]
fn a_node_is_compared_with_its_pool_but_for_its_own_address() {
    let flags =
        [1, 2, 3].map(|n| format!("KUBELET_EXTRA_ARGS=--address=10.0.0.{n} --v={}", if n == 2 { 4 } else { 1 }));
    let report =
        report(None, &[("a", FLAGS, &flags[0]), ("a", FLAGS, &flags[1]), ("a", FLAGS, &flags[2]), ("b", FLAGS, "#")]);
    assert_eq!(lines(&report), ["w2: kubelet's --v is `4` here, and `1` on w1 and w3"]);
}

#[test]
fn an_upgrade_is_judged_apart_from_the_present() {
    let etcd = "{apiVersion: v1, kind: Pod, metadata: {name: etcd}, spec: {containers: \
                [{name: etcd, image: 'etcd:3.5.16-0', command: [etcd, --enable-v2=false]}]}}";
    let nodes = [
        ("a", FLAGS, "KUBELET_EXTRA_ARGS=--pod-infra-container-image=pause"),
        ("b", "/sys/fs/cgroup/memory/tasks", "1"),
        ("c", "/etc/kubernetes/manifests/etcd.yaml", etcd),
    ];
    assert!(report(None, &nodes).nodes.iter().all(|node| node.state == Health::Sound));
    let lines = lines(&report(Some(35), &nodes));
    for (nodes, text) in [
        ("w1", "--pod-infra-container-image"),
        ("w2", "cgroup v1"),
        ("w3", "ask for 3.5.32"),
        ("w3", "exits on --enable-v2"),
        ("w1,w2,w3", "containerd is 1.7.27"),
    ] {
        let start = format!("{nodes}: for Kubernetes 1.35: ");
        assert!(lines.iter().any(|line| line.starts_with(&start) && line.contains(text)), "{text}: {lines:#?}");
    }
}
