//! The steps of a plan. Each can be done again, so a run that was cut short finishes by planning again.

use anyhow::Result;
use serde::Serialize;

/// Nodes and machines are given by name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Step {
    /// Has the cloud make what the settings name, and a new cluster's machines.
    EnsureInfra,
    /// Sets up the first node, and publishes the first release.
    Init,
    /// For what only the new cloud or cluster can tell. It ends the steps, and the new plan may lose nothing more.
    PlanAgain,
    ReinstallObjects,
    LoadImages(Vec<String>),
    /// A node whose removal was given up.
    Uncordon(String),
    /// To the balancers of workers that are down, which may have missed a change of the control plane.
    SendApiServers(Vec<String>),
    ShareCloudFacts,
    ShareState,
    /// What a cloud's new workers fetch goes to each control-plane machine but these, which are still bare.
    UploadArtifacts {
        except: Vec<String>,
    },
    /// Outside any release.
    ReplaceAgents(Vec<String>),
    /// By a release of their own, which it awaits.
    UpgradeAgents(Vec<String>),
    /// containerd and runc, into a folder that nothing uses yet.
    BringRuntime(Vec<String>),
    RehearseUpgrade(Vec<String>),
    Backup,
    /// So that etcd holds each as the API servers now write it.
    RewriteSecrets,
    Rotate(RotationStep),
    Publish(u64),
    /// Takes the API's roles from former signers. The command's own kubeconfig may be one's, so that goes last.
    UnbindSigners {
        is_last: bool,
    },
    AwaitRollout(u64),
    RecordVersion,
    /// Drains the node, and takes it out of the API and etcd. One that is in a new one's way goes after a halt too.
    Retire {
        node: String,
        is_in_the_way: bool,
    },
    DeleteMachine {
        node: String,
        is_in_the_way: bool,
    },
    /// Of a cloud's control plane.
    CreateMachines(Vec<String>),
    Join(Vec<String>),
    /// Brings the cloud's scaling groups and their user data up to date.
    EnsureGroups,
    /// Gives the group one machine more, for an outdated one.
    AddSuccessor(String),
    AwaitWorkers,
    /// It halts unless all the nodes that stay are proved and take pods.
    ProveSuccessors,
    /// Awaits their readiness too, and puts back one that does not get there.
    ApplyAddOns(Vec<String>),
    /// The same for the spec's changes to kube-proxy and CoreDNS.
    Amend,
    PruneArtifacts,
    Verify,
    /// Only a node that is proved takes pods, so this follows the proof.
    SpreadDns,
}

/// What comes between a rotation's releases.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum RotationStep {
    /// To the control plane's disks, outside the API.
    SendKeys,
    /// Puts what the nodes now trust in the signed state and in `cluster-info`.
    ShareAuthority,
    /// Those that Secrets hold, which no kubelet replaces.
    ReissueTokens,
    AwaitTokenReload,
    RevokeJoinTokens,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum StepOutcome {
    Done,
    /// The spec's release halted, a machine could not join yet, or an add-on failed.
    Halted,
    /// The agents' release halted, so the spec's is not published.
    Abandoned,
}

impl Step {
    /// Whether no other operator may act meanwhile.
    pub fn needs_lock(&self) -> bool {
        use Step::*;
        let only_adds =
            matches!(self, LoadImages(_) | Uncordon(_) | SendApiServers(_) | UploadArtifacts { .. } | ReinstallObjects);
        !only_adds && !matches!(self, PlanAgain | UnbindSigners { .. } | AwaitRollout(_) | Verify | SpreadDns)
    }

    /// Completes "it is still ...".
    pub fn doing(&self) -> &'static str {
        use Step::*;
        match self {
            EnsureInfra | CreateMachines(_) | AddSuccessor(_) | EnsureGroups | ShareCloudFacts => {
                "waiting for the cloud"
            }
            Init => "setting up the first node",
            PlanAgain => "waiting for the first reports",
            LoadImages(_) | BringRuntime(_) | UploadArtifacts { .. } | PruneArtifacts => "copying programs and images",
            ReplaceAgents(_) | UpgradeAgents(_) => "replacing kubeplumb on the nodes",
            SendApiServers(_) => "trying the nodes that are down",
            RewriteSecrets => "rewriting the Secrets",
            Rotate(_) => "preparing the next stage",
            ApplyAddOns(_) | Amend => "waiting for the add-ons",
            RehearseUpgrade(_) | Backup => "preparing the upgrade",
            AwaitRollout(_) => "waiting for the rollout",
            Retire { .. } | DeleteMachine { .. } => "removing nodes",
            Join(_) | AwaitWorkers => "adding nodes",
            ProveSuccessors | Verify => "waiting for the proof and the trial pods",
            ReinstallObjects
            | Uncordon(_)
            | ShareState
            | Publish(_)
            | UnbindSigners { .. }
            | RecordVersion
            | SpreadDns => "writing to the cluster",
        }
    }

    /// The worst outcome that it still follows.
    fn tolerates(&self) -> StepOutcome {
        use Step::*;
        match self {
            Verify => StepOutcome::Abandoned,
            Retire { is_in_the_way: true, .. } | DeleteMachine { is_in_the_way: true, .. } => StepOutcome::Halted,
            // A new control-plane node may be what mends the cluster.
            CreateMachines(_) | Join(_) | ShareState | UnbindSigners { .. } => StepOutcome::Halted,
            // A new group's workers could not join, and those that leave would have nowhere to send their pods.
            _ => StepOutcome::Done,
        }
    }
}

/// Performs the steps in order, but for those that an earlier one's outcome rules out.
pub fn run<E>(steps: &[Step], mut perform: impl FnMut(&Step) -> Result<StepOutcome, E>) -> Result<(), E> {
    let follow =
        |worst: StepOutcome, step: &Step| Ok(if worst <= step.tolerates() { worst.max(perform(step)?) } else { worst });
    steps.iter().try_fold(StepOutcome::Done, follow).map(drop)
}
