//! Settings go in containerd's main file, because an import replaces a plugin's table whole.

use kubeplumb_protocol::containerd::{CRI, entry, match_cgroup_driver};
use kubeplumb_protocol::paths::{CONTAINERD_CONFIG, CONTAINERD_HOSTS};
use kubeplumb_protocol::{Probe, Reader};
use kubeplumb_spec::Group;
use serde_json::{Value, json};

use crate::Facts;
use crate::draft::{Draft, leaves};

pub fn render(draft: &mut Draft, group: &Group, facts: &Facts) {
    let mut config = facts.containerd_base.clone();
    // Always set, so that a first mirror needs no restart.
    config["plugins"][CRI]["registry"]["config_path"] = CONTAINERD_HOSTS.into();

    let mut set = |name: String, path: Vec<String>, value: &Value| {
        *entry(&mut config, &path) = value.clone();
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
    if let Some(runtimes) = config.pointer_mut(&format!("/plugins/{CRI}/containerd/runtimes")) {
        match_cgroup_driver(runtimes);
    }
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

fn to_toml(table: &Value) -> String {
    toml::to_string(table).expect("the spec holds only values that TOML has")
}
