use anyhow::Result;
use kubeplumb_workflows::pause::{self, Paused};

use super::Exit;
use crate::context::Context;
use crate::output::count;

pub fn run(paused: bool, context: &Context) -> Result<Exit> {
    context.print(&pause::set(&context.cluster()?, paused)?, |Paused { paused, changing }| {
        match (paused, changing.len()) {
            (false, _) => "Nodes get their turns again.\n".into(),
            (true, 0) => "No node gets a turn until `kubeplumb continue`.\n".into(),
            (true, busy) => format!(
                "No other node gets a turn until `kubeplumb continue`. Still changing: {}.\n",
                count(busy, "node")
            ),
        }
    })?;
    Ok(Exit::Well)
}
