//! What the workflows need from whatever supplies machines.

use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};
use ipnet::Ipv4Net;
use kubeplumb_clouds::Found;
use kubeplumb_spec::Spec;

use serde::{Deserialize, Serialize};

use crate::ssh::Inventory;
use crate::{CloudAccount, CloudRecord};

/// Receives one line as each slow step begins.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Machine {
    pub name: String,
    pub group: String,
    pub address: Ipv4Addr,
    /// Where the provider routes a range to the machine, its Node must have the same one.
    pub pod_cidr: Option<Ipv4Net>,
    /// False only for a machine that the provider can start.
    pub running: bool,
}

/// A machine that the spec names.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    pub name: String,
    pub group: String,
    /// It was seen not to be the node that has had its name, as after a new installation.
    pub is_bare: bool,
}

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

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(pub String);

/// Every method blocks. One that was killed part way finishes its work when called again.
pub trait Provider: Send + Sync {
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

    /// For each control-plane machine that the spec leads to, on record or not: its name, and a command as `command` gives.
    fn on_control_plane(&self, _argv: &[&str]) -> Result<Vec<(String, Command)>> {
        Ok(Vec::new())
    }

    /// Refuses, with every cause and fix, what cannot work here. Changes nothing.
    fn preflight(&self, spec: &Spec) -> Result<()>;

    /// The same for the machines that are about to join.
    fn check_new(&self, _spec: &Spec, _version: &str, _names: &[&str]) -> Result<()> {
        Ok(())
    }

    /// `None` where the spec only counts machines. Those in `down` are looked at afresh.
    fn listed(&self, _spec: &Spec, _down: &[&str]) -> Result<Option<Vec<Listed>>> {
        Ok(None)
    }

    /// The endpoint of a new cluster whose layout has none.
    fn default_endpoint(&self, _spec: &Spec) -> Result<String> {
        bail!("set `controlPlane.endpoint`")
    }

    /// The full version, such as `1.34.3`, that a new cluster gets.
    fn resolve_version(&self, spec: &Spec) -> Result<String>;

    /// Fills the cache with binaries and images. Makes no cluster.
    fn fetch(&self, spec: &Spec, version: &str, progress: Progress) -> Result<()>;

    /// Fetches, and brings up what the machines share: their network and the API endpoint.
    fn prepare(&self, spec: &Spec, version: &str, progress: Progress) -> Result<()>;

    /// In the order in which they were made.
    fn machines(&self) -> Result<Vec<Machine>>;

    /// Records a new machine and gives it its addresses, without starting it.
    fn create(&self, name: &str, group: &str) -> Result<Machine>;

    /// Records a listed machine that is already a node, and puts only kubeplumb's own program on it.
    fn adopt(&self, name: &str, _group: &str, _address: Ipv4Addr) -> Result<Machine> {
        bail!("{name} cannot be adopted: only the `ssh` provider's hosts can")
    }

    /// Returns once containerd answers and holds the cluster's images. Safe to call in parallel.
    fn start(&self, name: &str, progress: Progress) -> Result<()>;

    /// Loads an image archive, unless the machine already holds what is in it.
    fn load_images(&self, name: &str, archive: &Path) -> Result<()>;

    /// Readies a machine for another version's images, and returns a folder here with its kubeadm, kubelet and kubectl.
    fn offer(&self, name: &str, spec: &Spec, version: &str, progress: Progress) -> Result<PathBuf>;

    /// A command that runs `argv` as root on the machine, passing on its streams and exit status.
    fn command(&self, name: &str, argv: &[OsString]) -> Result<Command>;

    /// The `host:port` at which this machine reaches the nodes' `endpoint`; `None` while the cluster is stopped.
    fn reach_api(&self, endpoint: &str) -> Result<Option<String>>;

    /// Stops every process and keeps all data.
    fn stop(&self) -> Result<()>;

    /// After `Unreachable`, the machine is forgotten all the same.
    fn delete(&self, name: &str) -> Result<()>;

    /// Removes every machine, and all else that the provider made for this cluster.
    fn destroy(&self) -> Result<()>;
}
