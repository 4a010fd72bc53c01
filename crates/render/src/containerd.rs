//! Settings go in containerd's main file, because an import replaces a plugin's table whole.

use kubeplumb_protocol::containerd::{CRI, entry, match_cgroup_driver};
use kubeplumb_protocol::paths::{CONTAINERD_CONFIG, CONTAINERD_HOSTS};
use kubeplumb_protocol::{Probe, Reader};
use kubeplumb_spec::Group;
use serde_json::Value;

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
}

pub fn to_toml(table: &Value) -> String {
    toml::to_string(table).expect("the spec holds only values that TOML has")
}
