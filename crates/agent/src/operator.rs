//! The commands that an operator runs on the node itself.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use kubeplumb_node::disk::{Disk, Tree};
use kubeplumb_node::{bootstrap, state};
use kubeplumb_protocol::{Identity, Signer, Trust};

fn this_node() -> Result<Tree> {
    ensure!(nix::unistd::geteuid().is_root(), "this needs root");
    let disk = Tree::node();
    let is_a_node = disk.exists(&state::path_of::<Identity>());
    ensure!(is_a_node, "this machine is no kubeplumb node; run it on one, for example through `kubeplumb exec`");
    Ok(disk)
}

pub fn set_held(held: bool) -> Result<()> {
    state::set_held(&this_node()?, held)
}

/// Returns the signers that the node now has.
pub fn trust(replacement: Option<BTreeSet<Signer>>) -> Result<BTreeSet<Signer>> {
    let disk = this_node()?;
    let _lock = bootstrap::lock()?;
    let mut trust: Trust = state::load(&disk)?;
    if let Some(signers) = replacement {
        trust.signers = signers;
        state::save(&disk, &trust)?;
    }
    Ok(trust.signers)
}
