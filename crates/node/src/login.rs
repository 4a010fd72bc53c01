//! On a machine that a cloud made for the cluster, the signers' keys are the ones that may log in.

use anyhow::Result;
use kubeplumb_bundle::Bundle;
use kubeplumb_bundle::paths::OWNER;

use crate::disk::{Disk, Entry};

const AUTHORIZED_KEYS: &str = "/home/kubeplumb/.ssh/authorized_keys";

pub fn let_in(keys: impl IntoIterator<Item = impl ToString>, bundle: &Bundle, disk: &dyn Disk) -> Result<()> {
    if bundle.platform().is_none() || !disk.exists(AUTHORIZED_KEYS) {
        return Ok(());
    }
    // Only the mark on an operator's own host has a name after a blank, and its logins are not kubeplumb's.
    let is_operators = matches!(disk.read(OWNER)?, Some(Entry::File { bytes, .. }) if bytes.contains(&b' '));
    let wanted = Entry::file(keys.into_iter().map(|key| key.to_string() + "\n").collect::<String>(), 0o644);
    if !is_operators && disk.read(AUTHORIZED_KEYS)?.as_ref() != Some(&wanted) {
        disk.replace(AUTHORIZED_KEYS, &wanted)?;
    }
    Ok(())
}
