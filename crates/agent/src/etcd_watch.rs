//! Keeps an eye on a control-plane node's etcd, beside the agent's loop, since a lost member is slow to ask.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kubeplumb_cluster::Report;
use kubeplumb_node::etcd;
use kubeplumb_node::live::Live;
use kubeplumb_protocol::EtcdHealth;
use tokio::sync::watch::Sender;

const LOOK_EVERY: Duration = Duration::from_secs(10);
/// Longer than a member takes to restart.
const LOST_AFTER: Duration = Duration::from_secs(30);
const REST: Duration = Duration::from_mins(30);

#[derive(Default)]
pub struct EtcdWatch {
    /// With whether the member is to be defragmented.
    seen: Sender<Option<(EtcdHealth, bool)>>,
    defragmented: Option<Instant>,
}

impl EtcdWatch {
    pub fn start(live: &Live) -> Self {
        let watch = Self::default();
        let seen = watch.seen.clone();
        live.runtime.spawn(async move {
            let mut silent_since = BTreeMap::<String, Instant>::new();
            let mut was_due = false;
            loop {
                let examined = etcd::examine().await.ok();
                let is_due = examined.as_ref().is_some_and(|it| it.calls_for_defragmenting());
                // Members count their free pages at different moments, so the leader looks twice.
                let is_sure = std::mem::replace(&mut was_due, is_due);
                let mut found = examined.map(|it| (is_due && (is_sure || !it.health.is_leader), it.health));
                if let Some((_, EtcdHealth { lost_members, .. })) = &mut found {
                    silent_since.retain(|name, _| lost_members.contains(name));
                    lost_members.retain(|name| {
                        silent_since.entry(name.clone()).or_insert_with(Instant::now).elapsed() > LOST_AFTER
                    });
                }
                let is_calm = found.is_some() && silent_since.is_empty();
                seen.send_replace(found.map(|(is_due, health)| (health, is_due)));
                tokio::time::sleep(if is_calm { LOOK_EVERY } else { LOOK_EVERY / 10 }).await;
            }
        });
        watch
    }

    /// What changes with each write is left out, so that the report does not.
    pub fn describe(&self, report: &mut Report) {
        let (health, is_due) = self.seen.borrow().clone().unzip();
        let steady =
            |it: EtcdHealth| EtcdHealth { size_bytes: it.size_bytes.next_multiple_of(1 << 20), in_use_bytes: 0, ..it };
        report.etcd = health.map(steady);
        report.defragment_due = is_due == Some(true) && self.defragmented.is_none_or(|when| when.elapsed() > REST);
    }

    pub fn defragment(&mut self, live: &Live) {
        // The lead may have moved to it since it asked.
        if !live.block_on(etcd::examine()).is_ok_and(|it| it.calls_for_defragmenting()) {
            return self.seen.send_modify(|seen| seen.iter_mut().for_each(|(_, is_due)| *is_due = false));
        }
        tracing::info!("defragmenting etcd");
        match live.block_on(etcd::defragment()) {
            Ok(health) => {
                tracing::info!("etcd's member now takes {} MiB", health.size_bytes >> 20);
                self.seen.send_replace(Some((EtcdHealth { lost_members: Default::default(), ..health }, false)));
            }
            Err(error) => tracing::error!("etcd was not defragmented: {error:#}"),
        }
        self.defragmented = Some(Instant::now());
    }
}
