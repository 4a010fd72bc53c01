use std::fmt::Write;
use std::path::Path;

use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::paths::{self, CLUSTER_CONFIGURATION, CONTAINERD_CONFIG, KUBELET_DROP_IN};
use kubeplumb_protocol::{Component, Disruption, Reader};
use serde_json::{Value, json};

use crate::{SECRET, check, control_plane, spec, try_render, yaml_file};

#[test]
fn the_example() {
    let text = include_str!("../../../../examples/local.yaml");
    let spec = kubeplumb_spec::parse("local.yaml", text, Path::new("/")).spec.unwrap();
    for (group, rendered) in try_render(&spec).unwrap() {
        let mut shown = String::new();
        for (name, setting) in &rendered.bundle.settings {
            writeln!(shown, "{name} = {}", setting.declared).unwrap();
        }
        for (path, file) in &rendered.bundle.files {
            let text = rendered.bundle.text(path).unwrap();
            write!(shown, "\n==> {path}, mode {:04o}, read by {:?}\n{text}", file.mode, file.readers).unwrap();
        }
        insta::assert_snapshot!(group, shown);
    }
}

#[test]
fn one_eviction_threshold_keeps_the_others() {
    let bundle = control_plane(json!({"kubelet": {"evictionHard": {"memory.available": "200Mi"}}}));
    assert_eq!(
        yaml_file(&bundle, KUBELET_DROP_IN)["evictionHard"],
        json!({
            "memory.available": "200Mi",
            "nodefs.available": "10%",
            "nodefs.inodesFree": "5%",
            "imagefs.available": "15%",
            "imagefs.inodesFree": "5%",
        })
    );
}

#[test]
fn a_spec_cannot_write_a_generated_path() {
    let mirrors = json!({"mirrors": {"docker.io": ["https://mirror.example.com"]}});
    let settings = json!({"containerd": mirrors, "sysctls": {"net.core.somaxconn": 1}});
    let groups = try_render(&spec(json!({"defaults": settings, "proxy": {"http": "http://proxy"}}))).unwrap();
    let generated = groups["control-plane"].bundle.files.keys().cloned();
    let fixed = [paths::KUBELET_KUBECONFIG, paths::ADMIN_KUBECONFIG, paths::PKI, paths::STATE, paths::PROGRAM];
    let all: Vec<_> =
        generated.chain(fixed.map(String::from)).chain(Component::CONTROL_PLANE.map(paths::manifest)).collect();
    assert_eq!(all.len(), 16);
    for path in &all {
        for path in Path::new(path).ancestors().map(|path| path.to_str().unwrap()).chain([&*format!("{path}/a")]) {
            let checked = check(json!({"defaults": {"containerd": mirrors, "files": {path: {"content": "x"}}}}));
            assert!(checked.findings.iter().any(|finding| finding.rule.ends_with("-path")), "{path}");
        }
    }
}

#[test]
fn a_flags_file_is_mounted_and_restarts_only_its_reader() {
    let with = |policy| {
        control_plane(json!({
            "apiServer": {"flags": {"audit-policy-file": "/etc/audit.yaml", "audit-log-path": "/var/log/audit/a.log"}},
            "files": {"/etc/audit.yaml": {"content": policy}},
        }))
    };
    let (before, after) = (with("a"), with("b"));
    assert_eq!(before.files["/etc/audit.yaml"].readers, [Reader::StaticPod(Component::ApiServer)].into());
    let changed = Component::CONTROL_PLANE.map(|pod| before.static_pods[&pod] != after.static_pods[&pod]);
    assert_eq!(changed, [false, true, false, false]);
    let volumes = yaml_file(&before, CLUSTER_CONFIGURATION)["apiServer"]["extraVolumes"].take();
    let mounts: Value = volumes.as_array().unwrap().iter().map(|v| json!([v["mountPath"], v["readOnly"]])).collect();
    assert_eq!(mounts, json!([["/etc/audit.yaml", true], ["/var/log/audit", false]]));
}

#[test]
fn nothing_is_mounted_where_it_cannot_be() {
    let bundle = control_plane(json!({
        "apiServer": {"flags": {"audit-log-path": "/dev/stdout"}},
        "files": {"/etc/a": {"content": "a", "restart": ["etcd"]}},
    }));
    assert!(!bundle.text(CLUSTER_CONFIGURATION).unwrap().contains("extraVolumes"));
}

#[test]
fn admission_plugins_always_include_node_restriction() {
    let bundle = control_plane(json!({"apiServer": {"flags": {"enable-admission-plugins": ["AlwaysPullImages"]}}}));
    let declared = &bundle.settings["apiServer.flags.enable-admission-plugins"].declared;
    assert_eq!(*declared, json!(["AlwaysPullImages", "NodeRestriction"]));
}

