//! Which hosts are this cluster's.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kubeplumb_protocol::format::Document;
use kubeplumb_spec::SshAddress;
use serde::{Deserialize, Serialize};

use crate::Machine;
use crate::run::{self, if_found};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Inventory {
    /// Written on each host, so that no other cluster's is ever reset.
    pub id: String,
    /// The oldest first.
    pub members: Vec<Member>,
}

impl Document for Inventory {
    const NAME: &'static str = "list of hosts";
    const FORMAT: u32 = 1;
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Member {
    pub name: String,
    pub group: String,
    pub ssh: String,
    pub node_ip: Ipv4Addr,
}

impl Member {
    pub fn address(&self) -> Result<SshAddress> {
        SshAddress::parse(&self.ssh).with_context(|| format!("the record of {} is damaged", self.name))
    }

    pub fn machine(&self) -> Machine {
        Machine {
            name: self.name.clone(),
            group: self.group.clone(),
            address: self.node_ip,
            pod_cidr: None,
            running: true,
        }
    }
}

impl Inventory {
    pub fn load(folder: &Path) -> Result<Self> {
        let Some(text) = if_found(fs_err::read_to_string(file(folder)))? else { return Ok(Self::default()) };
        Self::decode(&text).with_context(|| file(folder).display().to_string())
    }

    pub fn update(folder: &Path, change: impl FnOnce(&mut Vec<Member>)) -> Result<()> {
        fs_err::create_dir_all(folder)?;
        let _lock = run::lock(folder)?;
        let mut inventory = Self::load(folder)?;
        if inventory.id.is_empty() {
            inventory.id = fs_err::read_to_string("/proc/sys/kernel/random/uuid")?.trim().into();
        }
        change(&mut inventory.members);
        inventory.save(folder)
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        fs_err::create_dir_all(folder)?;
        run::replace(&file(folder), self.encode().as_bytes())
    }

    pub fn named(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.name == name)
    }

    pub fn at(&self, address: &SshAddress) -> Option<&Member> {
        self.members.iter().find(|member| member.address().is_ok_and(|known| known.is_same_place(address)))
    }

    /// What a host of this cluster has in its owner file.
    pub fn mark(&self, name: &str) -> String {
        format!("{} {name}", self.id)
    }

    /// The name in a mark of this cluster's.
    pub fn marked<'a>(&self, mark: &'a str) -> Option<&'a str> {
        mark.split_once(' ').filter(|(id, _)| *id == self.id).map(|(_, name)| name)
    }
}

fn file(folder: &Path) -> PathBuf {
    folder.join("hosts.json")
}
