//! `explain` with no spec, on a node.

use anyhow::{Result, anyhow};
use console::style;
use kubeplumb_doctor::explain::{Explanation, explain};
use kubeplumb_model::{Extent, Tree};
use kubeplumb_protocol::plain;

use super::Exit;
use crate::context::Context;

pub fn run(setting: &str, context: &Context) -> Result<Exit> {
    let explanation = explain(&Tree::new("/"), Extent::Live, setting).map_err(|why| anyhow!(why))?;
    context.print(&explanation, describe)?;
    Ok(Exit::well_if(explanation.unread.is_empty() && explanation.running.is_none_or(|running| running.agrees)))
}

fn describe(Explanation { setting, value, sources, built_in_default, running, unread }: &Explanation) -> String {
    let effective = value.as_ref().or(built_in_default.as_ref()).map_or("not set".into(), plain);
    let mut text = format!("{} is {effective} on this node\n", style(setting).bold());
    let mut line = |label: &str, value: String| text.push_str(&format!("  {label:<10} {value}\n"));
    for source in sources {
        let value = if source.value.is_null() { "removed".into() } else { plain(&source.value) };
        let label = if source.in_effect { "wins" } else { "loses" };
        line(label, format!("{value} at {}, {}", source.at, source.kind.describe()));
    }
    if let Some(default) = built_in_default {
        line(if value.is_none() { "wins" } else { "loses" }, format!("{}, the built-in default", plain(default)));
    }
    if let Some(running) = running {
        let flag = running.value.as_ref().map_or("no such flag".into(), plain);
        let verdict = if running.agrees { "" } else { ", which differs: it has not been restarted" };
        line("running", format!("{flag} in process {}{verdict}", running.process));
    }
    unread.iter().for_each(|path| line("unread", format!("{path}, which may set it too")));
    text
}
