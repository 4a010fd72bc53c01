//! Matches the hosts that a spec lists with the nodes that they are, or would be.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use kubeplumb_spec::{Group, Host};

use super::preflight::Candidate;
use super::survey::Survey;
use super::{Ssh, in_parallel};
use crate::Listed;
use crate::inventory::Inventory;

/// An error is kept too, so that a host that does not answer is waited for once.
pub type Surveyed = Result<Arc<Survey>, String>;

pub struct ListedHost<'a> {
    pub group: &'a Group,
    pub host: &'a Host,
    /// Its address, while it is new and does not answer.
    pub name: String,
}

impl Ssh {
    pub(super) fn survey(&self, group: &Group, host: &Host) -> Surveyed {
        let key = host.address.to_string();
        if let Some(known) = self.surveys.lock().expect("no holder panics").get(&key) {
            return known.clone();
        }
        let endpoint = self.spec.endpoint.as_deref().and_then(|endpoint| endpoint.split(':').next());
        let name = endpoint.filter(|host| host.parse::<Ipv4Addr>().is_err()).unwrap_or_default();
        let device = group.data_volume.as_deref().unwrap_or_default();
        let taken = self.connection_to(&host.address).and_then(|host| Survey::take(&host, name, device));
        let taken = taken.map(Arc::new).map_err(|error| format!("{error:#}"));
        self.surveys.lock().expect("no holder panics").insert(key, taken.clone());
        taken
    }

    /// Asks only the hosts that are new, so that a node that is away holds nothing up.
    pub(super) fn roster(&self, inventory: &Inventory) -> Vec<ListedHost<'_>> {
        let hosts = self.spec.groups.iter().flat_map(|group| group.hosts.iter().map(move |host| (group, host)));
        in_parallel(hosts.collect(), |(group, host)| {
            let recorded = inventory.at(&host.address).map(|member| member.name.clone());
            let name = recorded.unwrap_or_else(|| {
                let survey = self.survey(group, host).ok();
                let marked = survey.as_ref().and_then(|survey| inventory.marked(survey.one("owner")).map(String::from));
                let name = marked.or(host.name.clone()).or(survey.map(|survey| survey.node_name()));
                name.unwrap_or_else(|| host.address.host.clone())
            });
            self.names.lock().expect("no holder panics").entry(host.address.to_string()).or_insert(name.clone());
            ListedHost { group, host, name }
        })
    }

    /// By the name that it was first listed under, which it keeps if it leaves and joins again.
    pub(super) fn entry(&self, name: &str) -> Result<ListedHost<'_>> {
        let roster = self.roster(&Inventory::load(&self.folder)?);
        let names = self.names.lock().expect("no holder panics");
        let found = roster.into_iter().find(|entry| names[&entry.host.address.to_string()] == name);
        found
            .map(|entry| ListedHost { name: name.into(), ..entry })
            .ok_or_else(|| anyhow!("the spec lists no host {name}"))
    }

    pub(super) fn list(&self, down: &[&str]) -> Result<Vec<Listed>> {
        let inventory = Inventory::load(&self.folder)?;
        let roster = self.roster(&inventory);
        for ListedHost { host, name, .. } in &roster {
            let Some(member) = inventory.at(&host.address) else { continue };
            ensure!(
                host.name.as_ref().is_none_or(|asked| asked == name)
                    && host.node_ip.is_none_or(|ip| ip == member.node_ip),
                "{}:{}: {} is the node {name} at {}, and neither can change: take the host out of the spec, apply, \
                 and put it back",
                host.at.file,
                host.at.line,
                host.address,
                member.node_ip
            );
        }
        self.follow_addresses(&inventory, &roster)?;
        Ok(in_parallel(roster.iter().collect(), |ListedHost { group, host, name }| {
            // Another host may have taken a dead one's name.
            let is_doubtful = down.contains(&name.as_str()) || inventory.at(&host.address).is_none();
            let is_bare =
                is_doubtful && self.survey(group, host).is_ok_and(|it| it.one("owner") != inventory.mark(name));
            Listed { name: name.clone(), group: group.name.clone(), is_bare }
        }))
    }

    /// Records the new address of a node that was found at one.
    fn follow_addresses(&self, inventory: &Inventory, roster: &[ListedHost]) -> Result<()> {
        for ListedHost { group, host, name } in
            roster.iter().filter(|entry| inventory.at(&entry.host.address).is_none())
        {
            let is_listed_once = roster.iter().filter(|other| other.name == *name).count() == 1;
            if is_listed_once && self.survey(group, host).is_ok_and(|it| it.one("owner") == inventory.mark(name)) {
                Inventory::update(&self.folder, |members| {
                    members.iter_mut().filter(|it| it.name == *name).for_each(|it| it.ssh = host.address.to_string());
                })?;
            }
        }
        Ok(())
    }

    /// One line for each problem of the hosts that have these names, or are new.
    pub(super) fn problems(&self, version: &str, names: &[&str]) -> Result<Vec<String>> {
        let inventory = Inventory::load(&self.folder)?;
        let roster = self.roster(&inventory);
        let joins =
            |entry: &ListedHost| names.contains(&entry.name.as_str()) || inventory.at(&entry.host.address).is_none();
        let judged = in_parallel(roster.iter().collect(), |entry @ ListedHost { group, host, name }| {
            if !joins(entry) {
                return (inventory.named(name).map(|member| member.node_ip), Vec::new());
            }
            match &self.survey(group, host) {
                Err(failure) => (None, vec![failure.clone()]),
                Ok(survey) => {
                    let is_ours = inventory.marked(survey.one("owner")).is_some();
                    let candidate = Candidate { spec: &self.spec, version, group, host, name, survey, is_ours };
                    (survey.node_ip(host).ok(), candidate.problems())
                }
            }
        });
        let mut holders = BTreeMap::new();
        let mut lines = Vec::new();
        for (ListedHost { host, name, .. }, (address, mut problems)) in roster.iter().zip(judged) {
            let claims = address.map(|address| [("name", name.clone()), ("nodeIP", address.to_string())]);
            for (key, value) in claims.into_iter().flatten() {
                if let Some(other) = holders.insert((key, value.clone()), &host.address) {
                    problems.push(format!("its {key}, {value}, is a duplicate of {other}'s: give one another `{key}`"));
                }
            }
            lines.extend(problems.iter().map(|problem| format!("{}: {problem}", host.address)));
        }
        Ok(lines)
    }
}
