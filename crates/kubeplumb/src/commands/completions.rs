use anyhow::Result;
use clap::CommandFactory;

use super::Finding;
use crate::cli::Cli;

pub fn run(shell: clap_complete::Shell) -> Result<Finding> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kubeplumb", &mut script);
    anstream::print!("{}", String::from_utf8(script)?);
    Ok(Finding::Well)
}
