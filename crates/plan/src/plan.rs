//! A plan, and what follows from it.

use std::collections::BTreeSet;

use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_protocol::{Repair, Signer};
use serde::Serialize;

use crate::{Action, Change, Desired, MachineChange, Observed, Replacement, Snapshot, Step, Successor};

/// Its JSON is what `plan -o json` prints. It holds no secret.
#[derive(Default, Serialize)]
pub struct Plan {
    /// The release that it starts from; 0 for a new cluster.
    pub release: u64,
    /// Whether it publishes the next one.
    pub publishes: bool,
    pub changes: Vec<Change>,
    pub machines: Vec<MachineChange>,
    /// Every outdated machine. `machines` has at most one of them with its successor, and later plans take the others.
    pub replacements: Vec<Replacement>,
    #[serde(skip)]
    pub successor: Option<Successor>,
    pub repairs: Vec<NodeRepair>,
    /// The nodes that it drains and reboots.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reboots: Vec<String>,
    /// The add-ons that it applies or removes.
    #[serde(rename = "addons")]
    pub add_ons: BTreeSet<String>,
    /// Add-ons' objects that may hold data, and that it deletes.
    pub deletions: BTreeSet<String>,
    /// Objects of add-ons that were edited or made by hand, and are replaced.
    pub overwrites: Vec<String>,
    /// kubeplumb's own objects in the API that are missing or changed, and are put back.
    pub reinstalls: Vec<String>,
    pub warnings: Vec<String>,
    pub steps: Vec<Step>,
    /// For the history.
    #[serde(skip)]
    pub summary: String,
    /// Its machines exist before they join, and stay when they leave.
    #[serde(skip)]
    pub has_hosts: bool,
    /// The cloud's scaling groups or user data are behind.
    #[serde(skip)]
    pub(crate) changes_cloud: bool,
    #[serde(skip)]
    pub upgrades: Upgrades,
    #[serde(skip)]
    pub agents: Agents,
    #[serde(skip)]
    pub desired: Desired,
    #[serde(skip)]
    pub observed: Observed,
}

#[derive(Debug, Clone, Serialize)]
pub struct NodeRepair {
    pub node: String,
    /// The hand edits that it replaces.
    pub overwrites: Vec<String>,
    pub restarts: Vec<String>,
    pub causes: Vec<String>,
    #[serde(skip)]
    pub(crate) repair: Repair,
}

/// The nodes that are behind.
#[derive(Default)]
pub struct Upgrades {
    pub kubernetes: Vec<String>,
    /// Those that get only another etcd.
    pub etcd: Vec<String>,
}

impl Upgrades {
    pub fn is_empty(&self) -> bool {
        self.kubernetes.is_empty() && self.etcd.is_empty()
    }

    pub fn includes(&self, node: &String) -> bool {
        self.kubernetes.contains(node) || self.etcd.contains(node)
    }
}

/// The nodes whose kubeplumb is older than this one.
#[derive(Default)]
pub struct Agents {
    pub by_release: Vec<String>,
    /// No release can bring it to these: the newest has failed, or they were away while releases got envelopes.
    pub direct: Vec<String>,
    pub(crate) are_all_that_changes: bool,
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        !self.publishes
            && self.agents.direct.is_empty()
            && self.machines.is_empty()
            && self.add_ons.is_empty()
            && self.observed.unamended.is_empty()
            && self.reinstalls.is_empty()
            && !self.changes_cloud
    }

    /// The release that the cluster ends at. New agents get one of their own, ahead of the spec's.
    pub fn last_release(&self) -> u64 {
        self.release + u64::from(!self.agents.by_release.is_empty()) + u64::from(self.publishes_spec())
    }

    pub(crate) fn publishes_spec(&self) -> bool {
        self.publishes && !self.agents.are_all_that_changes
    }

    /// The new machines that the command line must set up. A cloud's workers do that by themselves.
    pub fn to_join(&self) -> impl Iterator<Item = &MachineChange> {
        self.machines_to(Action::Create).filter(|it| self.observed.cloud.is_none() || it.group == CONTROL_PLANE)
    }

    pub fn names_to_join(&self) -> Vec<&str> {
        self.to_join().map(|machine| &*machine.name).collect()
    }

    /// What takes --allow-delete or --overwrite-drift.
    pub fn losses(&self) -> BTreeSet<String> {
        let deletions = self.machines_to(Action::Delete).map(|machine| format!("delete {}", machine.name));
        let deletions = deletions.chain(self.replacements.iter().map(|machine| format!("delete {}", machine.name)));
        let deletions = deletions.chain(self.deletions.iter().map(|object| format!("delete {object}")));
        deletions.chain(self.edits().into_iter().map(|edit| format!("replace {edit}"))).collect()
    }

    /// The hand edits that it replaces.
    pub fn edits(&self) -> Vec<String> {
        let edits =
            self.repairs.iter().flat_map(|on| on.overwrites.iter().map(|edit| format!("{edit} on {}", on.node)));
        edits.chain(self.overwrites.clone()).collect()
    }

    pub fn keeps(&self, node: &str) -> bool {
        self.machines_to(Action::Delete).all(|leaving| leaving.name != node)
    }

    pub fn machines_to(&self, action: Action) -> impl Iterator<Item = &MachineChange> {
        self.machines.iter().filter(move |machine| machine.action == action)
    }

    /// Whether its machine changes still fit the cluster. A cloud's workers come and go by themselves.
    pub fn still_has_its_nodes(&self, now: &Snapshot) -> bool {
        let Observed { snapshot, cloud, .. } = &self.observed;
        self.machines.is_empty() || cloud.is_some() || snapshot.reports().count() == now.reports().count()
    }

    /// Those that the cluster has afterwards.
    pub fn signers(&self) -> &BTreeSet<Signer> {
        self.desired.signers.as_ref().unwrap_or(&self.observed.snapshot.history.trust.signers)
    }

    pub fn revokes_signers(&self) -> bool {
        !self.signers().is_superset(&self.observed.snapshot.history.trust.signers)
    }
}
