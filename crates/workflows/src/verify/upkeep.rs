//! A row for each control-plane node and each of the spec's `backups`, and for each node that was to reboot.

use std::collections::BTreeMap;

use kubeplumb_cluster::{BackupReport, NodeInfo};
use kubeplumb_protocol::{Observation, Verdict};
use kubeplumb_spec::Spec;
use serde_json::Value;

use super::Row;

pub fn backups(spec: &Spec, nodes: &[NodeInfo]) -> Vec<Row> {
    let mut declared = spec.backups.clone().flatten().map(|backups| backups.settings()).unwrap_or_default();
    declared.retain(|name, _| spec.declared.contains_key(name));
    let control_plane = nodes.iter().filter(|node| node.is_control_plane());
    let rows = |node| declared.iter().map(move |(name, value)| row(node, name, observe(node, name, value)));
    control_plane.flat_map(rows).collect()
}

/// A controller reports only once it has finished the backup that it is taking.
pub fn is_awaited(spec: &Spec, node: &NodeInfo) -> bool {
    let wanted = spec.backups.iter().flatten().find(|_| node.is_control_plane() && !node.is_down());
    let is_told = |it: &BackupReport| wanted.is_some_and(|wanted| it.settings == wanted.settings());
    wanted.is_some() && !current_report(node).is_some_and(is_told)
}

fn current_report(node: &NodeInfo) -> Option<&BackupReport> {
    let has_bundle = |bundle: &String| node.report.as_ref().is_some_and(|report| report.bundle == *bundle);
    node.backups.as_ref().filter(|report| has_bundle(&report.bundle) && !node.is_down())
}

fn observe(node: &NodeInfo, name: &str, declared: &Value) -> Observation {
    let Some(report) = current_report(node) else {
        return Observation::unknown(declared, "its controller has not reported on backups");
    };
    let observed = report.settings.get(name).cloned().unwrap_or_default();
    let verdict = if observed == *declared { Verdict::Holds } else { Verdict::Differs };
    let evidence = match &report.bucket_failure {
        _ if name != "backups.to" || verdict != Verdict::Holds => "reported by its controller",
        Some(cause) => return Observation::unknown(declared, cause),
        None => "reported by its controller, which wrote to the bucket and read that back",
    };
    Observation { declared: declared.clone(), observed, verdict, evidence: evidence.into() }
}

/// `left` has the boot that each node was to leave.
pub fn reboots(left: &BTreeMap<String, String>, nodes: &[NodeInfo]) -> Vec<Row> {
    let observe = |node: &NodeInfo| {
        let (before, boot) = (left.get(&node.name)?, node.boot().unwrap_or_default());
        let verdict = if boot == before { Verdict::Differs } else { Verdict::Holds };
        let (declared, evidence) = (format!("another than {before}").into(), "reported by the kernel".into());
        Some(row(node, "bootID", Observation { declared, observed: boot.into(), verdict, evidence }))
    };
    nodes.iter().filter_map(observe).collect()
}

fn row(node: &NodeInfo, setting: &str, seen: Observation) -> Row {
    Row { node: node.name.clone(), group: node.group.clone(), setting: setting.into(), seen, is_excused: false }
}
