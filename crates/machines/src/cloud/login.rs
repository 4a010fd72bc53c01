//! How kubeplumb logs in on a cloud's machines: as a user of its own, with a key of the cluster's own.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use kubeplumb_clouds::Instance;
use kubeplumb_spec::CONTROL_PLANE_GROUP;

use crate::run;

/// In the cluster's folder.
pub const FOLDER: &str = "fleet";

pub fn make_key(cluster: &Path) -> Result<()> {
    let key = cluster.join(FOLDER).join("key");
    fs_err::create_dir_all(cluster.join(FOLDER))?;
    // ssh-keygen writes this one last.
    if !key.with_extension("pub").exists() {
        run::if_found(fs_err::remove_file(&key))?;
        run::output(
            Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-C", "kubeplumb", "-f"]).arg(key),
        )?;
    }
    Ok(())
}

pub fn script(cluster: &Path) -> Result<String> {
    let key = run::if_found(fs_err::read_to_string(cluster.join(FOLDER).join("key.pub")))?;
    Ok(include_str!("login.sh").replace("@KEY@", key.as_deref().map_or("(made by apply)", str::trim)))
}

/// Writes a configuration in which each machine is a host. Workers are reached through `jump`.
pub fn configure(cluster: &Path, instances: &[Instance], jump: &str) -> Result<PathBuf> {
    let folder = cluster.join(FOLDER);
    let quoted = folder.display().to_string().replace('%', "%%");
    ensure!(
        !quoted.contains(['"', '\\', '\n', '$']),
        "ssh cannot use the path {quoted}: set KUBEPLUMB_HOME to another"
    );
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
    writeln!(
        text,
        "Host *\n  User kubeplumb\n  Port 22\n  IdentityFile \"{quoted}/key\"\n  IdentitiesOnly yes\n  BatchMode yes\n  \
         UserKnownHostsFile \"{quoted}/known_hosts\"\n  StrictHostKeyChecking accept-new\n  CheckHostIP no\n  \
         ConnectTimeout 15\n  Include ~/.ssh/config"
    )?;
    let path = folder.join("ssh_config");
    run::replace(&path, text.as_bytes()).map(|()| path)
}
