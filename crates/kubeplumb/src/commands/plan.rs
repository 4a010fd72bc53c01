use anyhow::Result;
use kubeplumb_workflows::plan::Plan;

use super::Finding;
use crate::context::Context;
use crate::output;

pub fn run(context: &Context) -> Result<Finding> {
    let (spec, site) = context.spec_and_site()?;
    context.print(&Plan::for_spec(&spec, &site)?, output::plan::describe)?;
    Ok(Finding::Well)
}
