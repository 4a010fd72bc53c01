//! How kubeplumb logs in on a cloud's machines: as a user of its own, with the operator's signing key.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use kubeplumb_clouds::Instance;
use kubeplumb_spec::CONTROL_PLANE_GROUP;

use crate::run;

/// In the cluster's folder.
pub const FOLDER: &str = "fleet";

/// `keys` are OpenSSH public keys, without comments.
pub fn script(keys: &BTreeSet<String>) -> String {
    let keys = if keys.is_empty() { "(made by apply)".into() } else { Vec::from_iter(keys.clone()).join("\n") };
    include_str!("login.sh").replace("@KEYS@", &keys)
}

/// Writes a configuration in which each machine is a host. Workers are reached through `jump`.
pub fn configure(cluster: &Path, key: &Path, instances: &[Instance], jump: &str) -> Result<PathBuf> {
    let folder = cluster.join(FOLDER);
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let [quoted, key] = [&folder, &std::path::absolute(key)?].map(|path| path.display().to_string().replace('%', "%%"));
    for path in [&quoted, &key] {
        ensure!(!path.contains(['"', '\\', '\n', '$']), "ssh cannot use the path {path}: choose another");
    }
    let mut text = String::new();
    for Instance { name, group, id, private, public } in instances {
        let is_plain = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let Some(address) = public.or(*private).filter(|_| is_plain(name) && is_plain(id)) else { continue };
        // A cloud gives an address or a name to one machine after another, and an ID to one only.
        writeln!(text, "Host {name}\n  HostName {address}\n  HostKeyAlias {id}")?;
        if group != CONTROL_PLANE_GROUP && public.is_none() {
            writeln!(text, "  ProxyJump {jump}")?;
        }
    }
    writeln!(text, "Host *")?;
    if folder.join("key").exists() {
        // A machine that kubeplumb 0.2.0 made takes this key.
        writeln!(text, "  IdentityFile \"{quoted}/key\"")?;
    }
    writeln!(
        text,
        "  User kubeplumb\n  Port 22\n  IdentityFile \"{key}\"\n  IdentitiesOnly yes\n  BatchMode yes\n  \
         UserKnownHostsFile \"{quoted}/known_hosts\"\n  StrictHostKeyChecking accept-new\n  CheckHostIP no\n  \
         ConnectTimeout 15\n  Include ~/.ssh/config"
    )?;
    let path = folder.join("ssh_config");
    run::replace(&path, text.as_bytes()).map(|()| path)
}
