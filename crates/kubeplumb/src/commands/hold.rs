use anyhow::Result;
use kubeplumb_workflows::on_node;

use super::Finding;

pub fn run(held: bool) -> Result<Finding> {
    on_node::set_held(held)?;
    if held {
        anstream::println!("This node starts no change until `kubeplumb resume`.");
    } else {
        anstream::println!("This node takes part in rollouts again.");
    }
    Ok(Finding::Well)
}
