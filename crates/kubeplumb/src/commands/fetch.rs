use anyhow::Result;

use super::Exit;
use crate::context::Context;
use crate::output::progress::Display;

pub fn run(context: &Context) -> Result<Exit> {
    let (spec, site) = context.spec_and_site()?;
    let display = Display::new();
    let version = site.fetch(&spec, &|event| display.show(event))?;
    context
        .print(&serde_json::json!({"kubernetes": version}), |_| format!("Kubernetes {version} is in the cache.\n"))?;
    Ok(Exit::Well)
}
