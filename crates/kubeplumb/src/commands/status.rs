use anyhow::Result;
use console::style;
use kubeplumb_workflows::status::{self, Group, Node, Status};

use super::Finding;
use crate::context::Context;
use crate::output::table;

/// A group with more nodes that are well gets one row for them.
const LISTED: usize = 10;

pub fn run(context: &Context) -> Result<Finding> {
    let status = status::run(&context.site()?)?;
    context.print(&status, describe)?;
    Ok(Finding::well_if(status.is_well()))
}

fn describe(status: &Status) -> String {
    let Status { name, kubernetes, release, rollout, .. } = status;
    let mut lines =
        vec![format!("Cluster {name}, Kubernetes {kubernetes}, release {release}: rollout {}", rollout.state)];
    lines.extend(status.certificates_expire.map(|time| format!("Certificates expire {}", time.strftime("%F %R UTC"))));
    lines.push(format!(
        "\n{}",
        table(["GROUP", "NODE", "READY", "STATE", "BUNDLE"], status.groups.iter().flat_map(rows))
    ));

    let mut note = |kind: &str, text: String| lines.push(format!("{} {text}", style(format!("{kind}:")).red().bold()));
    if let Some(halt) = &rollout.halt {
        note("halted", format!("at {}; new nodes get release {}: {}", halt.node, rollout.last_good, halt.reason));
    }
    rollout.warning.iter().for_each(|warning| note("waiting", warning.clone()));
    status.refused.iter().for_each(|reason| note("refused", reason.clone()));
    for node in status.groups.iter().flat_map(|group| &group.nodes) {
        let is_quoted = rollout.halt.as_ref().is_some_and(|halt| Some(&halt.reason) == node.reason.as_ref());
        node.reason
            .iter()
            .filter(|_| !is_quoted)
            .for_each(|reason| note(node.state, format!("{}: {reason}", node.name)));
        if let Some(runs) = node.kubernetes.as_ref().filter(|runs| *runs != kubernetes) {
            note(
                "version",
                format!("{} runs Kubernetes {runs}, which differs from the release's {kubernetes}", node.name),
            );
        }
        node.renewal_failure.iter().for_each(|cause| note("not renewed", format!("{}: {cause}", node.name)));
        node.drift.iter().for_each(|drift| note("drift", format!("{}: {drift}", node.name)));
    }
    format!("{}\n", lines.join("\n").trim_end())
}

fn rows(group: &Group) -> Vec<[String; 5]> {
    let row = |node: &str, ready: &str, state: &str, bundle: &Option<String>| {
        [&group.name, node, ready, state, bundle.as_deref().unwrap_or("-")].map(String::from)
    };
    let of_node = |node: &Node| row(&node.name, if node.ready { "yes" } else { "no" }, node.state, &node.bundle);
    let (well, others): (Vec<_>, Vec<_>) = group.nodes.iter().partition(|node| node.ready && node.state == "current");
    match well.len() {
        0 if others.is_empty() => vec![row("(none)", "-", "-", &group.bundle)],
        0..=LISTED => group.nodes.iter().map(of_node).collect(),
        many => {
            let summary = row(&format!("({many} nodes)"), "yes", "current", &group.bundle);
            [summary].into_iter().chain(others.into_iter().map(of_node)).collect()
        }
    }
}
