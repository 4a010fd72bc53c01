//! What the command line asks of a machine outside the API, by running `kubeplumb node request` on it.
//!
//! A request is one line of JSON on standard input, since it may hold secrets. The answer is lines of `Reply`.
//! A file's bytes may follow either.

mod bootstrap;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::bootstrap::{BootstrapData, Prepare, Role, Takeover, shared_paths};
use crate::cloud::Platform;
use crate::{Bundle, Drift, EtcdHealth, Identity, Repair, Secrets, Trust, paths};

pub trait Request: Serialize {
    const NAME: &'static str;
    type Response: Serialize + DeserializeOwned;
}

#[derive(Serialize, Deserialize)]
pub enum Reply<T> {
    /// Comes first. A program that is too old for the request exits without it, and has done nothing.
    Accepted,
    Progress(String),
    Done(T),
}

/// The digests of staged programs, by their names.
pub type Staged = BTreeMap<String, String>;

macro_rules! requests {
    ($($name:ident => $response:ty,)*) => {
        #[derive(Deserialize)]
        #[allow(clippy::large_enum_variant, reason = "a process has only one")]
        pub enum Any { $($name($name),)* }

        $(impl Request for $name {
            const NAME: &'static str = stringify!($name);
            type Response = $response;
        })*
    };
}

requests! {
    Prepare => (),
    Settle => Settled,
    Identify => String,
    BootstrapData => (),
    Examine => Vec<String>,
    Adopt => (),
    Detach => (),
    Wipe => (),
    LackingFiles => BTreeSet<String>,
    StoreFile => (),
    PruneArtifacts => (),
    HasImages => bool,
    LoadImages => (),
    ReplaceAgent => (),
    RehearseUpgrade => (),
    RehearseRestore => (),
    AppliedBundle => Bundle,
    SnapshotEtcd => (),
    KeepBackup => (),
    KeepState => (),
    SetApiServers => (),
    RemoveEtcdMember => (),
    ExamineEtcd => EtcdHealth,
    CompactEtcd => (),
    DefragmentEtcd => EtcdHealth,
    DisarmEtcd => (),
    Diagnose => Diagnosis,
    Deliver => (),
    Renew => (),
    IsKubeletLockedOut => bool,
    IssueKubeletClient => String,
    InstallKubeletClient => (),
    InstallPrograms => (),
    KeepNewKeys => (),
}

/// Waits for a bootstrap that is still running, and undoes one that was cut short.
#[derive(Serialize, Deserialize)]
pub struct Settle {
    pub kubernetes: String,
}

#[derive(Serialize, Deserialize)]
pub struct Settled {
    pub has_joined: bool,
    /// The programs that the machine needs for that version of Kubernetes.
    pub lacks: Vec<String>,
}

/// For the `providerID` of the machine, which is to be the Node `name`.
#[derive(Serialize, Deserialize)]
pub struct Identify {
    pub platform: Platform,
    pub name: String,
}

/// For what stands in the way of adopting the node.
#[derive(Serialize, Deserialize)]
pub struct Examine(pub Takeover);

#[derive(Serialize, Deserialize)]
pub struct Adopt(pub Takeover);

#[derive(Serialize, Deserialize)]
pub struct Detach;

/// Makes a control-plane node bare for a restore, and installs these.
#[derive(Serialize, Deserialize)]
pub struct Wipe(pub Staged);

/// Where a machine keeps files under their digests.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Store {
    Staged,
    Artifacts,
}

impl Store {
    pub fn path(self, digest: &str) -> String {
        format!("{}/{digest}", if matches!(self, Self::Staged) { paths::STAGED } else { paths::ARTIFACTS })
    }
}

/// Which of these digests the store lacks. The others count as new again.
#[derive(Serialize, Deserialize)]
pub struct LackingFiles(pub Store, pub BTreeSet<String>);

/// The file with that digest follows.
#[derive(Serialize, Deserialize)]
pub struct StoreFile(pub Store, pub String);

#[derive(Serialize, Deserialize)]
pub struct PruneArtifacts {
    pub keep: BTreeSet<String>,
}

