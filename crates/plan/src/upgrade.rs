//! Which nodes get a new Kubernetes or etcd.

use std::collections::BTreeMap;

use anyhow::Result;
use kubeplumb_cluster::Report;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_spec::Spec;
use kubeplumb_syntax::Diagnostic;

use crate::plan::Upgrades;
use crate::{InvalidSpec, Plan, Snapshot, VERSION, version};

impl Plan {
    pub(crate) fn add_upgrades(&mut self, spec: &Spec) -> Result<(), InvalidSpec> {
        let (Snapshot { nodes, history }, wanted) = (&self.observed.snapshot, self.desired.version());
        if let Some((message, help)) = version::refusal(wanted, nodes) {
            return Err(InvalidSpec(vec![Diagnostic::error(
                "version-step",
                spec.declared[VERSION].clone(),
                message,
                help,
            )]));
        }
        let (mut bundles, mut upgrades) = (BTreeMap::new(), Upgrades::default());
        for node in nodes.iter().filter(|node| self.keeps(&node.name)) {
            let Some(Report { bundle, kubernetes, .. }) = &node.report else { continue };
            // A node that was upgraded by hand still has the old bundle.
            let bundle = bundles.entry(bundle).or_insert_with(|| history.bundle_named(bundle).unwrap_or_default());
            if bundle.version().unwrap_or(kubernetes) != wanted {
                upgrades.kubernetes.push(node.name.clone());
            } else if bundle.is_control_plane()
                && bundle.etcd_tag() != self.desired.groups[CONTROL_PLANE].bundle.etcd_tag()
            {
                upgrades.etcd.push(node.name.clone());
            }
        }
        self.publishes |= !upgrades.is_empty();
        self.upgrades = upgrades;
        Ok(())
    }
}
