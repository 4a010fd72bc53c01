//! An Ansible inventory: its groups, hosts and variables, and which definition each host sees.

mod files;
mod filters;
mod ini;
mod jinja;
mod ranges;
mod resolve;
mod unrendered;
mod yaml;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use kubeplumb_syntax::{Diagnostic, Location};
use serde_json::{Value, json};

pub(crate) use resolve::{Outcome, Resolver, Scope};

use crate::data::{Data, Origin};
use crate::{Refusal, Result};

/// Kubernetes' own limit.
const MAX_HOSTS: usize = 5000;
const MAX_GROUPS: usize = 1000;
const MAX_GROUP_DEPTH: usize = 64;
/// A variable on a range counts once for each host.
const MAX_ASSIGNMENTS: usize = 500_000;

/// A variable's place among the inventory's definitions.
type Variables = BTreeMap<String, usize>;

#[derive(Debug, Default)]
pub struct Inventory {
    /// Every definition, overridden ones included.
    pub(crate) definitions: Vec<Data>,
    pub(crate) groups: BTreeMap<String, Group>,
    pub(crate) hosts: BTreeMap<String, Host>,
    /// About what Ansible does not read.
    pub(crate) findings: Vec<Diagnostic>,
    extra: Variables,
    assignments: usize,
}

#[derive(Debug)]
pub(crate) struct Group {
    pub origin: Origin,
    pub children: Vec<String>,
    pub hosts: Vec<String>,
    parents: BTreeSet<String>,
    inline: Variables,
    from_files: Variables,
    priority: i64,
    depth: usize,
}

#[derive(Debug)]
pub(crate) struct Host {
    pub origin: Origin,
    groups: BTreeSet<String>,
    variables: Variables,
}

/// A host, or a stand-in for the hosts that a group would have.
#[derive(Debug)]
pub(crate) struct Member {
    host: Option<String>,
    /// The one whose variables win comes first.
    groups: Vec<String>,
}

impl Inventory {
    /// `extra` holds what follows each `-e`: `@FILE`, `key=value` pairs, or a map in JSON or YAML.
    pub fn load(path: &Path, extra: &[String]) -> Result<Self> {
        files::load(path, extra)
    }

    /// Each group's hosts, its children's included, and each host's variables as they were written.
    pub fn listing(&self) -> Value {
        let variables = |host: &String| {
            let member = self.host(host);
            let seen = self.seen_by(&member).into_iter();
            (host.clone(), seen.map(|(name, place)| (name, self.definitions[place].to_json())).collect::<Value>())
        };
        let groups: Value = self.groups.keys().map(|name| (name, self.hosts_of(name))).collect();
        json!({"groups": groups, "hostvars": self.hosts.keys().map(variables).collect::<Value>()})
    }

    /// One variable of one host, with its templates evaluated. Null if it cannot be, or is a secret.
    pub fn evaluate(self: &Arc<Self>, host: &str, name: &str) -> Value {
        Resolver::new(self.clone()).host(host).get(name).map_or(Value::Null, |data| data.to_json())
    }

    /// A group and all under it, nearest first.
    pub(crate) fn family(&self, name: &str) -> Vec<(&str, &Group)> {
        let mut family: Vec<_> = self.groups.get_key_value(name).into_iter().collect();
        let (mut next, mut seen) = (0, BTreeSet::new());
        while let Some(&(_, group)) = family.get(next) {
            let children = group.children.iter().filter(|child| seen.insert(*child));
            family.extend(children.filter_map(|child| self.groups.get_key_value(child)));
            next += 1;
        }
        family.into_iter().map(|(name, group)| (name.as_str(), group)).collect()
    }

    pub(crate) fn hosts_of(&self, group: &str) -> Vec<&str> {
        let mut seen = BTreeSet::new();
        let hosts = self.family(group).into_iter().flat_map(|(_, group)| &group.hosts);
        hosts.map(String::as_str).filter(|host| seen.insert(*host)).collect()
    }

    fn host(&self, name: &str) -> Member {
        let groups = self.hosts.get(name).into_iter().flat_map(|host| &host.groups);
        Member { host: Some(name.into()), ..self.stand_in(groups.map(String::as_str)) }
    }

