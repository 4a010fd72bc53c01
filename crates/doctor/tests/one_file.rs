use kubeplumb_doctor::{check_file, sarif};
use kubeplumb_syntax::Severity;

/// The rule and line of each error and warning.
fn alarms(name: &str, text: &str) -> Option<Vec<(&'static str, usize)>> {
    let findings = check_file(name, text.as_bytes(), Some(34))?.findings;
    assert!(findings.iter().all(|finding| finding.at.file == name));
    Some(
        findings
            .iter()
            .filter(|finding| finding.severity != Severity::Note)
            .map(|finding| (finding.rule, finding.at.line))
            .collect(),
    )
}

#[test]
fn each_kind_of_file_is_known_by_its_contents() {
    let kubelet = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nresolvConf: /absent\n{}: 5\n";
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {containers: [{command: [kube-scheduler, {}]}]}\n";
    let kubeadm = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\napiServer:\n  extraArgs: [{name: {}, value: 1h}]\n";
    let unit = "[Service]\nEnvironmentFile=/absent\nExecStart=/usr/bin/kubelet --config=/absent --node-ip=${IP} {}\n";
    for (text, wrong, right, rule, line) in [
        (kubelet, "MaxPods", "maxPods", "key-unknown", 4),
        (
            "apiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\n{}: ipvs\n",
            "proxyMode",
            "mode",
            "key-unknown",
            3,
        ),
        (pod, "--port=0", "--v=2", "flag-unknown", 4),
        (kubeadm, "events-ttl", "event-ttl", "flag-unknown", 4),
        (unit, "--network-plugin=cni", "$MORE", "flag-unknown", 3),
        ("KUBELET_EXTRA_ARGS=\"--max-pods={}\"\n", "many", "50", "flag-value", 1),
        (
            "version = 2\n[plugins.{}]\nsandbox_image = \"a\"\n",
            "cri",
            "\"io.containerd.grpc.v1.cri\"",
            "containerd-table",
            2,
        ),
        ("[host.\"https://a\"]\n{} = true\n", "skip-verify", "skip_verify", "key-unknown", 2),
        ("node-name: a\n{}: [v=2]\n", "kubelet-args", "kubelet-arg", "key-unknown", 2),
        ("kind: NodeConfig\nkubeletArguments: {v: {}}\n", "2", "['2']", "value-type", 2),
        ("[global]\nnode-tags = a\n{} = true\n", "multi-zone", "multizone", "cloud-config-key", 3),
        ("{\n\t\"resourceGroup\": \"a\",\n\t\"useInstanceMetadata\":\t{}\n}\n", "\"true\"", "true", "value-type", 3),
        ("global: {secretName: a}\nvcenter:\n  a: {datacenters: {}}\n", "one", "[one]", "value-type", 3),
    ] {
        assert_eq!(alarms("../some file", &text.replace("{}", wrong)), Some(vec![(rule, line)]), "{text}");
        assert_eq!(alarms("../some file", &text.replace("{}", right)), Some(Vec::new()), "{text}");
    }
}

#[test]
fn other_files_are_not_claimed() {
    for text in ["", "hello\n", "apiVersion: v1\nkind: ConfigMap\n", "apiVersion: kubeplumb/v1\nkind: Cluster\n"] {
        assert_eq!(alarms("file", text), None, "{text}");
    }
}

#[test]
fn sarif_gives_the_rule_and_the_place() {
    let findings = check_file("my dir/gce.conf", b"[global]\nregionl = true\n", None).unwrap().findings;
    let log = sarif::log(&findings);
    let result = &log["runs"][0]["results"][0];
    assert_eq!([&result["ruleId"], &result["level"]], ["cloud-config-key", "warning"]);
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        serde_json::json!({"artifactLocation": {"uri": "my%20dir/gce.conf"}, "region": {"startLine": 2, "startColumn": 1, "endColumn": 8}})
    );
    assert_eq!(log["runs"][0]["tool"]["driver"]["rules"][0]["id"], "cloud-config-key");
}
