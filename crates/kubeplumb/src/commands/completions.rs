use anyhow::Result;
use clap::CommandFactory;

use super::Exit;
use crate::cli::Cli;

pub fn run(shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kubeplumb", &mut script);
    anstream::print!("{}", String::from_utf8(script)?);
    Ok(Exit::Well)
}
