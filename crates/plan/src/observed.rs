//! All that a plan knows of the cluster and its machines. For a new cluster, most of it is empty.

use std::collections::{BTreeMap, BTreeSet};

use kubeplumb_clouds::{Comparison, InfraStatus, Inspection};
use kubeplumb_cluster::join_token::Tokens;
use kubeplumb_cluster::{NodeInfo, Proof, ReleaseHistory, Report};
use kubeplumb_infra::{Listed, Machine};

#[derive(Default)]
pub struct Observed {
    pub snapshot: Snapshot,
    /// By node. One whose agent did not answer has none.
    pub proofs: BTreeMap<String, Proof>,
    /// The parts of the cluster that do not work.
    pub faults: Vec<String>,
    /// kubeplumb's own objects in the API that are missing or changed.
    pub missing_objects: Vec<String>,
    /// For each add-on, how its objects differ from what was applied, or that kubeplumb did not make them.
    pub add_on_edits: BTreeMap<String, Vec<String>>,
    /// kubeadm's add-ons that are not as the spec amends them, each with whether a person has made them so.
    pub unamended: Vec<(&'static str, bool)>,
    /// By node.
    pub etcd_images: BTreeMap<String, String>,
    /// The version and the fixed settings, as the cluster's state has them.
    pub recorded: Option<BTreeMap<String, String>>,
    /// The API lacks the newest state.
    pub owes_state: bool,
    /// `None` where only the API is in reach.
    pub machines: Option<Machines>,
    /// `None` unless a cloud makes the machines, and was asked.
    pub cloud: Option<Cloud>,
    /// The first node has yet to be set up.
    pub is_new: bool,
}

/// The cluster's API at one moment.
#[derive(Default)]
pub struct Snapshot {
    pub nodes: Vec<NodeInfo>,
    pub history: ReleaseHistory,
}

#[derive(Default)]
pub struct Machines {
    /// The oldest first.
    pub present: Vec<Machine>,
    /// `None` where the spec only counts machines.
    pub listed: Option<Vec<Listed>>,
    /// `None` unless a cloud makes them.
    pub in_cloud: Option<InfraStatus>,
    /// A cloud's control-plane machines that etcd may count on. The cloud and the API both forget one that is lost.
    pub in_etcd: BTreeSet<String>,
    /// A cloud's machines that are not as their groups' new ones would be, the oldest first.
    pub outdated: Vec<Inspection>,
    /// The outdated workers that have no report, and say themselves that they have joined.
    pub once_joined: BTreeSet<String>,
    /// Of the control-plane machines that are to leave.
    pub unreachable: BTreeSet<String>,
}

#[derive(Default)]
pub struct Cloud {
    /// For each group of workers. A new group's has just been drawn.
    pub tokens: Tokens,
    /// The API has one that has been replaced, or is for a group that has left the spec.
    pub has_spare_token: bool,
    /// Between what new machines should get and what they would.
    pub differences: Vec<Comparison>,
    /// The operator has not allowed machines to be replaced.
    pub keeps_outdated: bool,
    /// What the plan warns of.
    pub cautions: Vec<String>,
}

impl Snapshot {
    /// The release that the next one follows.
    pub fn last_release(&self) -> u64 {
        // After a restore the nodes have seen releases that etcd has not. A node could lie, so there is a limit.
        let sequence = self.history.trust.sequence;
        self.reports().map(|it| it.trust.sequence).filter(|seen| *seen < sequence + 100_000).fold(sequence, Ord::max)
    }

    pub fn reports(&self) -> impl Iterator<Item = &Report> + Clone {
        self.nodes.iter().flat_map(|node| &node.report)
    }
}
