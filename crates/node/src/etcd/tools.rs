//! Runs a program of etcd's own image on this node's files.

use std::process::Command;

use anyhow::{Context, Result};
use kubeplumb_protocol::paths::{PKI, STATE};

use super::DATA;
use crate::live::command;

/// Not `ctr run`, which in containerd 2.4.0 splits mounts at commas and takes the program's flags for its own.
const SCRIPT: &str = r#"
    root=$1 image=$2 folders=$3; shift 3
    ctr --namespace=k8s.io images mount --rw "$image" "$root" >/dev/null
    trap 'umount --recursive "$root"; ctr --namespace=k8s.io images unmount --rm "$root" >/dev/null' EXIT
    for folder in $folders; do
        [ ! -d "$folder" ] || { mkdir -p "$root$folder"; mount --rbind "$folder" "$root$folder"; }
    done
    PATH=/usr/local/bin:$PATH chroot "$root" "$@"
"#;

pub fn run(image: &str, argv: &[&str]) -> Result<String> {
    // It is removed as an empty folder only, since the node's files are mounted below it.
    let root = tempfile::Builder::new().prefix("kubeplumb-etcd-").tempdir_in("/run")?.keep();
    let mut confined = Command::new("unshare");
    // From 2.2, containerd mounts the image itself, and that mount must arrive in this namespace.
    confined.args(["--mount", "--propagation=slave"]).env("CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS", "true");
    confined.args(["sh", "-ec", SCRIPT, "sh"]).arg(&root).args([image, &[STATE, PKI, DATA].join(" ")]);
    let ran = command::output(confined.args(argv)).with_context(|| format!("{} of {image}", argv[0]));
    let removed = fs_err::remove_dir(root);
    let printed = ran?;
    removed?;
    Ok(printed)
}
