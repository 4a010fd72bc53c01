//! The schedule of backups, the maintenance window, and the reboots that an operator asks for.

use std::collections::BTreeMap;

use kubeplumb_protocol::Repair;
use kubeplumb_protocol::change::differing;
use kubeplumb_protocol::upkeep::{Backups, Upkeep};
use kubeplumb_spec::Spec;

use crate::{Change, Plan, Snapshot};

impl Plan {
    /// Without a spec, the cluster keeps what it has.
    pub(crate) fn add_upkeep(&mut self, spec: Option<&Spec>) {
        let present = self.observed.snapshot.history.newest().map(|release| &release.upkeep);
        let Some(spec) = spec else {
            self.desired.upkeep = present.cloned().unwrap_or_default();
            return;
        };
        let unasked = present.is_none_or(|it| it.backups.is_some()).then(Backups::default);
        if spec.backups.is_none() && unasked.is_none() {
            self.warnings.push("this cluster takes no backups by itself; `backups: true` has it take them".into());
        }
        let wanted = Upkeep { backups: spec.backups.clone().unwrap_or(unasked), maintenance: spec.maintenance.clone() };
        // A new cluster's plan shows what differs from the defaults, such as where its backups go.
        let before = present.cloned().unwrap_or(Upkeep { backups: Some(Backups::default()), ..Upkeep::default() });
        for (name, from, to) in differing(&before.settings(), &wanted.settings()) {
            let from = from.filter(|_| present.is_some() || to.is_none());
            self.changes.extend(Change::of_cluster(name, from.cloned(), to.cloned()));
        }
        self.desired.upkeep = wanted;
    }

    /// A release that asks for these already is followed to its end, and not replaced.
    pub(crate) fn add_reboots(&mut self) {
        let Snapshot { nodes, history } = &self.observed.snapshot;
        for (node, boot) in nodes.iter().filter_map(|node| Some((node, self.desired.reboots.get(&node.name)?))) {
            let asked = history.newest().and_then(|release| release.repairs.get(&node.name)?.reboot.as_ref());
            self.publishes |= asked != Some(boot);
            self.reboots.extend((node.boot() == Some(boot)).then(|| node.name.clone()));
        }
    }

    pub(crate) fn repairs_and_reboots(&self) -> BTreeMap<String, Repair> {
        let mut all = BTreeMap::from_iter(self.repairs.iter().map(|it| (it.node.clone(), it.repair.clone())));
        for (node, boot) in &self.desired.reboots {
            all.entry(node.clone()).or_default().reboot = Some(boot.clone());
        }
        all
    }
}
