//! Wins back etcd's free space over the machines' own channel, so it works when etcd takes no writes.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use kubeplumb_cluster::backoff::retry;
use kubeplumb_cluster::rollout::Rollout;
use kubeplumb_infra::in_parallel;
use kubeplumb_protocol::EtcdHealth;
use kubeplumb_protocol::request::{CompactEtcd, DefragmentEtcd, DisarmEtcd, ExamineEtcd};

use crate::api::STARTUP;
use crate::{ClusterHandle, Event, Progress};

/// Each control-plane machine's member, by the machine's name.
pub(crate) fn examine(cluster: &ClusterHandle) -> Result<Vec<(String, Result<EtcdHealth>)>> {
    Ok(in_parallel(cluster.control_plane()?, |host| (host.name.clone(), host.call(&ExamineEtcd))))
}

/// Members that have been examined, and not yet touched.
pub struct Defragmentation<'a> {
    /// The leader last.
    members: Vec<(String, EtcdHealth)>,
    is_full: bool,
    cluster: &'a ClusterHandle,
}

impl<'a> Defragmentation<'a> {
    pub fn new(cluster: &'a ClusterHandle) -> Result<Self> {
        let members = examine(cluster)?.into_iter().map(|(name, health)| Ok((name, health?)));
        let mut members: Vec<_> = members.collect::<Result<_>>().context("every member of etcd must answer first")?;
        members.sort_by_key(|(_, health)| health.is_leader);
        let is_full = members.iter().any(|(_, health)| health.alarms.contains("NOSPACE"));
        if !is_full {
            ensure_no_turn(cluster)?;
        }
        Ok(Self { members, is_full, cluster })
    }

    pub fn run(self, progress: Progress) -> Result<BTreeMap<String, EtcdHealth>> {
        let Self { members, is_full, cluster } = self;
        let first = cluster.infra.connect(&members.first().context("the cluster has no control plane")?.0)?;
        if is_full {
            progress(Event::Step("dropping old revisions"));
            first.call(&CompactEtcd)?;
        }
        let mut after = BTreeMap::new();
        for (name, before) in members {
            if !is_full {
                retry(STARTUP, || ensure_no_turn(cluster))?;
            }
            progress(Event::Node { name: &name, doing: "defragmenting" });
            let health = cluster.infra.connect(&name)?.call(&DefragmentEtcd)?;
            let outcome = &format!("from {} to {} MiB", before.size_bytes >> 20, health.size_bytes >> 20);
            progress(Event::NodeDone { name: &name, outcome });
            after.insert(name, health);
        }
        if is_full {
            // With no room to spare, the next writes would raise the alarm again.
            let has_room = after.values().all(|it| it.size_bytes < it.quota_bytes / 100 * 95);
            ensure!(has_room, "etcd's objects alone fill its quota: delete more of them, and run this again");
            first.call(&DisarmEtcd)?;
            after.values_mut().for_each(|health| health.alarms.retain(|alarm| alarm != "NOSPACE"));
            progress(Event::Step("trying a write"));
            retry(STARTUP / 3, || cluster.guard_api()).context("the API still takes no write")?;
        }
        Ok(after)
    }
}

/// With another member away, etcd would have no quorum meanwhile. A full etcd can record no turn.
fn ensure_no_turn(cluster: &ClusterHandle) -> Result<()> {
    let is_quiet = cluster.connect()?.call(Rollout::read)?.slots.is_empty();
    ensure!(is_quiet, "a node is having its turn; try again when `status` shows none");
    Ok(())
}