#[test]
fn the_spec_overrides_a_providers_flag() {
    let arguments = |flags: Value| {
        let bundle = control_plane(json!({"controllerManager": {"flags": flags}}));
        let configuration: Value = serde_saphyr::from_str(bundle.text(CLUSTER_CONFIGURATION).unwrap()).unwrap();
        configuration["controllerManager"]["extraArgs"].clone()
    };
    assert_eq!(arguments(json!({})), json!([{"name": "kube-api-burst", "value": "200"}]));
    assert_eq!(arguments(json!({"kube-api-burst": 30})), json!([{"name": "kube-api-burst", "value": "30"}]));
}

#[test]
fn a_runc_runtime_gets_the_kubelets_cgroup_driver() {
    let runtimes = json!({"crun": {"runtime_type": "io.containerd.runc.v2"}, "gvisor": {"runtime_type": "io.containerd.runsc.v1"}});
    let bundle = control_plane(json!({"containerd": {"runtimes": runtimes}}));
    let config: Value = toml::from_str(bundle.text(CONTAINERD_CONFIG).unwrap()).unwrap();
    let runtimes = &config["plugins"]["io.containerd.grpc.v1.cri"]["containerd"]["runtimes"];
    assert_eq!(runtimes["crun"]["options"], json!({"SystemdCgroup": true}));
    assert_eq!(runtimes["gvisor"]["options"], Value::Null);
}

#[test]
fn only_some_settings_drain() {
    let bundle = control_plane(json!({"kubelet": {"maxPods": 9}, "kubeletFlags": {"cpu-manager-policy": "static"}}));
    assert_eq!(bundle.settings["kubelet.maxPods"].disruption, Disruption::None);
    assert!(matches!(bundle.settings["kubeletFlags.cpu-manager-policy"].disruption, Disruption::Drain { .. }));
}

#[test]
fn a_secret_is_beside_its_groups_bundle_and_never_in_it() {
    let files = json!({"/etc/token": {"secretFrom": {"env": "TOKEN"}, "restart": ["apiServer"]}});
    let groups = try_render(&spec(json!({"controlPlane": {"files": files}, "nodeGroups": {"a": {}}}))).unwrap();
    let holder = &groups["control-plane"];
    assert_eq!(holder.secrets.bytes(&holder.bundle.files["/etc/token"].content), Some(SECRET.as_bytes()));
    let published = format!("{}{holder:?}", holder.bundle.encode());
    assert!(!published.contains(SECRET) && !published.contains(&kubeplumb_protocol::sha256(SECRET)[..8]));
    assert!(groups["a"].secrets.0.is_empty());
}

#[test]
fn what_cannot_be_published_is_one_error_at_its_file() {
    for (file, rule) in [
        // Under the limit as it is, and past it once its quotes are escaped.
        (json!({"content": "\"".repeat(600_000)}), "bundle-too-large"),
        (json!({"secretFrom": {"env": "HUGE"}}), "bundle-too-large"),
        (json!({"secretFrom": {"env": "UNSET"}}), "secret-unreadable"),
    ] {
        let spec = spec(json!({"defaults": {"files": {"/a": {"content": "a"}, "/b": file}}, "nodeGroups": {"a": {}}}));
        let errors: Vec<_> = try_render(&spec).unwrap_err().into_iter().map(|error| (error.rule, error.at)).collect();
        assert_eq!(errors, [(rule, spec.groups[0].origins["files./b"].at.clone())]);
    }
}

#[test]
fn earlier_settings_are_taken_up_with_the_present_etcd() {
    let bundle = |tag: Option<&str>, max_pods: u32| {
        let control_plane = json!({"hosts": ["a"], "kubelet": {"maxPods": max_pods}});
        let mut document = json!({"provider": {"ssh": {}}, "controlPlane": control_plane});
        tag.into_iter().for_each(|tag| document["images"] = json!({"etcdTag": tag}));
        try_render(&spec(document)).unwrap().remove("control-plane").unwrap().bundle
    };
    for (then, now) in [(Some("3.5.16-0"), Some("3.6.5-0")), (Some("3.5.16-0"), None), (None, Some("3.6.5-0"))] {
        assert_eq!(kubeplumb_render::at_version_of(&bundle(now, 60), bundle(then, 50)), bundle(now, 50));
    }
}

#[test]
fn only_the_control_planes_own_empty_list_lifts_its_taint() {
    let lifts = |document| {
        let rendered = try_render(&spec(document)).unwrap();
        rendered.values().flat_map(|it| it.bundle.settings.values()).any(|setting| setting.declared == "absent")
    };
    assert!(lifts(json!({"controlPlane": {"taints": []}})));
    assert!(!lifts(json!({"defaults": {"taints": []}, "nodeGroups": {"a": {"taints": []}}})));
    assert!(!lifts(json!({"defaults": {"taints": ["a:NoSchedule"]}, "controlPlane": {"taints": null}})));
}
