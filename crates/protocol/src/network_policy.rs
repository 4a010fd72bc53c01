//! What the command line and the nodes agree on about `network.policy`, which kube-router's firewall enforces.

use std::io::read_to_string;
use std::path::Path;

use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};

/// Also the name of its add-on. No add-on of a spec has a dot in its name.
pub const SETTING: &str = "network.policy";
pub const CONTAINER: &str = "network-policy";
pub const UPSTREAM: &str = "docker.io/cloudnativelabs";
pub const IMAGE: &str = "kube-router:v2.11.1";

/// What its rules need, each with its option in the kernel's configuration.
const MODULES: [(&str, &str); 6] = [
    ("ip_set_hash_ip", "IP_SET_HASH_IP"),
    ("ip_set_hash_net", "IP_SET_HASH_NET"),
    ("xt_set", "NETFILTER_XT_SET"),
    ("xt_physdev", "NETFILTER_XT_MATCH_PHYSDEV"),
    ("xt_NFLOG", "NETFILTER_XT_TARGET_NFLOG"),
    ("ipt_REJECT", "IP_NF_TARGET_REJECT"),
];

/// What became of a connection that a NetworkPolicy forbids the trial pod.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Forbidden {
    Denied,
    Allowed,
    /// The node had no room for a trial pod.
    Untried,
}

/// The modules that the running kernel is known to lack.
pub fn lacking_modules(root: &Path) -> Vec<&'static str> {
    let read = |path: &str| std::fs::read_to_string(root.join(path)).ok();
    let folder = format!("lib/modules/{}", read("proc/sys/kernel/osrelease").unwrap_or_default().trim());
    let listed = read(&format!("{folder}/modules.dep")).zip(read(&format!("{folder}/modules.builtin")));
    let config = std::fs::File::open(root.join("proc/config.gz")).and_then(|it| read_to_string(GzDecoder::new(it)));
    let lacks = |(module, option): &(&str, &str)| match (&listed, &config) {
        (Some((loadable, built_in)), _) => [loadable, built_in].iter().all(|it| !it.contains(&format!("/{module}.ko"))),
        (_, Ok(config)) => !config.contains(&format!("\nCONFIG_{option}=")),
        _ => false,
    };
    MODULES.into_iter().filter(lacks).map(|(module, _)| module).collect()
}
