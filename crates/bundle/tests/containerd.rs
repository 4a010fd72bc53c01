use kubeplumb_bundle::containerd::lay_over;
use serde_json::{Value, json};

const OURS: &str = r#"# Ours.
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "pause:new"
max_concurrent_downloads = 7
stream_idle_timeout = "1h"
cni.bin_dir = "/opt/cni/bin"
registry.config_path = "/etc/containerd/certs.d"
containerd.runtimes.runc = {runtime_type = "io.containerd.runc.v2", options = {SystemdCgroup = true}}
"#;

fn over(hosts: &str) -> Value {
    toml::from_str(&lay_over(hosts, OURS).unwrap()).unwrap()
}

#[test]
fn a_host_keeps_what_the_bundle_does_not_set() {
    let config = over(
        r#"version = 2
        root = "/data/containerd"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "pause:old"
        registry.config_path = "/etc/docker/certs.d"
        containerd.runtimes.nvidia = {runtime_type = "io.containerd.runc.v2", options = {BinaryName = "nvidia"}}"#,
    );
    let cri = &config["plugins"]["io.containerd.grpc.v1.cri"];
    assert_eq!(config["root"], "/data/containerd");
    assert_eq!(cri["sandbox_image"], "pause:new");
    assert_eq!(cri["registry"]["config_path"], "/etc/containerd/certs.d:/etc/docker/certs.d");
    assert_eq!(
        cri["containerd"]["runtimes"]["nvidia"]["options"],
        json!({"BinaryName": "nvidia", "SystemdCgroup": true})
    );
}

#[test]
fn a_file_of_version_3_gets_each_key_in_its_new_place() {
    let config = over("version = 3\r\n[plugins.'io.containerd.cri.v1.runtime'.cni]\r\nbin_dirs = ['/usr/lib/cni']\r\n");
    let runc = json!({"runtime_type": "io.containerd.runc.v2", "options": {"SystemdCgroup": true}});
    let plugins = json!({
        "io.containerd.grpc.v1.cri": {"stream_idle_timeout": "1h"},
        "io.containerd.cri.v1.images": {
            "pinned_images": {"sandbox": "pause:new"},
            "max_concurrent_downloads": 7,
            "registry": {"config_path": "/etc/containerd/certs.d"},
        },
        "io.containerd.cri.v1.runtime": {
            "cni": {"bin_dirs": ["/opt/cni/bin", "/usr/lib/cni"]},
            "containerd": {"runtimes": {"runc": runc}},
        },
    });
    assert_eq!(config, json!({"version": 3, "plugins": plugins}));
}

#[test]
fn dockers_file_gets_its_cri_back_and_an_empty_one_adds_nothing() {
    let config = over("disabled_plugins = [\"cri\"]\n#root = \"/var/lib/containerd\"\n");
    assert_eq!((&config["version"], &config["disabled_plugins"]), (&json!(2), &json!([])));
    assert_eq!(lay_over("# nothing\n", OURS).unwrap(), OURS);
}

#[test]
fn what_cannot_be_kept_is_refused() {
    let registry = "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.registry";
    for (hosts, cause) in [
        ("root = ".to_owned(), "not TOML"),
        ("[plugins.cri]\nsandbox_image = 'a'".to_owned(), "version 1"),
        (format!("{registry}.mirrors.'docker.io']\nendpoint = ['https://a']"), "registry.mirrors"),
        (format!("{registry}.configs.a.tls]\ninsecure_skip_verify = true"), "registry.configs.*.tls"),
    ] {
        let refusal = lay_over(&hosts, OURS).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
