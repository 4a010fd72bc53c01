//! The record of one cluster's machines, and the folder that holds it.

use std::fs::File;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ipnet::{Ipv4Net, Ipv6Net};
use kubeplumb_spec::{Ipv6Ranges, Plugin, Spec};
use serde::{Deserialize, Serialize};

use super::cache::Layers;
use super::daemon::Daemon;
use super::layout::HUB;
use crate::node_binary;
use crate::run::{self, if_found};

/// The addresses below the first machine's belong to the hub and to the way out.
const FIRST_HOST: u8 = 10;
const POD_PREFIX: u8 = 24;

#[derive(Serialize, Deserialize)]
pub struct Cluster {
    pub settings: Settings,
    /// The gateway's port on the host; 0 until it has one.
    pub port: u16,
    pub members: Vec<Member>,
}

#[derive(Serialize, Deserialize)]
pub struct Settings {
    /// For new machines.
    pub version: String,
    pub layers: Layers,
    pub pod_cidr: Ipv4Net,
    pub service_cidr: Ipv4Net,
    /// Of pods and of Services.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ipv6: Option<(Ipv6Net, Ipv6Net)>,
    pub built_in_network: bool,
    pub egress: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub group: String,
    /// Decides the addresses. A deleted machine's slot is used again.
    pub slot: u8,
    /// What it was made from. An upgrade changes only the machine's own files.
    pub version: String,
    pub layers: Layers,
}

impl Settings {
    pub fn new(spec: &Spec, version: &str, layers: Layers) -> Self {
        Self {
            version: version.to_owned(),
            layers,
            pod_cidr: spec.network.pod_cidr,
            service_cidr: spec.network.service_cidr,
            ipv6: spec.network.ipv6.map(|it| (it.pods, it.services)),
            built_in_network: spec.network.plugin == Plugin::BuiltIn,
            egress: wants_egress(spec),
        }
    }
}

pub fn wants_egress(spec: &Spec) -> bool {
    matches!(spec.provider, kubeplumb_spec::Provider::Local { egress: true })
}

/// How many machines can each have an address and a range of pod addresses.
pub fn capacity(pod_cidr: Ipv4Net) -> usize {
    pod_cidr.subnets(POD_PREFIX).map_or(0, |ranges| ranges.take(usize::from(u8::MAX - FIRST_HOST)).count())
}

impl Member {
    pub fn address(&self) -> Ipv4Addr {
        let [a, b, c, _] = HUB.octets();
        Ipv4Addr::new(a, b, c, FIRST_HOST + self.slot)
    }
}

impl Cluster {
    pub fn member(&self, name: &str) -> Result<&Member> {
        self.members.iter().find(|member| member.name == name).with_context(|| {
            let names: Vec<&str> = self.members.iter().map(|member| member.name.as_str()).collect();
            format!("the cluster has no machine `{name}`; it has: {}", names.join(", "))
        })
    }

    pub fn pod_range(&self, member: &Member) -> Result<Ipv4Net> {
        let range = self.settings.pod_cidr.subnets(POD_PREFIX)?.nth(member.slot.into());
        range.with_context(|| format!("network.podCIDR has no /{POD_PREFIX} for {}", member.name))
    }

    pub fn ipv6_pod_range(&self, member: &Member) -> Option<Ipv6Net> {
        self.settings.ipv6?.0.subnets(Ipv6Ranges::NODE_MASK).ok()?.nth(member.slot.into())
    }

    pub fn pod_ranges(&self, member: &Member) -> Result<Vec<String>> {
        let ipv6 = self.ipv6_pod_range(member).map(|range| range.to_string());
        Ok([self.pod_range(member)?.to_string()].into_iter().chain(ipv6).collect())
    }

    pub fn add(&mut self, name: &str, group: &str) -> Result<Member> {
        if let Ok(member) = self.member(name) {
            ensure!(member.group == group, "machine `{name}` already belongs to group `{}`", member.group);
            return Ok(member.clone());
        }
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        ensure!(
            (1..=63).contains(&name.len()) && name.chars().all(allowed) && name.trim_matches('-') == name,
            "`{name}` cannot be a host name: use up to 63 lower-case letters, digits and inner dashes"
        );
        let capacity = capacity(self.settings.pod_cidr);
        let slot = (0..=u8::MAX).take(capacity).find(|&slot| self.members.iter().all(|member| member.slot != slot));
        let slot = slot.with_context(|| format!("the cluster's networks have room for only {capacity} machines"))?;
        let Settings { version, layers, .. } = &self.settings;
        let member = Member {
            name: name.to_owned(),
            group: group.to_owned(),
            slot,
            version: version.clone(),
            layers: layers.clone(),
        };
        self.members.push(member.clone());
        Ok(member)
    }
}

