use anyhow::Result;

use super::Exit;

pub fn run(mut program: clap::Command, shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program, "kubeplumb", &mut script);
    anstream::print!("{}", String::from_utf8(script)?);
    Ok(Exit::Well)
}
