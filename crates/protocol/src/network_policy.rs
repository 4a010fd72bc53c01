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

/// Of the API servers and the kubelets. They listen in every cluster, so a refusal there can only be a denial.
pub const FORBIDDEN_PORTS: [u16; 2] = [crate::endpoint::API_PORT, 10250];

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

#[test]
fn a_kernel_lacks_what_it_has_neither_as_a_module_nor_built_in() {
    let root = tempfile::tempdir().unwrap();
    let write = |path: &str, bytes: &[u8]| {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, bytes)).unwrap();
        lacking_modules(root.path())
    };
    assert_eq!(write("proc/sys/kernel/osrelease", b"6.1\n"), [""; 0]);
    let config = String::from_iter(MODULES[1..].iter().map(|(_, option)| format!("#\nCONFIG_{option}=m\n")));
    let mut packed = Vec::new();
    std::io::copy(&mut flate2::read::GzEncoder::new(config.as_bytes(), Default::default()), &mut packed).unwrap();
    assert_eq!(write("proc/config.gz", &packed), ["ip_set_hash_ip"]);
    write("lib/modules/6.1/modules.dep", b"a/ip_set_hash_ip.ko.xz:\na/ip_set_hash_net.ko.xz:\na/xt_set.ko.xz:\n");
    assert_eq!(write("lib/modules/6.1/modules.builtin", b"a/xt_physdev.ko\na/ipt_REJECT.ko\n"), ["xt_NFLOG"]);
}
