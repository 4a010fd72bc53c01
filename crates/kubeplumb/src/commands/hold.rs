use anyhow::Result;
use kubeplumb_agent::operator;

use super::Exit;
use crate::context::Context;

pub fn run(held: bool, context: &Context) -> Result<Exit> {
    operator::set_held(held)?;
    let now = if held { "starts no change until `kubeplumb resume`" } else { "takes part in rollouts again" };
    context.print(&serde_json::json!({"held": held}), |_| format!("This node {now}.\n"))?;
    Ok(Exit::Well)
}
