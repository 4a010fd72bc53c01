use anyhow::Result;

use super::Exit;

pub fn run() -> Result<Exit> {
    anstream::println!("{:#}", kubeplumb_spec::schema());
    Ok(Exit::Well)
}
