//! How one member of etcd is, and what it sees of the others.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub const NO_SPACE: &str = "etcd has reached its quota, and the cluster takes no writes. Delete what has filled it, \
    which still works, and run `kubeplumb defragment`. `controlPlane.etcd.flags.quota-backend-bytes` can then be raised";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EtcdHealth {
    /// Of its file, which is what counts against the quota.
    pub size_bytes: u64,
    pub in_use_bytes: u64,
    pub quota_bytes: u64,
    pub is_leader: bool,
    /// `NOSPACE` or `CORRUPT`.
    pub alarms: BTreeSet<String>,
    /// Those that do not answer it.
    pub lost_members: BTreeSet<String>,
}

impl EtcdHealth {
    pub fn is_nearly_full(&self) -> bool {
        self.size_bytes > self.quota_bytes / 10 * 8
    }

    /// A member answers nothing while it is defragmented, so that must gain much, or be needed.
    pub fn is_fragmented(&self) -> bool {
        let free = self.size_bytes.saturating_sub(self.in_use_bytes);
        free > self.in_use_bytes.max(self.quota_bytes / 20) || self.is_nearly_full() && free > self.quota_bytes / 10
    }

    pub fn faults(&self) -> impl Iterator<Item = String> {
        let alarms = self.alarms.iter().map(|alarm| match &**alarm {
            "NOSPACE" => NO_SPACE.into(),
            other => format!("etcd has the alarm {other}: replace the member that its log names, or restore a backup"),
        });
        let lost = |name| format!("etcd's member {name} does not answer: bring its machine back, or replace it");
        alarms.chain(self.lost_members.iter().map(lost))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defragmenting_pays_when_it_halves_a_large_file_or_leaves_the_quota() {
        let pays = |size: u64, in_use: u64| {
            let (size_bytes, in_use_bytes, quota_bytes) = (size << 20, in_use << 20, 2 << 30);
            EtcdHealth { size_bytes, in_use_bytes, quota_bytes, ..EtcdHealth::default() }.is_fragmented()
        };
        assert!(pays(400, 150) && pays(1800, 1500));
        assert!(!pays(60, 5) && !pays(400, 250) && !pays(1800, 1700));
    }
}
