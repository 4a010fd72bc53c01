//! Refuses a plan that the nodes which are there cannot carry out.

use anyhow::{Result, ensure};
use kubeplumb_cluster::Proof;
use kubeplumb_protocol::change::differing;
use kubeplumb_protocol::{Bundle, Probe};

use crate::{ENDPOINT, Observed, Plan};

const REJOIN: &str = "take the host out of the spec, apply, and put it back";

impl Plan {
    pub fn check_feasible(&self) -> Result<()> {
        let Observed { snapshot, proofs, machines, .. } = &self.observed;
        let mut problems = Vec::new();
        for node in &snapshot.nodes {
            if let Some((proof, group)) = proofs.get(&node.name).zip(self.desired.groups.get(&node.group)) {
                let lacking = group.bundle.settings.iter().filter_map(|(name, setting)| {
                    Some(format!("{}: {name} {}", node.name, lack(&setting.probe, &setting.declared, proof)?))
                });
                problems.extend(lacking);
            }
            let runs = node.report.as_ref().and_then(|report| snapshot.history.bundle_named(&report.bundle).ok());
            if let Some((runs, group)) = runs.zip(self.desired.groups.get(&node.group)) {
                let moved = differing(&runs.settings, &group.bundle.settings)
                    .filter(|(name, ..)| name.starts_with(Bundle::DATA_FOLDERS) && self.keeps(&node.name));
                problems.extend(moved.map(|(name, ..)| {
                    format!("{}: {name} is set up only as a machine joins: put its pods on a new one", node.name)
                }));
            }
        }
        let endpoint = self.desired.fixed.get(ENDPOINT).and_then(|endpoint| endpoint.split(':').next());
        for machine in machines.iter().flat_map(|it| &it.present).filter(|machine| !self.keeps(&machine.name)) {
            if endpoint.is_some_and(|host| host == machine.address.to_string() || host == machine.name) {
                problems
                    .push(format!("{} cannot leave: it is the cluster's endpoint, which cannot change", machine.name));
            }
        }
        problems.extend(self.rotation_obstacle());
        ensure!(problems.is_empty(), "nothing was changed:\n  {}", problems.join("\n  "));
        Ok(())
    }
}

fn lack(probe: &Probe, declared: &serde_json::Value, proof: &Proof) -> Option<String> {
    match probe {
        Probe::EmptyDirQuota { .. } => Some(format!(
            "cannot be enforced: {}. Give the group an empty device as `machine.dataVolume`; then {REJOIN}",
            proof.quota_obstacle.as_ref()?
        )),
        Probe::DataVolume if proof.data_volume.as_deref() != declared.as_str() => {
            Some(format!("is set up only as a host joins: {REJOIN}"))
        }
        _ => None,
    }
}
