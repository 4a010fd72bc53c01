//! What `check` and `render` make of a cloud's spec, with no credentials and no cloud.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

/// Returns the exit status, what was printed, and the folder that it ran in.
fn run(provider: &str, patch: Value, arguments: &[&str]) -> (i32, String, TempDir) {
    let starter = kubeplumb_spec::STARTERS.iter().find(|(name, _)| *name == provider).unwrap().1;
    let mut spec: Value = serde_saphyr::from_str(starter).unwrap();
    json_patch::merge(&mut spec, &patch);
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("cluster.yaml"), kubeplumb_render::yaml(&spec)).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubeplumb"));
    command.args(arguments).current_dir(folder.path()).env_clear().env("HOME", folder.path());
    // Should it ask for credentials after all, it finds these, which lead nowhere.
    command.envs([("AWS_EC2_METADATA_DISABLED", "true"), ("GOOGLE_APPLICATION_CREDENTIALS", "/dev/null")]);
    let output = command.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap(), folder)
}

#[track_caller]
fn rendered(provider: &str, patch: Value, file: &str) -> String {
    let (status, printed, folder) = run(provider, patch, &["render", "--out", "out"]);
    assert_eq!(status, 0, "{printed}");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2, "it wrote outside `out`");
    fs::read_to_string(folder.path().join("out").join(file)).unwrap()
}

#[test]
fn aws_and_gce_render_without_credentials() {
    for provider in ["aws", "gce"] {
        let template: Value = serde_json::from_str(&rendered(provider, json!({}), "cloud/template.json")).unwrap();
        assert!(template.to_string().contains("compute"), "{template}");
        let unit = "groups/compute/etc/systemd/system/kubelet.service.d/20-kubeplumb.conf";
        assert!(rendered(provider, json!({}), unit).contains("--cloud-provider=external"));
    }
}

#[test]
fn multizone_follows_from_the_zones_of_all_groups() {
    let multizone = |groups: Value| {
        let config =
            rendered("gce", json!({"defaults": {"zones": ["us-east1-b"]}, "nodeGroups": groups}), "cloud/cloud.conf");
        config.lines().find_map(|line| line.strip_prefix("multizone = ")).map(String::from)
    };
    assert_ne!(multizone(json!({})).as_deref(), Some("true"));
    assert_eq!(multizone(json!({"empty": {"count": 0, "zones": ["us-east1-c"]}})).as_deref(), Some("true"));
}

#[test]
fn an_added_value_stays_one_value() {
    let added =
        json!({"GLOBAL": {"alpha-features": ["a\"\n[global]\nmultizone = false # \\", "b"], "MultiZone": "yes"}});
    let config = kubeplumb_syntax::gcfg::parse("", &rendered("gce", json!({"cloudConfig": added}), "cloud/cloud.conf"));
    assert_eq!((config.error, config.sections.len()), (None, 1));
    let values = |key: &str| {
        let variables = config.sections[0].variables.iter().filter(|it| it.name.eq_ignore_ascii_case(key));
        json!(variables.map(|it| &it.value).collect::<Vec<_>>())
    };
    assert_eq!(
        (values("alpha-features"), values("multizone")),
        (added["GLOBAL"]["alpha-features"].clone(), json!(["true"]))
    );
}

#[test]
fn what_the_controller_would_ignore_or_be_misled_by_is_an_error_on_its_line() {
    for (provider, section, key, value, cause) in [
        ("gce", "global", "multizone", "false", "contradicts"),
        ("gce", "global", "project-id", "another", "contradicts"),
        ("gce", "global", "local-zone", "europe-west1-b", "would override"),
        ("gce", "global", "multi-zone", "true", "no key `multi-zone`"),
        ("aws", "Global", "kubernetes-cluster-id", "demo", "no key"),
        ("aws", "Global", "KubernetesClusterID", "another", "contradicts"),
        ("aws", "Global", "Zone", "us-west-2a", "would override"),
        ("aws", "Global", "ElbSecurityGroup", "web", "not an ID"),
        ("openstack", "LoadBalancer", "member-subnet-id", "private", "not an ID"),
        ("openstack", "LoadBalancer", "subnet-id", "private", "not an ID"),
        ("openstack", "LoadBalancer", "monitor-delay", "5", "refuses the file"),
        ("openstack", "Load-Balancer", "create-monitor", "true", "no section"),
        ("openstack", "Global", "username", "operator", "own credential"),
    ] {
        let (status, printed, folder) =
            run(provider, json!({"cloudConfig": {section: {key: value}}}), &["check", "-o", "json"]);
        assert_eq!(status, 1, "{key}: {printed}");
        let finding = serde_json::from_str::<Value>(&printed).unwrap()["findings"][0].take();
        assert!(finding["message"].as_str().unwrap().contains(cause), "{finding}");
        let spec = fs::read_to_string(folder.path().join("cluster.yaml")).unwrap();
        assert!(spec.lines().nth(finding["line"].as_u64().unwrap() as usize - 1).unwrap().contains(key), "{finding}");
    }
}