    fn stand_in<'a>(&'a self, groups: impl IntoIterator<Item = &'a str>) -> Member {
        let mut waiting: Vec<&str> = groups.into_iter().chain(["all"]).collect();
        let mut ranked = BTreeSet::new();
        while let Some(name) = waiting.pop() {
            if let Some(group) = self.groups.get(name).filter(|it| ranked.insert((it.depth, it.priority, name))) {
                waiting.extend(group.parents.iter().map(String::as_str));
            }
        }
        Member { host: None, groups: ranked.into_iter().rev().map(|(.., name)| name.to_owned()).collect() }
    }

    /// In Ansible's order of precedence, strongest first.
    fn layers<'a>(&'a self, member: &'a Member) -> impl Iterator<Item = &'a Variables> {
        let own = member.host.as_ref().and_then(|host| self.hosts.get(host)).map(|host| &host.variables);
        let groups = || member.groups.iter().map(|name| &self.groups[name]);
        let inherited = groups().map(|group| &group.from_files).chain(groups().map(|group| &group.inline));
        [&self.extra].into_iter().chain(own).chain(inherited)
    }

    fn seen_by<'a>(&'a self, member: &'a Member) -> BTreeMap<&'a str, usize> {
        let mut seen = BTreeMap::new();
        for (name, &place) in self.layers(member).flatten() {
            seen.entry(name.as_str()).or_insert(place);
        }
        seen
    }

    fn define(&mut self, data: Data) -> usize {
        self.definitions.push(data);
        self.definitions.len() - 1
    }

    fn add_group(&mut self, name: &str, at: &Location) -> Result<&mut Group> {
        if self.groups.len() >= MAX_GROUPS && !self.groups.contains_key(name) {
            return Err(Refusal::past_limit(at, format!("there are more than {MAX_GROUPS} groups")));
        }
        Ok(self.groups.entry(name.into()).or_insert_with(|| Group {
            origin: Origin::new(at, name),
            children: Vec::new(),
            hosts: Vec::new(),
            parents: BTreeSet::new(),
            inline: Variables::new(),
            from_files: Variables::new(),
            priority: 1,
            depth: 0,
        }))
    }

    fn add_child(&mut self, parent: &str, child: &str, at: &Location) -> Result<()> {
        if child == "all" || self.family(child).iter().any(|(name, _)| *name == parent) {
            let message = format!("the group `{child}` would be its own descendant");
            return Err(Refusal::malformed(at, message, "remove it from these children"));
        }
        if self.add_group(child, at)?.parents.insert(parent.into()) {
            self.add_group(parent, at)?.children.push(child.into());
        }
        Ok(())
    }

    fn set_on_group(&mut self, group: &str, name: &str, data: Data) -> Result<()> {
        let at = data.origin.at();
        if name == "ansible_group_priority" {
            let refusal = || Refusal::malformed(&at, "a group's priority is a whole number", "write one, such as 10");
            self.add_group(group, &at)?.priority = data.text().and_then(|it| it.parse().ok()).ok_or_else(refusal)?;
        } else {
            let place = self.define(data);
            self.add_group(group, &at)?.inline.insert(name.into(), place);
        }
        Ok(())
    }

    fn add_hosts(&mut self, group: &str, pattern: &str, variables: Vec<(String, Data)>, at: &Location) -> Result<()> {
        let (names, port) = ranges::expand(pattern, at)?;
        self.assignments += names.len() * (1 + variables.len());
        if self.assignments > MAX_ASSIGNMENTS {
            return Err(Refusal::past_limit(at, format!("hosts are given more than {MAX_ASSIGNMENTS} variables")));
        }
        let variables: Variables = variables.into_iter().map(|(name, data)| (name, self.define(data))).collect();
        let port = port.map(|port| ("ansible_port".to_owned(), self.define(port)));
        for name in names {
            // Only the line that first names a host can give it a port.
            let host = self.hosts.entry(name.clone()).or_insert_with(|| Host {
                origin: Origin::new(at, &name),
                groups: BTreeSet::new(),
                variables: port.clone().into_iter().collect(),
            });
            // Ansible gives a host's variables to a group of the same name.
            self.groups.get_mut(&name).map_or(&mut host.variables, |group| &mut group.inline).extend(variables.clone());
            if host.groups.insert(group.into()) {
                self.add_group(group, at)?.hosts.push(name);
            }
        }
        if self.hosts.len() > MAX_HOSTS {
            return Err(Refusal::past_limit(at, format!("there are more than {MAX_HOSTS} hosts")));
        }
        Ok(())
    }

    /// Gives `all` and `ungrouped` their members, and each group its depth.
    fn settle(&mut self) -> Result<()> {
        let orphans = self.groups.iter().filter(|(name, group)| *name != "all" && group.parents.is_empty());
        for origin in orphans.map(|(_, group)| group.origin.clone()).collect::<Vec<_>>() {
            self.add_child("all", &origin.name, &origin.at())?;
        }
        let mut ungrouped = Vec::new();
        for (name, host) in &mut self.hosts {
            host.groups.remove("ungrouped");
            if host.groups.iter().all(|group| group == "all") {
                host.groups.insert("ungrouped".into());
                ungrouped.push(name.clone());
            }
        }
        self.groups.entry("ungrouped".into()).and_modify(|group| group.hosts = ungrouped);

        let mut level = BTreeSet::from(["all".to_owned()]);
        for depth in 0..=MAX_GROUP_DEPTH {
            for name in std::mem::take(&mut level) {
                let group = self.groups.get_mut(&name).expect("every child is a group");
                group.depth = depth;
                level.extend(group.children.iter().cloned());
            }
        }
        level.first().map_or(Ok(()), |name| {
            let message = format!("groups are nested more than {MAX_GROUP_DEPTH} deep");
            Err(Refusal::past_limit(&self.groups[name].origin.at(), message))
        })
    }
}