#[derive(Clone)]
pub struct State {
    root: PathBuf,
}

impl State {
    pub fn at(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn create(&self) -> Result<()> {
        fs_err::create_dir_all(&self.root)?;
        Ok(run::set_mode(&self.root, 0o700)?)
    }

    pub fn remove(&self) -> Result<()> {
        // The record goes first, so that a half-removed cluster cannot be started.
        if_found(fs_err::remove_file(self.record()))?;
        if_found(fs_err::remove_dir_all(&self.root))?;
        Ok(())
    }

    /// Guards changes to the record, and the start of what the machines share.
    pub fn lock(&self) -> Result<File> {
        run::lock(&self.root)
    }

    pub fn record(&self) -> PathBuf {
        self.root.join("cluster.json")
    }

    pub fn load(&self) -> Result<Option<Cluster>> {
        let bytes = if_found(fs_err::read(self.record()))?;
        let cluster = bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose();
        cluster.with_context(|| format!("{} is damaged", self.record().display()))
    }

    pub fn cluster(&self) -> Result<Cluster> {
        self.load()?.with_context(|| format!("{} holds no cluster: run `kubeplumb apply`", self.root.display()))
    }

    pub fn save(&self, cluster: &Cluster) -> Result<()> {
        run::replace(&self.record(), &serde_json::to_vec_pretty(cluster)?)
    }

    pub fn gateway(&self) -> Daemon {
        Daemon::at(self.root.join("gateway"))
    }

    pub fn egress(&self) -> Daemon {
        Daemon::at(self.root.join("egress"))
    }

    pub fn machine_folder(&self, name: &str) -> PathBuf {
        self.root.join("machines").join(name)
    }

    /// Unlike the record, this cannot be damaged, so `destroy` relies on it.
    pub fn machine_folders(&self) -> Result<Vec<String>> {
        let entries = if_found(fs_err::read_dir(self.root.join("machines")))?.into_iter().flatten();
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    pub fn program_folder(&self) -> PathBuf {
        self.root.join("bin")
    }

    /// The copy of kubeplumb that the daemons run.
    pub fn program(&self) -> PathBuf {
        self.program_folder().join("kubeplumb")
    }

    /// New nodes take theirs from the same folder.
    pub fn refresh_program(&self) -> Result<()> {
        let stamp = |metadata: std::fs::Metadata| (metadata.len(), metadata.modified().ok());
        for (name, source) in [("kubeplumb", &*node_binary::running()), ("kubeplumb-node", node_binary::path())] {
            let (copy, partial) = (self.program_folder().join(name), self.program().with_extension("partial"));
            if if_found(fs_err::metadata(&copy))?.map(stamp) != Some(stamp(fs_err::metadata(source)?)) {
                // Were the copy open in this process, another thread's child could hold it, and it could not be run.
                run::output(Command::new("install").args(["-D", "--preserve-timestamps"]).args([source, &partial]))?;
                fs_err::rename(partial, copy)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cluster(pod_cidr: &str) -> Cluster {
        let layers = serde_json::json!({"system": "", "kubernetes": ""});
        let settings = Settings {
            version: "1.34.3".into(),
            layers: serde_json::from_value(layers).unwrap(),
            pod_cidr: pod_cidr.parse().unwrap(),
            service_cidr: "10.96.0.0/16".parse().unwrap(),
            ipv6: None,
            built_in_network: true,
            egress: false,
        };
        Cluster { settings, port: 0, members: Vec::new() }
    }

    #[test]
    fn a_machine_takes_the_lowest_free_addresses_and_keeps_them() {
        let mut cluster = cluster("10.8.0.0/23");
        for name in ["a-1", "a-2", "a-1"] {
            cluster.add(name, "a").unwrap();
        }
        assert!(cluster.add("a-3", "a").is_err());
        assert!(cluster.add("a-1", "b").is_err());
        cluster.members.remove(0);
        let member = cluster.add("a-3", "a").unwrap();
        assert_eq!(member.address().to_string(), "10.77.0.10");
        assert_eq!(cluster.pod_range(&member).unwrap().to_string(), "10.8.0.0/24");
    }

    #[test]
    fn addresses_stop_short_of_the_broadcast_address() {
        let mut cluster = cluster("10.0.0.0/10");
        let last = (0..).map_while(|n| cluster.add(&format!("a-{n}"), "a").ok()).last().unwrap();
        assert_eq!(last.address().to_string(), "10.77.0.254");
    }

    #[test]
    fn a_name_must_be_a_host_name() {
        for name in ["", "..", "a/b", "-a", "A", "a b", &"a".repeat(64)] {
            assert!(cluster("10.8.0.0/16").add(name, "a").is_err(), "{name}");
        }
    }
}
