use anyhow::Result;

use super::Finding;

pub fn run() -> Result<Finding> {
    anstream::println!("{:#}", kubeplumb_spec::schema());
    Ok(Finding::Well)
}
