//! What a node remembers, under /var/lib/kubeplumb.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use kubeplumb_protocol::Bundle;
use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::paths::{INSTALLED, STATE};
use kubeplumb_protocol::upkeep::FOLDER as BACKUPS;
use serde::{Deserialize, Serialize};

use crate::disk::{Disk, DiskFile, Tree, remove_tree};

/// It is replaced in the same transaction as the files that it describes.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Applied {
    pub release: u64,
    pub bundle: Bundle,
    /// The fingerprint of each file as it was written.
    pub managed: BTreeMap<String, String>,
    /// What kubeplumb found there first, to put back when the setting goes.
    pub original_files: BTreeMap<String, DiskFile>,
    pub original_sysctls: BTreeMap<String, String>,
    /// kubeplumb did not make the node.
    pub adopted: bool,
    /// An upgrade has come through, and etcd's part of it is still to do.
    pub owes_etcd: bool,
}

impl Document for Applied {
    const NAME: &'static str = "applied";
    const FORMAT: u32 = 1;
}

pub fn path_of<D: Document>() -> String {
    format!("{STATE}/{}.json", D::NAME)
}

pub fn load<D: Document>(disk: &dyn Disk) -> Result<D> {
    load_from(disk, &path_of::<D>())
}

pub fn load_from<D: Document>(disk: &dyn Disk, path: &str) -> Result<D> {
    D::decode(&fs_err::read_to_string(disk.locate(path))?).with_context(|| format!("cannot use {path}"))
}

pub fn save<D: Document>(disk: &dyn Disk, document: &D) -> Result<()> {
    Ok(disk.replace(&path_of::<D>(), &DiskFile::private(document.encode()))?)
}

const HOLD: &str = "/var/lib/kubeplumb/hold";

pub fn is_held(disk: &dyn Disk) -> bool {
    disk.exists(HOLD)
}

pub fn set_held(disk: &dyn Disk, held: bool) -> Result<()> {
    Ok(if held { disk.write(HOLD, &DiskFile::private([])) } else { disk.remove(HOLD) }?)
}

/// Comes before the file is made, so that a reset finds it whatever happens.
pub(crate) fn note_installed(path: &str) -> Result<()> {
    let lines: String = installed()?.iter().map(String::as_str).chain([path]).map(|line| format!("{line}\n")).collect();
    Ok(Tree::node().replace(INSTALLED, &DiskFile::private(lines))?)
}

pub(crate) fn installed() -> Result<Vec<String>> {
    if !Tree::node().exists(INSTALLED) {
        return Ok(Vec::new());
    }
    Ok(fs_err::read_to_string(INSTALLED)?.lines().map(String::from).collect())
}

/// Removes the folder of kubeplumb's state, or all in it but the scheduled backups.
pub fn remove_all(keeps_backups: bool) -> Result<()> {
    if !keeps_backups || !Path::new(BACKUPS).exists() {
        return Ok(remove_tree(STATE)?);
    }
    for path in fs_err::read_dir(STATE)?.flatten().map(|entry| entry.path()).filter(|path| path != BACKUPS) {
        if path.is_dir() { fs_err::remove_dir_all(path) } else { fs_err::remove_file(path) }?;
    }
    Ok(remove_tree(&format!("{BACKUPS}/.scratch"))?)
}
