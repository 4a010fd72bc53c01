use std::path::Path;

use anyhow::{Context, Result};

use super::Exit;

pub fn run(program: clap::Command, folder: &Path) -> Result<Exit> {
    fs_err::create_dir_all(folder)?;
    clap_mangen::generate_to(program, folder).with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(Exit::Well)
}
