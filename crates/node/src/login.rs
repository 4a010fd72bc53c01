//! On a machine that a cloud made for the cluster, the signers' keys may log in.

use anyhow::Result;
use kubeplumb_protocol::Bundle;
use kubeplumb_protocol::paths::OWNER;

use crate::disk::{Disk, DiskFile};

const AUTHORIZED_KEYS: &str = "/home/kubeplumb/.ssh/authorized_keys";

pub fn let_in(keys: impl IntoIterator<Item = impl ToString>, bundle: &Bundle, disk: &dyn Disk) -> Result<()> {
    if bundle.platform().is_none() || !disk.exists(AUTHORIZED_KEYS) {
        return Ok(());
    }
    // Only the mark on an operator's own host has a name after a blank, and its logins are not kubeplumb's.
    let is_operators = matches!(disk.read(OWNER)?, Some(DiskFile::File { bytes, .. }) if bytes.contains(&b' '));
    let Some(DiskFile::File { bytes, .. }) = disk.read(AUTHORIZED_KEYS)?.filter(|_| !is_operators) else {
        return Ok(());
    };
    // A signer's line has no comment. Any other key, such as the one that kubeplumb 0.2.0 made, stays.
    let present = String::from_utf8_lossy(&bytes);
    let others = present.lines().filter(|line| line.split(' ').count() > 2).map(String::from);
    let text: String = others.chain(keys.into_iter().map(|key| key.to_string())).map(|line| line + "\n").collect();
    if text != present {
        disk.replace(AUTHORIZED_KEYS, &DiskFile::file(text, 0o644))?;
    }
    Ok(())
}
