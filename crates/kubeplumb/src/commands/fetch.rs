use anyhow::Result;

use super::Exit;
use crate::context::Context;
use crate::output::progress::Display;

pub fn run(context: &Context) -> Result<Exit> {
    let (spec, cluster) = context.spec_and_cluster()?;
    let display = Display::new();
    let version = cluster.fetch(&spec, &|event| display.show(event))?;
    context
        .print(&serde_json::json!({"kubernetes": version}), |_| format!("Kubernetes {version} is in the cache.\n"))?;
    Ok(Exit::Well)
}
