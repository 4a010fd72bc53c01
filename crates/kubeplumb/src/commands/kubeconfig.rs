use anyhow::Result;

use super::Finding;
use crate::context::Context;

pub fn run(context: &Context) -> Result<Finding> {
    context.print(&context.site()?.kubeconfig()?, kubeplumb_render::yaml)?;
    Ok(Finding::Well)
}
