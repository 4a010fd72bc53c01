use anyhow::Result;
use console::style;
use kubeplumb_protocol::{Verdict, plain};
use kubeplumb_workflows::explain::{self, Explanation, InGroup};

use super::Exit;
use crate::context::Context;
use crate::output::progress::waiting;
use crate::output::verification::verdict;

#[derive(clap::Args)]
pub struct Args {
    /// Its dotted path inside a group, such as kubelet.maxPods
    setting: String,
    /// Look only at this node
    #[arg(long)]
    node: Option<String>,
}

pub fn run(args: &Args, context: &Context) -> Result<Exit> {
    if !context.has_spec() && args.node.is_none() {
        return super::explain_here::run(&args.setting, context);
    }
    let (spec, cluster) = context.spec_and_cluster()?;
    let explanation =
        waiting("asking the agents", || explain::run(&spec, &cluster, &args.setting, args.node.as_deref()))?;
    context.print(&explanation, describe)?;
    let mut nodes = explanation.groups.iter().flat_map(|group| &group.nodes);
    Ok(Exit::well_if(nodes.all(|node| node.seen.verdict == Verdict::Holds && node.shadowed_by.is_empty())))
}

fn describe(Explanation { setting, built_in_default, kubeplumb_default, groups }: &Explanation) -> String {
    let default = built_in_default.as_ref().map(plain);
    if groups.is_empty() {
        let default = default.map(|default| format!("; its built-in default is {default}"));
        let passed = kubeplumb_default.as_ref().map(|value| format!(", but kubeplumb passes {}", plain(value)));
        let defaults = String::from_iter(default.into_iter().chain(passed));
        return format!("The spec does not declare {setting} here{defaults}.\n");
    }
    let sections: Vec<String> = groups.iter().map(|group| describe_group(setting, default.as_deref(), group)).collect();
    sections.join("\n")
}

fn describe_group(setting: &str, default: Option<&str>, group: &InGroup) -> String {
    let mut text = format!("{} in group {}\n", style(setting).bold(), group.group);
    let mut line = |label: &str, value: String| text.push_str(&format!("  {label:<10} {value}\n"));
    let place = group.declared_at.as_ref().map(|at| format!(" at {at}"));
    line("declared", format!("{}{}", plain(&group.declared), place.unwrap_or_default()));
    if let Some(inherited) = &group.overrode {
        line("overrides", format!("{} under `defaults` at {}", inherited.value, inherited.at));
    }
    if let Some(default) = default {
        line("overrides", format!("{default}, the built-in default"));
    }
    if let Some(file) = &group.file {
        let readers = (!group.read_by.is_empty()).then(|| format!(", read by {}", group.read_by.join(" and ")));
        line("file", format!("{file}{}", readers.unwrap_or_default()));
    }
    for node in &group.nodes {
        node.shadowed_by.iter().for_each(|shadow| line("shadowed", format!("on {}: {shadow}", node.node)));
        let seen = &node.seen;
        line(
            "live",
            format!("{} on {}: {} ({})", plain(&seen.observed), node.node, verdict(seen.verdict), seen.evidence),
        );
    }
    text
}
