use anyhow::Result;

use super::Exit;
use crate::context::Context;

pub fn run(context: &Context) -> Result<Exit> {
    context.print(&context.site()?.kubeconfig()?, kubeplumb_render::yaml)?;
    Ok(Exit::Well)
}
