use anyhow::Result;
use kubeplumb_workflows::history::{self, Past};
use serde_json::json;

use super::Exit;
use crate::context::Context;
use crate::output::table;

pub fn run(context: &Context) -> Result<Exit> {
    let releases = history::list(&context.cluster()?)?;
    let row = |past: &Past| {
        [
            past.release.to_string(),
            format!("{:.0}", past.time),
            past.author.clone(),
            format!("{:.19}", past.signer.as_deref().unwrap_or("-")),
            format!("{}{}", past.summary, if past.failed { " (failed)" } else { "" }),
        ]
    };
    context.print(&json!({"releases": releases}), |_| {
        table(["RELEASE", "TIME", "AUTHOR", "KEY", "CHANGES"], releases.iter().map(row))
    })?;
    Ok(Exit::Well)
}
