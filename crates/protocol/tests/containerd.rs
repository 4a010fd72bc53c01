use kubeplumb_protocol::containerd::{Layers, lay_over, misreads_folders};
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

#[test]
fn several_registry_folders_bring_the_pulls_that_can_read_them() {
    let local_pulls =
        |hosts: &str| over(hosts)["plugins"]["io.containerd.cri.v1.images"]["use_local_image_pull"].clone();
    let old = "version = 2\n[plugins.'io.containerd.grpc.v1.cri']\nregistry.config_path =";
    let new =
        "version = 3\n[plugins.'io.containerd.cri.v1.images']\nuse_local_image_pull = false\nregistry.config_path =";
    assert_eq!(local_pulls(&format!("{old} '/etc/docker/certs.d'")), true);
    assert_eq!(local_pulls(&format!("{new} '/etc/containerd/certs.d:/etc/docker/certs.d'")), true);
    assert_eq!(local_pulls(&format!("{old} '/etc/containerd/certs.d'")), Value::Null);
    assert_eq!(local_pulls(&format!("{new} ''")), false);
}

#[test]
fn only_the_newer_pulls_misread_a_list_of_folders() {
    let misreads = |folders: &str, keys: &str| {
        let dump =
            format!("version = 3\n[plugins.'io.containerd.cri.v1.images']\nregistry.config_path = '{folders}'\n{keys}");
        misreads_folders(&toml::from_str(&dump).unwrap())
    };
    assert!(misreads("/a:/b", "use_local_image_pull = false\nmax_concurrent_downloads = 3\nregistry.configs = {}"));
    assert!(!misreads("/a", "use_local_image_pull = false"));
    for keys in ["", "use_local_image_pull = true", "use_local_image_pull = false\nmax_concurrent_downloads = 7"] {
        assert!(!misreads("/a:/b", keys), "{keys}");
    }
}

#[test]
fn an_import_undoes_what_its_containerd_lets_it() {
    let cri = |keys: &str| format!("[plugins.'io.containerd.grpc.v1.cri']\n{keys}");
    let runtime = |keys: &str| format!("[plugins.'io.containerd.cri.v1.runtime']\n{keys}");
    let gpu = "containerd.default_runtime_name = 'gpu'\ncontainerd.runtimes.gpu.runtime_type = 'io.containerd.runc.v2'";
    let all = "cgroup driver, sandbox image, CNI folder";
    for (version, merges, import, undone) in [
        (2, false, cri("enable_cdi = true"), all),
        (2, false, OURS.into(), ""),
        (2, false, "[plugins.'io.containerd.gc.v1.scheduler']\npause_threshold = 0.1".into(), ""),
        (2, true, cri("enable_cdi = true"), ""),
        (2, true, "version = 3".into(), all),
        (2, true, cri(gpu), "cgroup driver"),
        (2, true, cri(&format!("{gpu}\ncontainerd.runtimes.gpu.options.SystemdCgroup = true")), ""),
        (2, true, cri(&gpu.replace("runc.v2", "runsc.v1")), ""),
        (3, false, runtime("containerd.runtimes.runc.options.SystemdCgroup = false"), "cgroup driver"),
        (3, true, format!("version = 3\n{}", runtime("cni.bin_dirs = ['/usr/lib/cni']")), "CNI folder"),
        (3, true, format!("version = 2\n{}", cri("sandbox_image = 'mine'")), "sandbox image"),
    ] {
        let main = lay_over(&format!("version = {version}"), OURS).unwrap();
        let layers = Layers::new(&main, [("a.toml".into(), import.clone())].into_iter(), merges).unwrap();
        let found: Vec<_> =
            layers.essentials().iter().filter(|it| it.import == Some("a.toml")).map(|it| it.name).collect();
        assert_eq!(found.join(", "), undone, "{import}");
    }
}
