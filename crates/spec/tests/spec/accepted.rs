use std::time::Duration;

use kubeplumb_catalog::Component;
use kubeplumb_spec::{Binaries, FileSource, MaxUnavailable, Plugin, Provider, Restart, Taint, Version};
use kubeplumb_syntax::Severity;
use serde_json::{Value, json};

use crate::{EXAMPLE, HEADER, check, clean, only_error, parse, printed, worker};

#[test]
fn the_example_the_starter_and_the_manual_check_clean() {
    let starter = kubeplumb_spec::STARTERS[0].1;
    let body = starter.split_once("\napiVersion").unwrap().1;
    let uncomment = |line: &str| match line.trim_start().strip_prefix("# ") {
        Some(rest) if rest.trim_start().starts_with(['/', 'm']) || rest.contains(':') => line.replacen("# ", "", 1),
        _ => line.to_owned(),
    };
    let uncommented = format!("apiVersion{}", body.lines().map(uncomment).collect::<Vec<_>>().join("\n"));
    let manual = include_str!("../../../../docs/spec.md").split("```yaml\n").skip(1);
    let snippets = manual.map(|block| block.split("```").next().unwrap()).map(|snippet| {
        if snippet.starts_with("apiVersion") { snippet.to_owned() } else { format!("{HEADER}{snippet}") }
    });
    assert_eq!(parse(&uncommented).spec.unwrap().image_archives.len(), 1);
    for text in [EXAMPLE, starter, &uncommented].map(String::from).into_iter().chain(snippets) {
        let checked = parse(&text);
        assert!(checked.findings.is_empty() && checked.spec.is_some(), "{}", printed(&checked));
    }
}

#[test]
fn defaults() {
    let spec = clean("nodeGroups:\n  b:\n  a: {}\n");
    let groups: Vec<_> = spec.groups.iter().map(|group| (group.name.as_str(), group.count)).collect();
    assert_eq!(groups, [("control-plane", 1), ("a", 1), ("b", 1)]);
    assert_eq!(spec.provider, Provider::Local { egress: false });
    assert_eq!(spec.network.pod_cidr.to_string(), "10.244.0.0/16");
    assert_eq!(spec.network.service_cidr.to_string(), "10.96.0.0/16");
    assert_eq!((spec.network.plugin, spec.network.kube_proxy), (Plugin::BuiltIn, true));
    assert_eq!(spec.rollout.max_unavailable, MaxUnavailable::Count(1));
    assert_eq!(spec.rollout.timeout, Duration::from_secs(300));
    assert_eq!((spec.binaries, spec.signers, spec.proxy), (Binaries::Automatic, None, None));
    assert_eq!(spec.components.len(), 4);
}

#[test]
fn keys_outside_the_groups() {
    let spec = clean(
        "provider: {local: {egress: yes}}
network: {podCIDR: 172.16.0.0/20, plugin: none, kubeProxy: false}
proxy: {https: 'http://proxy:3128', noProxy: '.a.example, b.example'}
images: {archives: [app.tar, /srv/b.tar]}
binaries: {folder: bin}
rollout: {maxUnavailable: 25%, timeout: 1m30s, soak: 2m,
  checks: [{workload: shop/Deployment/web.v1}, {http: 'https://web.shop:8443/up?deep=1'}]}",
    );
    assert_eq!(spec.provider, Provider::Local { egress: true });
    assert_eq!((spec.network.plugin, spec.network.kube_proxy), (Plugin::None, false));
    assert_eq!(spec.proxy.unwrap().no_proxy, [".a.example", "b.example"]);
    let archives: Vec<_> = spec.image_archives.iter().map(|archive| archive.value.to_str().unwrap()).collect();
    assert_eq!(archives, ["/specs/app.tar", "/srv/b.tar"]);
    assert_eq!(spec.binaries, Binaries::Folder("/specs/bin".into()));
    assert_eq!(spec.rollout.max_unavailable, MaxUnavailable::Percent(25));
    assert_eq!(spec.rollout.timeout, Duration::from_secs(90));
    assert_eq!(spec.rollout.soak, Duration::from_secs(120));
    assert_eq!(
        [spec.rollout.workloads, spec.rollout.urls],
        [["shop/deployment/web.v1"], ["https://web.shop:8443/up?deep=1"]]
    );
    assert_eq!(spec.declared["network.podCIDR"].line, 6);
    assert!(!spec.declared.contains_key("network.serviceCIDR"));
    assert_eq!(clean("provider: local\nbinaries: conda-forge").binaries, Binaries::CondaForge);
}

#[test]
fn a_version_is_text() {
    let with = |version| parse(&HEADER.replace("1.34", version));
    assert_eq!(with("1.40").spec.unwrap().kubernetes, Version { minor: 40, patch: None });
    assert_eq!(with("v1.33.4").spec.unwrap().kubernetes, Version { minor: 33, patch: Some(4) });
    assert!(only_error(with("1.30")).message.contains("is 1.30,"));
    for version in ["2.34", "1.34.x", "1.034", "latest", "1"] {
        assert_eq!(only_error(with(version)).rule, "invalid-value");
    }
}

