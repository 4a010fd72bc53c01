use anyhow::Result;

use super::Finding;
use crate::context::Context;
use crate::output::progress::Display;

pub fn run(context: &Context) -> Result<Finding> {
    let (spec, site) = context.spec_and_site()?;
    let display = Display::new();
    let version = site.fetch(&spec, &|event| display.show(event))?;
    context
        .print(&serde_json::json!({"kubernetes": version}), |_| format!("Kubernetes {version} is in the cache.\n"))?;
    Ok(Finding::Well)
}
