use super::*;

const FIT: &str = "host-name Node1\ncpus 2\nmemory-kib 4000000\nhas systemd\nhas cgroup-v2\nhas dnf\nhas ip\n\
    address 192.0.2.11\naddress 198.51.100.7\ndefault-address 198.51.100.7\nport 0016\nport 192B\n\
    volumes-TARGET /\nvolumes-FSTYPE xfs\nvolumes-OPTIONS rw,noquota\n";
const DEVICE: &str = "machine: {dataVolume: /dev/vdb}";

fn spec(worker: &str) -> Spec {
    let text = format!(
        "{{apiVersion: kubeplumb/v1, kind: Cluster, name: a, kubernetes: '1.35', provider: ssh, \
         controlPlane: {{hosts: [cp]}}, nodeGroups: {{a: {{hosts: [node1], {worker}}}}}}}"
    );
    kubeplumb_spec::parse("cluster.yaml", &text, ".".as_ref()).spec.unwrap()
}

/// A fact that takes one value takes the first.
fn survey(facts: &str, reached_at: &str) -> Survey {
    let text = format!("begin survey\n{facts}\narchitecture {}\n{FIT}end survey\n", std::env::consts::ARCH);
    Survey::parse(&text, reached_at).unwrap()
}

fn judge(spec: &Spec, group: usize, survey: &Survey) -> Vec<String> {
    let (group, name) = (&spec.groups[group], &survey.node_name());
    Candidate { spec, version: "1.35.2", group, host: &group.hosts[0], name, survey, is_ours: false }.problems()
}

#[test]
fn each_fault_is_one_problem() {
    for (settings, facts, problem) in [
        ("", "architecture riscv64", "architecture is riscv64"),
        ("", "swap /swap.img", "swap is on (/swap.img)"),
        ("", "port 280A", "port 10250 is in use"),
        ("", "port 1F91", "port 8081 is in use"),
        ("", "host-name localhost.localdomain", "cannot name a node"),
        ("", "host-name node_1", "cannot name a node"),
        ("", "default-address 10.244.3.1", "inside `network.podCIDR`"),
        ("", "lacks endpoint", "cannot resolve"),
        ("", "cluster-file /etc/kubernetes/kubelet.conf", "already part of a cluster"),
        ("", "owner 1234 node1", "another kubeplumb cluster"),
        ("", "program /usr/bin/kubelet 1.35.20", "version 1.35.20, not 1.35.2"),
        ("", "containerd-version v1.4.13~ds1", "upgrade it"),
        ("", "network-file 10-calico.conflist", "in place of flannel"),
        ("", "containerd-config [plugins.cri]", "version 1"),
        ("emptyDirQuota: {perFSGroup: 1Gi}", "", "`machine.dataVolume`"),
        ("emptyDirQuota: {perFSGroup: 1Gi}", "volumes-OPTIONS rw,pqnoenforce", "cannot be enforced"),
        (DEVICE, "", "is no block device"),
        (DEVICE, "device-bytes 100000000", "too small"),
        (DEVICE, "device-bytes 900000000\ndevice-holds xfs\ndevice-label mine", "holds xfs"),
        (DEVICE, "device-bytes 900000000\ndevice-holds ext4\ndevice-label kubeplumb", "holds ext4"),
        (DEVICE, "device-bytes 900000000\ndevice-holds data\ndevice-holds data", "holds data, and"),
        (DEVICE, "device-bytes 900000000\ndevice-mounted /srv", "in use, at /srv"),
        (DEVICE, "device-bytes 900000000\ndevice-mounted /var/lib/kubelet", "without XFS project quotas"),
        (DEVICE, "device-bytes 900000000\nvolumes-TARGET /var/lib/kubelet", "would hide"),
    ] {
        let found = judge(&spec(settings), 1, &survey(facts, ""));
        assert!(found.len() == 1 && found[0].contains(problem), "{facts}: {found:?}");
    }
}

#[test]
fn what_is_right_or_allowed_passes() {
    for (settings, facts) in [
        ("", "program /usr/bin/kubelet 1.35.2\nnetwork-file 87-podman.conflist\ncontainerd-version v1.7.28"),
        ("kubelet: {failSwapOn: false}", "swap /dev/zram0"),
        ("emptyDirQuota: {perFSGroup: 1Gi}", "volumes-OPTIONS rw,prjquota"),
        (DEVICE, "device-bytes 900000000"),
        (DEVICE, "device-bytes 900000000\ndevice-holds xfs\ndevice-holds data\ndevice-label kubeplumb"),
        (DEVICE, "device-bytes 900000000\ndevice-mounted /var/lib/kubelet\nvolumes-OPTIONS prjquota"),
    ] {
        assert_eq!(judge(&spec(settings), 1, &survey(facts, "")), [""; 0], "{facts}");
    }
}

#[test]
fn all_problems_of_a_control_plane_host_come_at_once() {
    let text = format!("begin survey\ncpus 1\n{}end survey\n", FIT.replace("has cgroup-v2\n", ""));
    let mut survey = Survey::parse(&text, "").unwrap();
    survey.skew = -3600;
    let found = judge(&spec(""), 0, &survey).join("\n");
    for problem in ["architecture", "3600 s behind", "2 CPUs", "cgroup v2", "port 6443"] {
        assert!(found.contains(problem), "{found}");
    }
}