#[test]
fn past_the_catalogs_unknown_names_pass_with_a_note() {
    let body = "defaults: {kubelet: {newField: {a: 1}, featureGates: {NewGate: true}}, kubeletFlags: {new-flag: x}}";
    let checked = parse(&format!("{}{body}", HEADER.replace("1.34", "1.99")));
    assert_eq!(checked.findings.iter().map(|finding| finding.severity).collect::<Vec<_>>(), [Severity::Note; 3]);
    let group = &checked.spec.unwrap().groups[0];
    assert_eq!(group.kubelet["newField"], json!({"a": 1}));
    assert_eq!(group.kubelet_flags["new-flag"], ["x"]);
    assert_eq!(check(body).findings.len(), 3);
}

#[test]
fn scalars_keep_their_spelling_where_text_is_wanted() {
    let group = worker(
        "labels: {a: true, b: 1.10, c: 007, d: no, e: ''}, sysctls: {net.core.somaxconn: 0x10},
          kubelet: {kubeReserved: {cpu: 0.50}, reservedSystemCPUs: 1, failSwapOn: no, memoryThrottlingFactor: 0.8},
          files: {/a: {content: 1.0, mode: 0640}, /b: {content: '', mode: 755}, /c: {secretFrom: {env: C}}}",
    );
    assert_eq!(group.labels.values().collect::<Vec<_>>(), ["true", "1.10", "007", "no", ""]);
    assert_eq!(group.sysctls["net.core.somaxconn"], "0x10");
    assert_eq!(
        Value::from(group.kubelet),
        json!({"kubeReserved": {"cpu": "0.50"}, "reservedSystemCPUs": "1", "failSwapOn": false, "memoryThrottlingFactor": 0.8})
    );
    assert_eq!(group.files["/a"].source, FileSource::Bytes(b"1.0".into()));
    assert_eq!(group.files.values().map(|file| file.mode).collect::<Vec<_>>(), [0o640, 0o755, 0o600]);
}

#[test]
fn a_flag_is_a_scalar_a_list_or_a_map() {
    let spec = clean(
        "controlPlane:
  kubeletFlags: {v: ['2'], eviction-soft: {memory.available: 1Gi}}
  apiServer:
    flags:
      profiling: off
      authorization-mode: [Node, RBAC]
      service-account-issuer: ['https://b', 'https://a']
      feature-gates: {AllBeta: no, AllAlpha: false}
      runtime-config: api/all=true
  scheduler: {flags: {feature-gates: 'kube:AllAlpha=1, AllBeta=False'}}",
    );
    let flags = &spec.components[&Component::ApiServer].flags;
    assert_eq!(flags["profiling"], ["false"]);
    assert_eq!(flags["authorization-mode"], ["Node,RBAC"]);
    assert_eq!(flags["service-account-issuer"], ["https://b", "https://a"]);
    assert_eq!(flags["feature-gates"], ["AllAlpha=false,AllBeta=false"]);
    assert_eq!(spec.groups[0].kubelet_flags["v"], ["2"]);
    assert_eq!(spec.groups[0].kubelet_flags["eviction-soft"], ["memory.available<1Gi"]);
}

#[test]
fn taints_and_readers_have_several_spellings() {
    let group = worker(
        "taints: [a=b:NoSchedule, 'a:NoExecute', {key: c, value: 1, effect: NoSchedule}],
          files: {/a: {content: x, restart: [kubelet.service, containerd, chrony, a.timer]}}",
    );
    let taint = |key: &str, value: Option<&str>, effect: &str| Taint {
        key: key.into(),
        value: value.map(Into::into),
        effect: effect.into(),
    };
    assert_eq!(
        group.taints,
        [taint("a", Some("b"), "NoSchedule"), taint("a", None, "NoExecute"), taint("c", Some("1"), "NoSchedule")]
    );
    let units = ["containerd.service", "chrony.service", "a.timer"].map(|unit| Restart::Unit(unit.into()));
    assert_eq!(group.files["/a"].restart, [&[Restart::Component(Component::Kubelet)], &units[..]].concat());
}

#[test]
fn what_only_the_running_program_can_judge_is_left_to_it() {
    assert_eq!(worker("kubelet: {kubeReserved: {memory: 900Gi}}").kubelet["kubeReserved"]["memory"], "900Gi");
    assert_eq!(worker("kubelet: {podsPerCore: 0, readOnlyPort: 0}").kubelet.len(), 2);
    let spec = clean("controlPlane: {apiServer: {flags: {enable-admission-plugins: NoSuchPlugin}}}");
    assert_eq!(spec.components[&Component::ApiServer].flags["enable-admission-plugins"], ["NoSuchPlugin"]);
}

#[test]
fn paths_and_sysctls_next_to_refused_ones() {
    for path in [
        "/etc/kubernetes/audit.yaml",
        "/etc/kubernetes/cloud.conf",
        "/etc/kubernetes/pki2/a",
        "/running",
        "/etc/systemd/system/kubelet.service.d/30-a.conf",
        "/etc/containerd/certs.d/a.io/ca.crt",
    ] {
        assert!(
            worker(&format!("containerd: {{mirrors: {{a.io: 'http://b'}}}}, files: {{{path}: {{content: x}}}}"))
                .files
                .contains_key(path)
        );
    }
    for name in ["kernel.shmmax", "net.ipv4.route.min_pmtu", "net.ipv4.conf.eth0/7.rp_filter", "net.ipv4.tcp_rmem"] {
        assert!(worker(&format!("sysctls: {{{name}: 1}}")).sysctls.contains_key(name));
    }
}
