//! Which machines to make and remove.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use kubeplumb_cluster::NodeInfo;
use kubeplumb_infra::Listed;
use kubeplumb_spec::Spec;
use serde::Serialize;

use crate::Site;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct MachineChange {
    pub group: String,
    pub action: Action,
    pub name: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Also finishes a machine that an interrupted run began.
    Create,
    Delete,
    Adopt,
}

struct Present {
    name: String,
    group: String,
    joined: bool,
}

pub fn plan(spec: &Spec, site: &Site, members: &[NodeInfo]) -> Result<Vec<MachineChange>> {
    if let Some(account) = crate::cloud::fleet(spec, site) {
        if site.is_remote()? {
            return Ok(Vec::new());
        }
        return Ok(crate::cloud::plan::machines(
            spec,
            &account.status()?,
            members,
            account.control_plane()?.into_keys().collect(),
        ));
    }
    let present = present(site, members)?;
    let down: Vec<&str> = members.iter().filter(|member| member.is_down()).map(|member| &*member.name).collect();
    let listed = if site.is_remote()? { None } else { site.provider().listed(spec, &down)? };
    Ok(listed.map_or_else(|| by_count(spec, &present), |listed| by_name(&listed, &present)))
}

/// The oldest first.
fn present(site: &Site, members: &[NodeInfo]) -> Result<Vec<Present>> {
    let joined: BTreeSet<&String> = members.iter().filter(|it| it.report.is_some()).map(|it| &it.name).collect();
    let machine = |name: String, group| Present { joined: joined.contains(&name), name, group };
    Ok(if site.is_remote()? {
        members.iter().map(|member| machine(member.name.clone(), member.group.clone())).collect()
    } else {
        site.machines()?.into_iter().map(|found| machine(found.name, found.group)).collect()
    })
}

/// A machine that changes its group, or was installed anew, leaves and joins again.
fn by_name(listed: &[Listed], present: &[Present]) -> Vec<MachineChange> {
    let wanted: BTreeMap<&String, &Listed> = listed.iter().map(|it| (&it.name, it)).collect();
    let stays = |machine: &Present| {
        wanted.get(&machine.name).is_some_and(|it| it.group == machine.group && !(it.is_bare && machine.joined))
    };
    let settled: BTreeSet<&String> = present.iter().filter(|it| it.joined && stays(it)).map(|it| &it.name).collect();
    let change = |action, name: &str, group: &str| MachineChange { group: group.into(), action, name: name.into() };
    let joining = listed.iter().filter(|wanted| !settled.contains(&wanted.name));
    let leaving = present.iter().rev().filter(|machine| !stays(machine));
    let joining = joining.map(|wanted| change(Action::Create, &wanted.name, &wanted.group));
    joining.chain(leaving.map(|machine| change(Action::Delete, &machine.name, &machine.group))).collect()
}

fn by_count(spec: &Spec, present: &[Present]) -> Vec<MachineChange> {
    let mut changes = Vec::new();
    let mut staying = BTreeSet::new();
    let taken: BTreeSet<&String> = present.iter().map(|machine| &machine.name).collect();
    for group in &spec.groups {
        let mut machines: Vec<&Present> = present.iter().filter(|machine| machine.group == group.name).collect();
        machines.sort_by_key(|machine| !machine.joined);
        machines.truncate(group.count as usize);
        let unjoined = machines.iter().filter(|machine| !machine.joined).map(|machine| machine.name.clone());
        let free = (1..).map(|n| format!("{}-{n}", group.name)).filter(|name| !taken.contains(name));
        let names = unjoined.chain(free.take(group.count as usize - machines.len()));
        changes.extend(names.map(|name| MachineChange { group: group.name.clone(), action: Action::Create, name }));
        staying.extend(machines.iter().map(|machine| &machine.name));
    }
    for Present { name, group, .. } in present.iter().rev().filter(|machine| !staying.contains(&machine.name)) {
        changes.push(MachineChange { group: group.clone(), action: Action::Delete, name: name.clone() });
    }
    changes
}
