//! kubeplumb writes containerd's whole file, because an import replaces a plugin's table whole.

use kubeplumb_bundle::paths::{CONTAINERD_CONFIG, CONTAINERD_HOSTS};
use kubeplumb_bundle::{Probe, Reader};
use kubeplumb_spec::Group;
use serde_json::{Value, json};

use crate::Facts;
use crate::draft::{Draft, leaves};

const CRI: &str = "io.containerd.grpc.v1.cri";

pub fn render(draft: &mut Draft, group: &Group, facts: &Facts) {
    let mut config = facts.containerd_base.clone();
    // Always set, so that a first mirror needs no restart.
    config["plugins"][CRI]["registry"]["config_path"] = CONTAINERD_HOSTS.into();

    let mut set = |name: String, path: Vec<String>, value: &Value| {
        *path.iter().fold(&mut config, table_entry) = value.clone();
        draft.declare_in((CONTAINERD_CONFIG, &Reader::Containerd), name, value.clone(), Probe::Containerd { path });
    };
    for (runtime, table) in &group.containerd.runtimes {
        let prefix = ["plugins", CRI, "containerd", "runtimes", runtime].map(String::from);
        for (path, value) in leaves(table) {
            set(format!("containerd.runtimes.{runtime}.{}", path.join(".")), [&prefix[..], &path].concat(), value);
        }
    }
    for (path, value) in leaves(&group.containerd.config) {
        set(format!("containerd.config.{}", path.join(".")), path, value);
    }
    match_cgroup_driver(&mut config);
    draft.generate(CONTAINERD_CONFIG, &to_toml(&config), Some(Reader::Containerd));

    for (registry, mirrors) in &group.containerd.mirrors {
        let path = format!("{CONTAINERD_HOSTS}/{registry}/hosts.toml");
        // One table at a time, because containerd tries them in the file's order.
        let table = |url: &String| to_toml(&json!({"host": {url: {"capabilities": ["pull", "resolve"]}}}));
        draft.generate(&path, &mirrors.iter().map(table).collect::<String>(), None);
        let probe = Probe::Mirror { path: path.clone() };
        draft.declare(format!("containerd.mirrors.{registry}"), mirrors.as_slice(), probe).file = Some(path);
    }
}

/// Each runtime has its own cgroup driver, and runc's default is not the kubelet's.
fn match_cgroup_driver(config: &mut Value) {
    let runtimes = config.pointer_mut(&format!("/plugins/{CRI}/containerd/runtimes")).and_then(Value::as_object_mut);
    for runtime in runtimes.into_iter().flat_map(|runtimes| runtimes.values_mut()) {
        if runtime["runtime_type"] == "io.containerd.runc.v2" {
            runtime["options"]["SystemdCgroup"] = true.into();
        }
    }
}

fn table_entry<'a>(table: &'a mut Value, key: &String) -> &'a mut Value {
    if !table.is_object() {
        *table = json!({});
    }
    &mut table[key]
}

fn to_toml(table: &Value) -> String {
    toml::to_string(table).expect("the spec holds only values that TOML has")
}
