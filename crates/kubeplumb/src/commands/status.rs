use std::collections::BTreeMap;

use anyhow::Result;
use console::style;
use kubeplumb_workflows::status::{self, Group, Node, Status};

use super::Exit;
use crate::context::Context;
use crate::output::progress::waiting;
use crate::output::{alike, table};

pub fn run(context: &Context) -> Result<Exit> {
    let (spec, cluster) = context.cluster_and_any_spec()?;
    let status = waiting("reading the cluster", || status::run(spec.as_ref(), &cluster))?;
    context.print(&status, describe)?;
    Ok(Exit::well_if(status.is_well()))
}

fn describe(status: &Status) -> String {
    let Status { name, kubernetes, release, rollout, .. } = status;
    let mut lines =
        vec![format!("Cluster {name}, Kubernetes {kubernetes}, release {release}: rollout {}", rollout.state)];
    lines.extend(status.certificates_expire.map(|time| format!("Certificates expire {}", time.strftime("%F %R UTC"))));
    let last_backup = status.upkeep.last_backup.iter();
    lines.extend(last_backup.map(|it| format!("Last backup {}: {}", it.time.strftime("%F %R UTC"), it.location)));
    let largest = status.upkeep.etcd.values().max_by_key(|member| member.size_bytes);
    lines.extend(largest.map(|it| format!("etcd takes {} of its {} MiB", it.size_bytes >> 20, it.quota_bytes >> 20)));
    lines.push(format!(
        "\n{}",
        table(["GROUP", "NODE", "READY", "STATE", "BUNDLE"], status.groups.iter().flat_map(rows))
    ));

    let mut note = |kind: &str, text: String| lines.push(format!("{} {text}", style(format!("{kind}:")).red().bold()));
    if let Some(halt) = &rollout.halt {
        note("halted", format!("at {}; new nodes get release {}: {}", halt.node, rollout.last_good, halt.reason));
    }
    rollout.warning.iter().for_each(|warning| note("waiting", warning.clone()));
    rollout.paused_by.iter().for_each(|by| note("paused", format!("by {by}; `kubeplumb continue` goes on")));
    status.faults.iter().for_each(|fault| note("fault", fault.clone()));
    status.upkeep.warnings.iter().for_each(|warning| note("warning", warning.clone()));
    status.refused.iter().for_each(|reason| note("refused", reason.clone()));
    let mut remarks: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for node in status.groups.iter().flat_map(|group| &group.nodes) {
        let mut remark = |kind, text: &str| remarks.entry(kind).or_default().push(format!("{}: {text}", node.name));
        let is_quoted = rollout.halt.as_ref().is_some_and(|halt| Some(&halt.reason) == node.reason.as_ref());
        node.reason.iter().filter(|_| !is_quoted).for_each(|reason| remark(node.state, reason));
        if let Some(runs) = node.kubernetes.as_ref().filter(|runs| *runs != kubernetes) {
            remark("version", &format!("it runs Kubernetes {runs}, which differs from the release's {kubernetes}"));
        }
        node.renewal_failure.iter().for_each(|cause| remark("not renewed", cause));
        node.trial_failure.iter().for_each(|cause| remark("workloads", cause));
        node.drift.iter().for_each(|drift| remark("drift", drift));
    }
    for (kind, texts) in remarks {
        alike::lines(texts).into_iter().for_each(|text| note(kind, text));
    }
    format!("{}\n", lines.join("\n").trim_end())
}

fn rows(group: &Group) -> Vec<[String; 5]> {
    let row = |node: &str, ready: &str, state: &str, bundle: &Option<String>| {
        [&group.name, node, ready, state, bundle.as_deref().unwrap_or("-")].map(String::from)
    };
    if group.nodes.is_empty() {
        return vec![row("(none)", "-", "-", &group.bundle)];
    }
    let of_nodes = |(node, others): (&Node, usize)| {
        row(&alike::nodes(&node.name, others), if node.ready { "yes" } else { "no" }, node.state, &node.bundle)
    };
    alike::fold(&group.nodes, |node| (node.ready, node.state, node.bundle.clone())).into_iter().map(of_nodes).collect()
}
