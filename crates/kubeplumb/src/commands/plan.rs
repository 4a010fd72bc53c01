use anyhow::Result;
use kubeplumb_workflows::plan::Plan;

use super::Exit;
use crate::context::Context;
use crate::output;

pub fn run(context: &Context) -> Result<Exit> {
    let (spec, site) = context.spec_and_site()?;
    context.print(&Plan::for_spec(&spec, &site)?, output::plan::describe)?;
    Ok(Exit::Well)
}