#[test]
fn a_node_takes_the_declared_address_then_the_one_it_was_reached_at() {
    let mut host = spec("").groups.remove(1).hosts.remove(0);
    let address = |host: &Host, reached_at| survey("", reached_at).node_ip(host).map(|found| found.to_string());
    assert_eq!(address(&host, "node1").unwrap(), "198.51.100.7");
    assert_eq!(address(&host, "192.0.2.11").unwrap(), "192.0.2.11");
    host.node_ip = "198.51.100.7".parse().ok();
    assert_eq!(address(&host, "192.0.2.11").unwrap(), "198.51.100.7");
    host.node_ip = "203.0.113.1".parse().ok();
    assert!(address(&host, "").is_err());
}

fn problems(facts: &str) -> String {
    judge(&spec(""), 1, &survey(facts, "")).join("\n")
}

fn said(fact: &str, text: &str) -> String {
    text.lines().map(|line| format!("{fact} {line}\n")).collect()
}

#[test]
fn containerd_1_is_refused_from_kubernetes_1_38() {
    let (mut spec, host) = (spec(""), survey("containerd-version v1.7.30", ""));
    spec.kubernetes.minor = 37;
    assert_eq!(judge(&spec, 1, &host), [""; 0]);
    spec.kubernetes.minor = 38;
    assert!(judge(&spec, 1, &host).concat().contains("too old for Kubernetes 1.38"));
}

#[test]
fn rhel_10_must_bring_its_cni_plugins() {
    assert!(problems("enterprise-linux 10\nlacks-plugin bridge").contains("/opt/cni/bin"));
    assert_eq!(problems("enterprise-linux 10"), "");
    assert_eq!(problems("enterprise-linux 9\nlacks-plugin bridge"), "");
}

#[test]
fn firewalld_must_trust_both_ranges() {
    let firewalld = |default: &str, public: &str, trusted: &str| {
        let zones = format!(
            "public (active)\n  target: default\n  sources: {public}\n\ntrusted\n  target: ACCEPT\n  sources: {trusted}"
        );
        problems(&format!("firewalld-default {default}\n{}", said("firewalld", &zones)))
    };
    let commands = "`firewall-cmd --permanent --zone=trusted --add-source=10.244.0.0/16 && firewall-cmd --reload`";
    assert!(firewalld("public", "", "10.96.0.0/16 10.244.0.0/24").contains(commands));
    assert!(firewalld("public", "10.0.0.0/8", "").contains("--add-source=10.96.0.0/16"));
    assert_eq!(firewalld("public", "", "10.96.0.0/16 10.244.0.0/16"), "");
    assert_eq!(firewalld("public", "", "ipset:mine 10.0.0.0/8"), "");
    assert_eq!(firewalld("trusted", "", ""), "");
}

#[test]
fn ufw_must_allow_both_ranges_wherever_it_denies() {
    let ufw = |[incoming, outgoing, routed]: [&str; 3], rules: &str| {
        let defaults = format!("Default: {incoming} (incoming), {outgoing} (outgoing), {routed} (routed)");
        problems(&said("ufw", &format!("Status: active\n{defaults}\n\nTo  Action  From\n{rules}")))
    };
    let (usual, both) = (["deny", "allow", "disabled"], "Anywhere    ALLOW IN    10.0.0.0/8    # pods");
    let commands = "`ufw allow from 10.244.0.0/16 && ufw allow from 10.96.0.0/16`";
    assert!(ufw(usual, "22/tcp  ALLOW IN  10.0.0.0/8\nAnywhere  DENY IN  10.0.0.0/8").contains(commands));
    assert!(ufw(["deny", "deny", "deny"], both).contains("`ufw allow out to 10.244.0.0/16 &&"));
    assert!(ufw(["deny", "allow", "reject"], both).contains("`ufw route allow from 10.244.0.0/16 &&"));
    assert_eq!(ufw(usual, both), "");
    assert_eq!(ufw(["allow", "allow", "deny"], ""), "");
    assert_eq!(problems("ufw Status: inactive"), "");
}

#[test]
fn an_import_that_would_undo_containerds_settings_is_refused() {
    let host = |version: &str, import: &str| {
        problems(&format!(
            "containerd-version {version}\ncontainerd-config version = 2\ncontainerd-import /etc/a b.toml\n{}",
            said("containerd-import-1", &format!("[plugins.'io.containerd.grpc.v1.cri']\n{import}"))
        ))
    };
    let refusal = host("v1.7.28", "enable_cdi = true");
    assert!(refusal.contains("/etc/a b.toml") && refusal.contains("cgroup driver"), "{refusal}");
    assert_eq!(host("v2.1.9", "enable_cdi = true"), "");
    assert!(host("v2.1.9", "sandbox_image = 'mine'").contains("sandbox image"));
}

#[test]
fn a_login_that_prints_is_refused() {
    assert!(Survey::parse("Welcome!\nbegin survey\nend survey\n", "").is_err());
}
