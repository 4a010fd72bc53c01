//! Loads an image archive into a machine's containerd.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use kubeplumb_protocol::paths::ARCHIVE_RECEIPTS;

use crate::archive::{imported_names, qualified};
use crate::run;

/// Name to digest.
type Images = BTreeMap<String, String>;

pub fn load(command: &dyn Fn(&[&str]) -> Result<Command>, archive: &Path) -> Result<()> {
    let on_node = |argv: &[&str]| run::output(&mut command(argv)?);
    let list = || on_node(&["ctr", "--namespace=k8s.io", "images", "list"]).map(|table| parse_listing(&table));
    let receipt = format!("{ARCHIVE_RECEIPTS}/{}", run::file_digest(archive)?);
    if let Some(loaded) = on_node(&["cat", &receipt]).ok().and_then(|text| serde_json::from_str::<Images>(&text).ok()) {
        let held = list()?;
        if loaded.iter().all(|(name, digest)| held.get(name) == Some(digest)) {
            return Ok(());
        }
    }

    let names = imported_names(archive)?;
    let import = "gzip --decompress --force --stdout | ctr --namespace=k8s.io images import -";
    run::output(command(&["sh", "-c", import])?.stdin(fs_err::File::open(archive)?.into_file()))?;
    let mut loaded = Images::new();
    let held = list()?;
    for name in names {
        let digest =
            held.get(&name).with_context(|| format!("containerd found no image {name} for this machine in it"))?;
        let full_name = qualified(&name);
        if full_name != name {
            on_node(&["ctr", "--namespace=k8s.io", "images", "tag", "--force", "--", &name, &full_name])?;
        }
        // Since containerd 1.7 this keeps the kubelet from deleting it, as it may not be able to pull it.
        on_node(&[
            "ctr",
            "--namespace=k8s.io",
            "images",
            "label",
            "--",
            &full_name,
            "io.cri-containerd.pinned=pinned",
        ])?;
        loaded.insert(full_name, digest.clone());
    }
    let write = r#"mkdir -p "${1%/*}" && printf %s "$2" >"$1""#;
    on_node(&["sh", "-c", write, "sh", &receipt, &serde_json::to_string(&loaded)?]).map(drop)
}

fn parse_listing(table: &str) -> Images {
    let row = |line: &str| {
        let mut columns = line.split_whitespace().map(String::from);
        Some((columns.next()?, columns.nth(1)?))
    };
    table.lines().skip(1).filter_map(row).collect()
}
