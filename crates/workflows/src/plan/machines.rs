//! Which machines to make and remove.

use anyhow::Result;
use kubeplumb_cluster::Member;
use kubeplumb_machines::Listed;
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

pub fn plan(spec: &Spec, site: &Site, members: &[Member]) -> Result<Vec<MachineChange>> {
    if let Some(tenancy) = crate::cloud::fleet(spec, site) {
        let estate = (!site.is_remote()?).then(|| tenancy.estate()).transpose()?;
        return Ok(estate.map(|estate| crate::cloud::plan::machines(spec, &estate, members)).unwrap_or_default());
    }
    let present = present(site, members)?;
    let down: Vec<&str> = members.iter().filter(|member| member.is_down()).map(|member| &*member.name).collect();
    let listed = if site.is_remote()? { None } else { site.provider().listed(spec, &down)? };
    Ok(listed.map_or_else(|| by_count(spec, &present), |listed| by_name(&listed, &present)))
}

/// The oldest first.
fn present(site: &Site, members: &[Member]) -> Result<Vec<Present>> {
    let joined = |name: &str| members.iter().any(|member| member.name == name && member.report.is_some());
    let machine = |name: String, group| Present { joined: joined(&name), name, group };
    Ok(if site.is_remote()? {
        members.iter().map(|member| machine(member.name.clone(), member.group.clone())).collect()
    } else {
        site.machines()?.into_iter().map(|found| machine(found.name, found.group)).collect()
    })
}

/// A machine that changes its group, or was installed anew, leaves and joins again.
fn by_name(listed: &[Listed], present: &[Present]) -> Vec<MachineChange> {
    let keeps = |wanted: &Listed, machine: &Present| {
        wanted.name == machine.name && wanted.group == machine.group && !(wanted.is_bare && machine.joined)
    };
    let change = |action, name: &str, group: &str| MachineChange { group: group.into(), action, name: name.into() };
    let joining =
        listed.iter().filter(|wanted| !present.iter().any(|machine| machine.joined && keeps(wanted, machine)));
    let leaving = present.iter().rev().filter(|machine| !listed.iter().any(|wanted| keeps(wanted, machine)));
    let joining = joining.map(|wanted| change(Action::Create, &wanted.name, &wanted.group));
    joining.chain(leaving.map(|machine| change(Action::Delete, &machine.name, &machine.group))).collect()
}

fn by_count(spec: &Spec, present: &[Present]) -> Vec<MachineChange> {
    let mut changes = Vec::new();
    let mut staying = Vec::new();
    for group in &spec.groups {
        let mut machines: Vec<&Present> = present.iter().filter(|machine| machine.group == group.name).collect();
        machines.sort_by_key(|machine| !machine.joined);
        machines.truncate(group.count as usize);
        let unjoined = machines.iter().filter(|machine| !machine.joined).map(|machine| machine.name.clone());
        let free = (1..).map(|n| format!("{}-{n}", group.name)).filter(|name| present.iter().all(|m| m.name != *name));
        let names = unjoined.chain(free.take(group.count as usize - machines.len()));
        changes.extend(names.map(|name| MachineChange { group: group.name.clone(), action: Action::Create, name }));
        staying.extend(machines.iter().map(|machine| &machine.name));
    }
    for Present { name, group, .. } in present.iter().rev().filter(|machine| !staying.contains(&&machine.name)) {
        changes.push(MachineChange { group: group.clone(), action: Action::Delete, name: name.clone() });
    }
    changes
}
