//! Where etcd takes a setting from: its config file alone, or else a flag, or else a variable.

use kubeplumb_syntax::{Sourced, yaml};

use crate::document::one_or_many;
use crate::program::Program;

/// The file has these in one table for clients, and in one for peers.
const SECURITY: [&str; 7] =
    ["auto-tls", "cert-file", "client-cert-auth", "client-cert-file", "client-key-file", "key-file", "trusted-ca-file"];

impl Program {
    pub fn etcd_config_file(&self) -> Option<Sourced<String>> {
        self.etcd_flag("config-file").filter(|path| !path.value.is_empty())
    }

    /// By its flag's name, and as a flag would hold it.
    pub fn etcd_setting(&self, name: &str) -> Option<Sourced<String>> {
        if name == "config-file" || self.etcd_config_file().is_none() {
            return self.etcd_flag(name);
        }
        let node = self.config.as_ref()?.get(&key_of(name))?;
        let value = one_or_many(node).iter().filter_map(yaml::Node::as_str).collect::<Vec<_>>().join(",");
        let value = node.as_bool().map_or(value, |on| on.to_string());
        (!value.is_empty()).then(|| Sourced { value, at: node.at.clone() })
    }

    fn etcd_flag(&self, name: &str) -> Option<Sourced<String>> {
        let wanted = format!("ETCD_{}", name.to_uppercase().replace('-', "_"));
        let flag = self.launch.line.last(name).map(|it| Sourced { value: it.value.clone(), at: it.word.at.clone() });
        flag.or_else(|| self.environment.iter().rfind(|(name, _)| *name == wanted).map(|(_, value)| value.clone()))
    }
}

fn key_of(flag: &str) -> Vec<&str> {
    match flag.strip_prefix("peer-") {
        Some(key) if SECURITY.contains(&key) => vec!["peer-transport-security", key],
        _ if SECURITY.contains(&flag) => vec!["client-transport-security", flag],
        _ => vec![flag],
    }
}
