//! What kubeplumb asks of a cloud. The cloud keeps the state: every answer is read from it afresh.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use anyhow::Result;
use serde_json::Value;

use crate::{ConfigKey, Found};

/// Receives one line as each slow step begins.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);

/// The name under which `compare` gives a digest of a group's user data.
pub const USER_DATA: &str = "machine.userData";

/// The machines that a cluster should have, beside what its spec says of each group's `Order`.
#[derive(Clone, Default)]
pub struct InfraSpec {
    /// By name. Each is a server of its own, and they are spread over the group's zones.
    pub control_plane: Vec<String>,
    /// A shell script by group. A group of workers that has none is not yet to be made, or is left as it is.
    pub user_data: BTreeMap<String, String>,
    /// The zone of a new control-plane machine that must not simply go to the emptiest.
    pub placed: BTreeMap<String, String>,
}

/// What the cloud holds of a cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct InfraStatus {
    /// `None` until it has been made.
    pub endpoint: Option<Endpoint>,
    /// The oldest first. Those that are being deleted are left out.
    pub instances: Vec<Instance>,
    /// The size that each scaling group is set to, also for a group that has left the spec.
    pub sizes: BTreeMap<String, u32>,
    /// A change was cut short, is still under way or has failed, so `build` is owed.
    pub is_unfinished: bool,
    /// The endpoint is a machine's own address, so the control plane has room for no second one.
    pub lacks_balancer: bool,
}

/// Each is `host:6443`, and lasts as long as the cluster.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint {
    /// For the nodes, the control plane's own included.
    pub inside: String,
    pub outside: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instance {
    /// Its Node's name. On EC2 a worker's suffix is its instance ID without `i-`; elsewhere this is the server's name.
    pub name: String,
    pub group: String,
    pub id: String,
    /// `None` only while it is being made.
    pub private: Option<Ipv4Addr>,
    /// Where the operator reaches a control-plane machine's ssh.
    pub public: Option<Ipv4Addr>,
}

/// One setting as the spec asks for it, with names resolved, and as the cloud reports it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Comparison {
    /// Empty for a key of the provider.
    pub group: String,
    /// Such as `machine.type`, `zones`, `autoscale.max` or `provider.aws.allowFrom`.
    pub setting: String,
    pub wanted: Option<String>,
    pub found: Option<String>,
}

/// What one machine runs on, beside what its group asks for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Inspection {
    pub name: String,
    pub group: String,
    pub zone: String,
    pub settings: Vec<Comparison>,
}

impl Inspection {
    pub fn differences(&self) -> impl Iterator<Item = &Comparison> {
        self.settings.iter().filter(|it| it.wanted != it.found)
    }
}

/// One cluster on one cloud. Every method blocks, and one that was killed part way finishes when called again.
///
/// Making a driver does no I/O. It is given the spec, the `owner` mark that tells this cluster's resources from those
/// of another with the same name, and what has been `Found` so far. It refuses credentials that lead to another
/// account or project than that has.
pub trait Driver: Send + Sync {
    /// Does no I/O.
    fn config(&self, found: &Found) -> Vec<ConfigKey>;

    /// Adds what can be told without changing anything, and drops what no longer holds.
    /// Only a cloud whose config has IDs in it needs credentials for this.
    fn find(&self) -> Result<Found>;

    /// The same, after making the cluster's own credential if it has none. It also notes the account.
    fn complete(&self) -> Result<Found>;

    /// What `build` would send for a new cluster, as one document. It needs credentials only where `find` does.
    fn template(&self, infra_spec: &InfraSpec) -> Result<Value>;

    /// Resolves every name, and refuses with every cause what cannot be built. Changes nothing.
    fn check(&self) -> Result<()>;

    /// Empty where nothing has been made.
    fn survey(&self) -> Result<InfraStatus>;

    /// Every setting that the cloud holds, as new machines would get it.
    fn compare(&self, infra_spec: &InfraSpec) -> Result<Vec<Comparison>>;

    /// Each machine of a group in the spec, the oldest first.
    fn inspect(&self) -> Result<Vec<Inspection>>;

    /// What is less safe than it could be, and takes a step of the operator's. One sentence each.
    fn cautions(&self) -> Result<Vec<String>>;

    /// Makes what is missing, changes what new machines get, and waits until the cloud is done.
    ///
    /// It never ends, replaces or rebuilds a machine. A group grows to its `count`; an autoscaled one starts at that,
    /// and afterwards only grows to its `min`. A group above its `max` keeps its size, and its bound waits for it.
    /// A scaling group that has left the spec stays as it is until it is empty, and then goes.
    fn build(&self, infra_spec: &InfraSpec, progress: Progress) -> Result<()>;

    /// Ends exactly this machine, with its disks and addresses. Its group gets no other in its place.
    fn remove(&self, instance: &Instance, progress: Progress) -> Result<()>;

    /// The load balancers and volumes that the cluster's workloads have made, which `destroy` leaves. One line each.
    fn survivors(&self) -> Result<Vec<String>>;

    /// Removes all that `build` and `complete` made, and nothing that was there before.
    fn destroy(&self, progress: Progress) -> Result<()>;
}

/// A list that cannot be had must not stop `destroy`.
pub(crate) fn survivors_if_known(what: &str, asked: Result<Vec<String>>) -> Vec<String> {
    asked.unwrap_or_else(|error| vec![format!("any {what}, which could not be listed: {error}")])
}

/// What the cloud holds under this cluster's name bears another mark. It may be this cluster, made from another home.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct OtherOwner {
    pub owner: Option<String>,
    pub(crate) message: String,
}
