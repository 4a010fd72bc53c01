//! What the workflows need from whatever supplies machines.

use std::net::SocketAddr;

use anyhow::{Result, bail};
use kubeplumb_clouds::Found;
use kubeplumb_spec::Spec;
use serde::{Deserialize, Serialize};

use crate::inventory::Inventory;
use crate::{CloudAccount, CloudRecord, Host, Listed, Machine, Progress};

/// Stands for the endpoint until the cloud has made it.
pub const NO_ENDPOINT_YET: &str = "made-by-the-cloud.invalid:6443";

/// What another operator must know to manage the machines. It holds no secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InfraState {
    pub(crate) hosts: Option<Inventory>,
    pub(crate) cloud: Option<CloudRecord>,
}

impl InfraState {
    /// How the owner file of each of its machines starts.
    pub fn owner(&self) -> Option<&str> {
        self.hosts.as_ref().map(|hosts| &*hosts.id).or(self.cloud.as_ref().map(|cloud| &*cloud.owner))
    }
}

/// Every method blocks. One that was killed part way finishes its work when called again.
pub trait Infra: Send + Sync {
    /// The cloud that its machines are on.
    fn account(&self) -> Option<&CloudAccount> {
        None
    }

    /// `None` for machines that exist only in this home.
    fn state(&self) -> Result<Option<InfraState>> {
        Ok(None)
    }

    /// Replaces what this home has on record. `found` is the private part of a cloud's record.
    fn set_state(&self, _state: &InfraState, _found: &Found) -> Result<()> {
        Ok(())
    }

    /// In the order in which they were made.
    fn machines(&self) -> Result<Vec<Machine>>;

    /// `None` where the spec only counts machines. Those in `down` are looked at afresh.
    fn listed(&self, _down: &[&str]) -> Result<Option<Vec<Listed>>> {
        Ok(None)
    }

    /// Refuses, with every cause and fix, what this machine cannot do for the spec. Changes nothing.
    fn preflight(&self, _spec: &Spec) -> Result<()> {
        Ok(())
    }

    /// The same for the machines that are about to join.
    fn check_new(&self, _version: &str, _names: &[&str]) -> Result<()> {
        Ok(())
    }

    /// The endpoint of a new or adopted cluster whose layout has none.
    fn default_endpoint(&self, _version: &str, _is_adopted: bool) -> Result<String> {
        Ok(NO_ENDPOINT_YET.into())
    }

    /// Brings up what the machines share here: their network and the way to the API.
    fn ensure(&self, _spec: &Spec, _version: &str, _progress: Progress) -> Result<()> {
        Ok(())
    }

    /// Records a new machine and gives it its addresses, without starting it.
    fn create(&self, name: &str, group: &str) -> Result<Machine>;

    /// Puts only kubeplumb's own program on a recorded machine that is already a node.
    fn adopt(&self, name: &str) -> Result<()> {
        bail!("{name} cannot be adopted: only the `ssh` provider's hosts can")
    }

    /// Returns once kubeplumb and containerd answer on the machine. Safe to call in parallel.
    fn start(&self, name: &str, progress: Progress) -> Result<()>;

    fn connect(&self, name: &str) -> Result<Host>;

    /// Each control-plane machine that the spec leads to, on record or not.
    fn connect_control_plane(&self) -> Result<Vec<Host>> {
        Ok(Vec::new())
    }

    /// The `host:port` at which this machine reaches the nodes' `endpoint`; `None` while the cluster is stopped.
    fn reach_api(&self, endpoint: &str) -> Result<Option<String>>;

    /// An address on loopback that leads to any control-plane machine whose API is ready, until this command ends.
    fn balance(&self) -> Result<SocketAddr> {
        bail!("only the `ssh` provider's hosts go without a load balancer")
    }

    /// Stops every process and keeps all data.
    fn stop(&self) -> Result<()> {
        bail!("only a `local` cluster can be stopped")
    }

    /// After `Unreachable`, the machine is forgotten all the same.
    fn delete(&self, name: &str) -> Result<()>;

    /// Removes every machine, and all else that was made for this cluster.
    fn destroy(&self, progress: Progress) -> Result<()>;
}
