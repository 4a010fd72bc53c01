use std::collections::BTreeSet;

use console::style;
use kubeplumb_plan::{Action, Change, Plan};
use kubeplumb_protocol::plain;
use serde_json::Value;

use super::alike;

pub fn describe(plan: &Plan) -> String {
    let mut lines = Vec::new();
    for changes in plan.changes.chunk_by(|a, b| a.group == b.group) {
        let title = if changes[0].group.is_empty() { "cluster".into() } else { format!("group {}", changes[0].group) };
        lines.push(style(title).bold().to_string());
        lines.extend(
            changes.iter().flat_map(|change| [describe_change(change)].into_iter().chain(describe_diff(change))),
        );
        let restarts = BTreeSet::from_iter(changes.iter().flat_map(|change| &change.restarts).map(String::as_str));
        if changes.iter().any(|change| change.drain) {
            lines.push(format!("  {}", style("drains each node in turn").yellow()));
        }
        if !restarts.is_empty() {
            lines.push(format!("  {} {}", style("restarts").yellow(), Vec::from_iter(restarts).join(", ")));
        }
    }
    for (repair, others) in alike::fold(&plan.repairs, |repair| (repair.overwrites.clone(), repair.restarts.clone())) {
        lines.push(style(format!("node {}", alike::nodes(&repair.node, others))).bold().to_string());
        lines.extend(repair.causes.iter().map(|cause| format!("  {} repair: {cause}", style("~").yellow())));
        if !repair.restarts.is_empty() {
            lines.push(format!("  {} {}", style("restarts").yellow(), repair.restarts.join(", ")));
        }
    }
    if let [first, others @ ..] = &plan.reboots[..] {
        let names = if others.len() < 10 { plan.reboots.join(", ") } else { alike::nodes(first, others.len()) };
        lines.push(format!("{} {names}", style("drains and reboots in turn").yellow()));
    }
    if !plan.reinstalls.is_empty() {
        lines.push(style("kubeplumb's own objects").bold().to_string());
    }
    lines.extend(plan.reinstalls.iter().map(|object| format!("  {} {object}", style("+").green())));
    if !plan.machines.is_empty() || !plan.replacements.is_empty() {
        lines.push(style("machines").bold().to_string());
    }
    for (machine, others) in alike::fold(&plan.replacements, |it| (it.group.clone(), it.causes.clone())) {
        let (names, causes) = (alike::nodes(&machine.name, others), machine.causes.join("; "));
        lines.push(format!("  {} replace {names}, with --allow-delete: {causes}", style("~").yellow()));
    }
    lines.extend(plan.machines.iter().filter(|_| plan.successor.is_none()).map(|machine| match machine.action {
        Action::Create if plan.has_hosts => format!("  {} join {}", style("+").green(), machine.name),
        Action::Delete if plan.has_hosts => format!("  {} drain and release {}", style("-").red(), machine.name),
        Action::Create => format!("  {} create {}", style("+").green(), machine.name),
        Action::Adopt => format!("  {} adopt {}, restarting nothing", style("+").green(), machine.name),
        Action::Delete => format!("  {} drain and delete {}", style("-").red(), machine.name),
    }));
    lines.extend(
        alike::lines(plan.warnings.clone())
            .iter()
            .map(|warning| format!("{} {warning}", style("warning:").yellow().bold())),
    );
    lines.push(match plan {
        _ if plan.last_release() > plan.release + 1 => {
            format!(
                "This publishes release {} for the new kubeplumb, and then release {}.\n",
                plan.release + 1,
                plan.last_release()
            )
        }
        Plan { publishes: true, .. } => format!("This publishes release {}.\n", plan.release + 1),
        _ if plan.is_empty() && plan.changes.is_empty() && plan.reboots.is_empty() => {
            format!("No changes to release {}.\n", plan.release)
        }
        _ => format!("The cluster stays at release {}.\n", plan.release),
    });
    lines.join("\n")
}

fn describe_change(Change { setting, from, to, .. }: &Change) -> String {
    match (from, to) {
        (Value::Null, to) => format!("  {} {setting}: {}", style("+").green(), plain(to)),
        (from, Value::Null) => format!("  {} {setting} (was {})", style("-").red(), plain(from)),
        (from, to) if from == to => format!("  {} {setting}: its readers change", style("~").yellow()),
        (from, to) => format!("  {} {setting}: {} -> {}", style("~").yellow(), plain(from), plain(to)),
    }
}

fn describe_diff(change: &Change) -> impl Iterator<Item = String> {
    change.diff.iter().flat_map(|diff| diff.lines()).map(|line| {
        // A file's text must not be able to move the cursor over what a reviewer reads.
        let shown = style(line.replace(|c: char| c.is_control() && c != '\t', "\u{fffd}"));
        format!(
            "      {}",
            if line.starts_with('+') {
                shown.green()
            } else if line.starts_with('-') {
                shown.red()
            } else {
                shown.dim()
            }
        )
    })
}
