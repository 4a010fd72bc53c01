//! The last backup, and etcd's health.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kubeplumb_cluster::{Backup, NodeInfo};
use kubeplumb_plan::Snapshot;
use serde::Serialize;

use crate::{ClusterHandle, defragment};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Upkeep {
    pub last_backup: Option<Backup>,
    /// By node.
    pub etcd: BTreeMap<String, EtcdMember>,
    /// What will be a fault if it lasts.
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EtcdMember {
    pub size_bytes: u64,
    pub quota_bytes: u64,
    pub is_leader: bool,
    pub alarms: BTreeSet<String>,
    pub lost_members: BTreeSet<String>,
}

impl Upkeep {
    pub(super) fn add_backups(
        &mut self,
        Snapshot { nodes, history }: &Snapshot,
        now: Timestamp,
        faults: &mut Vec<String>,
    ) {
        let releases = history.releases.iter().map(|entry| &entry.release);
        let Some(schedule) = history.newest().and_then(|release| release.upkeep.backups.as_ref()) else { return };
        let since = releases.take_while(|it| it.upkeep.backups.as_ref() == Some(schedule)).map(|it| it.time).min();
        let is_overdue = |last: Option<&Backup>| {
            last.map(|it| it.time).max(since).is_some_and(|time| now.duration_since(time) > schedule.age_limit())
        };
        let age =
            |last: Option<&Backup>| last.map_or("it has none".into(), |it| format!("its last is of {:.0}", it.time));

        let reports = || nodes.iter().filter_map(|node| node.backups.as_ref());
        for node in nodes.iter().filter(|node| node.is_control_plane() && !node.is_down()) {
            let report = node.backups.clone().unwrap_or_default();
            // One that has just joined has had no time for a first.
            let has_failed = report.last.is_some() || report.failure.is_some() || reports().all(|it| it.last.is_none());
            if has_failed && is_overdue(report.last.as_ref()) {
                let cause = report.failure.unwrap_or("see its kubeplumb-controller.service".into());
                faults.push(format!(
                    "a backup is overdue on {}, and {}: {cause}",
                    node.name,
                    age(report.last.as_ref())
                ));
            } else {
                self.warnings.extend(report.failure.map(|cause| format!("{} took no backup: {cause}", node.name)));
            }
        }
        let uploaded = reports().filter_map(|report| report.uploaded.as_ref()).max();
        let cause = reports().find_map(|report| report.bucket_failure.clone());
        match &schedule.to {
            Some(to) if is_overdue(uploaded) => {
                let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
                faults.push(format!("a backup is overdue in {}, and {}{cause}", to.url, age(uploaded)));
            }
            _ => self.warnings.extend(cause),
        }
        // The nodes take theirs at about the same time, and the one in the bucket outlasts them.
        let on_node = reports().filter_map(|report| report.last.as_ref()).max();
        let is_as_new = |it: &&Backup| on_node.is_none_or(|own| own.time.duration_since(it.time) < schedule.every());
        self.last_backup = uploaded.filter(is_as_new).or(on_node).cloned();
    }

    /// A full etcd stores no report that says so, so the machines are asked where there is a sign of that.
    pub(super) fn add_etcd(&mut self, nodes: &[NodeInfo], cluster: &ClusterHandle, faults: &mut Vec<String>) {
        let control_plane = nodes.iter().filter(|node| node.is_control_plane() && !node.is_down());
        let mut members = BTreeMap::from_iter(
            control_plane.filter_map(|it| Some((it.name.clone(), it.report.as_ref()?.etcd.clone()?))),
        );
        let has_signs =
            faults.iter().any(|it| it.contains("its lease")) || members.values().any(|it| it.is_nearly_full());
        if has_signs && cluster.is_remote().is_ok_and(|is_remote| !is_remote) {
            let asked = defragment::examine(cluster).unwrap_or_default().into_iter();
            members.extend(asked.filter_map(|(name, health)| Some((name, health.ok()?))));
        }
        let found = BTreeSet::from_iter(members.values().flat_map(|health| health.faults()));
        faults.splice(..0, found);
        if members.values().any(|it| it.is_nearly_full()) && members.values().all(|it| it.alarms.is_empty()) {
            let advice = "delete objects, or raise `controlPlane.etcd.flags.quota-backend-bytes`";
            self.warnings.push(format!("etcd has used over 80% of its quota, at which it takes no writes: {advice}"));
        }
        for (name, it) in members {
            let (size_bytes, quota_bytes, is_leader) = (it.size_bytes, it.quota_bytes, it.is_leader);
            let (alarms, lost_members) = (it.alarms, it.lost_members);
            self.etcd.insert(name, EtcdMember { size_bytes, quota_bytes, is_leader, alarms, lost_members });
        }
    }
}