/// Whether containerd still holds all that the archive with this digest gave it.
#[derive(Serialize, Deserialize)]
pub struct HasImages(pub String);

/// The archive follows.
#[derive(Serialize, Deserialize)]
pub struct LoadImages {
    pub digest: String,
    /// As `ctr images import` gives them.
    pub names: Vec<String>,
}

/// For an agent that cannot read the cluster's releases, and so takes no turn. It names a staged program's digest.
#[derive(Serialize, Deserialize)]
pub struct ReplaceAgent(pub String);

#[derive(Serialize, Deserialize)]
pub struct RehearseUpgrade {
    pub bundle: Bundle,
    pub secrets: Secrets,
    /// It names the images, also for a worker.
    pub control_plane: Bundle,
    pub programs: Staged,
}

#[derive(Serialize, Deserialize)]
pub struct RehearseRestore {
    pub identity: Identity,
    pub bundle: Bundle,
    pub secrets: Secrets,
    /// The paths of the keys that the backup brings.
    pub files: Vec<String>,
    pub programs: Staged,
    /// The digest of the staged snapshot, on the one node that is to restore it.
    pub snapshot: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct AppliedBundle;

/// The snapshot follows the reply.
#[derive(Serialize, Deserialize)]
pub struct SnapshotEtcd;

/// The backup from before an upgrade follows.
#[derive(Serialize, Deserialize)]
pub struct KeepBackup;

/// A copy of the cluster's state, which only a machine with that owner keeps.
#[derive(Serialize, Deserialize)]
pub struct KeepState {
    pub owner: String,
    pub text: String,
}

#[derive(Serialize, Deserialize)]
pub struct RemoveEtcdMember {
    pub name: String,
    pub address: IpAddr,
}

/// For a node whose balancer knows none that is left.
#[derive(Serialize, Deserialize)]
pub struct SetApiServers(pub BTreeSet<IpAddr>);

/// For a control-plane node whose API is down.
#[derive(Serialize, Deserialize)]
pub struct Diagnose;

/// What the agent would report if it could.
#[derive(Serialize, Deserialize)]
pub struct Diagnosis {
    pub trust: Trust,
    pub bundle: Bundle,
    /// The agent is in the middle of a change, or of undoing one.
    pub is_changing: bool,
    /// The last release that failed, and why.
    pub failure: Option<(u64, String)>,
    /// Why etcd or the API server does not serve.
    pub outage: Option<String>,
    pub is_held: bool,
    pub edits: Vec<Drift>,
}

/// Applies a bundle while there is no API to bring it.
#[derive(Serialize, Deserialize)]
pub struct Deliver {
    pub release: u64,
    pub bundle: Bundle,
    pub secrets: Secrets,
    pub repair: Repair,
    pub timeout_seconds: u64,
}

/// The control plane's certificates.
#[derive(Serialize, Deserialize)]
pub struct Renew;

#[derive(Serialize, Deserialize)]
pub struct IsKubeletLockedOut;

/// For a kubeconfig in that node's name.
#[derive(Serialize, Deserialize)]
pub struct IssueKubeletClient(pub String);

#[derive(Serialize, Deserialize)]
pub struct InstallKubeletClient {
    pub kubeconfig: String,
}

#[derive(Serialize, Deserialize)]
pub struct ExamineEtcd;

/// Drops every old revision, on all members.
#[derive(Serialize, Deserialize)]
pub struct CompactEtcd;

/// This machine's member alone.
#[derive(Serialize, Deserialize)]
pub struct DefragmentEtcd;

/// Clears every member's alarm that it has reached its quota.
#[derive(Serialize, Deserialize)]
pub struct DisarmEtcd;

/// For a control-plane node. Nothing uses them until a signed release names their digest.
#[derive(Serialize, Deserialize)]
pub struct KeepNewKeys(pub crate::SecretValue);

/// Staged programs of a containerd, which go to a folder of their own.
#[derive(Serialize, Deserialize)]
pub struct InstallPrograms(pub Staged);
