//! `check` runs doctor's rules on what a spec renders.

use std::process::Command;

use serde_json::Value;

/// The rule and line of each finding. The settings start at line 5.
fn findings(settings: &str) -> Vec<(String, u64)> {
    let folder = tempfile::tempdir().unwrap();
    let spec = format!("apiVersion: kubeplumb/v1\nkind: Cluster\nname: a\nkubernetes: \"1.34\"\n{settings}\n");
    std::fs::write(folder.path().join("cluster.yaml"), spec).unwrap();
    let mut check = Command::new(env!("CARGO_BIN_EXE_kubeplumb"));
    let output = check.args(["check", "-o", "json"]).current_dir(&folder).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let found = report["findings"].as_array().unwrap();
    assert_eq!(output.status.success(), found.is_empty());
    found.iter().map(|it| (it["rule"].as_str().unwrap().into(), it["line"].as_u64().unwrap())).collect()
}

#[test]
fn a_fault_is_refused_once_and_at_its_own_line() {
    let kubelet = "nodeGroups: {a: {}, b: {}}\ndefaults:\n  kubelet:\n    eventBurst: 5\n    {}";
    let flags = "controlPlane:\n  apiServer:\n    flags:\n      event-ttl: 2h\n      {}";
    let etcd = "controlPlane:\n  etcd:\n    flags:\n      election-timeout: 2000\n      {}";
    let policy = "controlPlane:\n  apiServer: {flags: {audit-policy-file: /etc/a.yaml, audit-log-path: '-'}}\n  files:\n    \
        /etc/motd: {content: a}\n    /etc/a.yaml: {content: '{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: {}}]}'}";
    let sysctls = "defaults:\n  sysctls:\n    net.core.somaxconn: 1\n    net.ipv4.tcp_syncookies: 1\n    {}";
    let scheduler = "controlPlane:\n  scheduler: {flags: {config: /etc/a.yaml}}\n  files:\n    /etc/motd: {content: a}\n    \
        /etc/a.yaml: {content: '{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, \
        clientConnection: {kubeconfig: /etc/own.conf}, {}}'}";
    for (template, wrong, right, rule) in [
        (scheduler, "parallelism: 0", "parallelism: 2", "constraint"),
        (kubelet, "cpuManagerPolicy: static", "cpuManagerPolicy: none", "constraint"),
        (kubelet, "evictionSoft: {memory.available: 1Gi}", "evictionHard: {memory.available: 1Gi}", "kubelet-value"),
        (kubelet, "maxPods: 300", "maxPods: 250", "pod-range"),
        (flags, "anonymous-auth: false", "anonymous-auth: true", "probe"),
        (flags, "goaway-chance: 0.5", "goaway-chance: 0.01", "constraint"),
        (flags, "audit-log-maxage: 7", "profiling: false", "flag-needs-another"),
        (etcd, "heartbeat-interval: 500", "heartbeat-interval: 400", "etcd-member"),
        (policy, "All", "None", "constraint"),
        (sysctls, "net.ipv4.ip_forward: 0", "net.ipv4.ip_forward: 1", "kernel-setting"),
    ] {
        let spec =
            |setting| template.rsplit_once("{}").map(|(before, after)| format!("{before}{setting}{after}")).unwrap();
        assert_eq!(findings(&spec(wrong)), [(rule.into(), 9)], "{wrong}");
        assert_eq!(findings(&spec(right)), [], "{right}");
    }
}
