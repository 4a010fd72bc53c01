//! Which machines to make and remove.

use std::collections::{BTreeMap, BTreeSet};

use kubeplumb_clouds::{InfraStatus, Inspection, Instance, control_plane_name, name_prefix};
use kubeplumb_cluster::NodeInfo;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_infra::Listed;
use kubeplumb_spec::{Provider, Spec};
use serde::Serialize;

use crate::Machines;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Replacement {
    pub group: String,
    pub name: String,
    pub causes: Vec<String>,
}

/// The machine that a group gets beyond its size.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Successor {
    pub predecessor: String,
    pub group: String,
    /// The group's, with it.
    pub size: u32,
    /// Its predecessor's, unless that has left the spec. A cloud's own choice would empty a zone in the end.
    pub zone: Option<String>,
}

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

/// Without `machines`, the Nodes stand for them.
pub fn plan(spec: &Spec, machines: Option<&Machines>, nodes: &[NodeInfo]) -> Vec<MachineChange> {
    let joined: BTreeSet<&String> = nodes.iter().filter(|it| it.report.is_some()).map(|it| &it.name).collect();
    let one = |name: &String, group: &String| Present {
        joined: joined.contains(name),
        name: name.clone(),
        group: group.clone(),
    };
    let present: Vec<_> = match machines {
        Some(Machines { in_cloud: Some(status), in_etcd, outdated, .. }) => {
            return in_cloud(spec, status, nodes, in_etcd.clone(), outdated);
        }
        Some(machines) => machines.present.iter().map(|it| one(&it.name, &it.group)).collect(),
        None if matches!(spec.provider, Provider::Cloud(_)) => return Vec::new(),
        None => nodes.iter().map(|it| one(&it.name, &it.group)).collect(),
    };
    machines
        .and_then(|it| it.listed.as_ref())
        .map_or_else(|| by_count(spec, &present), |listed| by_name(listed, &present))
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

pub(crate) fn free_control_plane_names(spec: &Spec, status: &InfraStatus) -> impl Iterator<Item = String> {
    let numbered = (1..).map(|number| control_plane_name(&spec.name, number));
    numbered.filter(|name| status.instances.iter().all(|it| it.name != *name))
}

/// A worker that does not exist yet is named `PREFIX*`, since the cloud chooses the rest.
pub fn in_cloud(
    spec: &Spec,
    status: &InfraStatus,
    nodes: &[NodeInfo],
    mut in_etcd: BTreeSet<String>,
    outdated: &[Inspection],
) -> Vec<MachineChange> {
    let joined: BTreeSet<&str> = nodes.iter().filter(|it| it.report.is_some()).map(|it| &*it.name).collect();
    let outdated: BTreeSet<&str> = outdated.iter().map(|it| &*it.name).collect();
    let has_joined = |name: &str| joined.contains(name);
    let change = |action, group: &str, name: &str| MachineChange { group: group.into(), action, name: name.into() };
    let (mut changes, mut staying) = (Vec::new(), BTreeSet::new());
    for group in &spec.groups {
        let mut instances: Vec<&Instance> = status.instances.iter().filter(|it| it.group == group.name).collect();
        instances.sort_by_key(|it| (!has_joined(&it.name), outdated.contains(&*it.name)));
        instances.truncate(group.most() as usize);
        let wanted = if status.sizes.contains_key(&group.name) { group.fewest() } else { group.count };
        let lacking = (wanted as usize).saturating_sub(instances.len());
        let mut names: Vec<String> = instances.iter().map(|it| it.name.clone()).filter(|it| !has_joined(it)).collect();
        if group.name == CONTROL_PLANE {
            names.extend(free_control_plane_names(spec, status).take(lacking));
        } else {
            names.extend(std::iter::repeat_n(name_prefix(&spec.name, &group.name) + "*", lacking));
        }
        changes.extend(names.iter().map(|name| change(Action::Create, &group.name, name)));
        staying.extend(instances.iter().map(|instance| &instance.name));
    }
    let leaving = status.instances.iter().rev().filter(|instance| !staying.contains(&instance.name));
    changes.extend(leaving.map(|instance| change(Action::Delete, &instance.group, &instance.name)));
    // The cloud's controller clears away a worker's Node, and knows nothing of etcd's members.
    in_etcd.extend(nodes.iter().filter(|node| node.is_control_plane()).map(|node| node.name.clone()));
    let lost = in_etcd.iter().filter(|name| status.instances.iter().all(|instance| instance.name != **name));
    changes.extend(lost.map(|name| change(Action::Delete, CONTROL_PLANE, name)));
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name ends in `!` unless it has a Node. Each group that has one also has its scaling group.
    fn planned(groups: &str, instances: &[&str], lost: &[&str]) -> Vec<String> {
        let text = format!(
            "{{apiVersion: kubeplumb/v1, kind: Cluster, name: c, kubernetes: '1.34', provider: {{openstack: {{}}}}, \
             defaults: {{machine: {{type: t, image: i}}}}, nodeGroups: {{{groups}}}}}"
        );
        let spec = kubeplumb_spec::parse("", &text, ".".as_ref()).spec.unwrap();
        let group = |name: &str| name[2..].rsplit_once('-').unwrap().0.to_owned();
        let instance = |name: &&str| Instance {
            name: name.to_string(),
            group: group(name),
            id: String::new(),
            private: None,
            public: None,
        };
        let sizes = instances.iter().map(|name| (group(name), 1)).collect();
        let status =
            InfraStatus { instances: instances.iter().map(instance).collect(), sizes, ..InfraStatus::default() };
        let node = |name: &&str| NodeInfo {
            name: name.to_string(),
            group: group(name),
            report: Some(Default::default()),
            ..NodeInfo::default()
        };
        let nodes: Vec<_> = instances.iter().chain(lost).filter(|name| !name.ends_with('!')).map(node).collect();
        let enlisted = lost.iter().filter_map(|name| Some(name.strip_suffix('!')?.to_owned())).collect();
        in_cloud(&spec, &status, &nodes, enlisted, &[])
            .iter()
            .map(|it| format!("{:?} {}", it.action, it.name))
            .collect()
    }

    const FIRST: &str = "c-control-plane-1";

    #[test]
    fn an_autoscaled_group_is_only_kept_within_its_bounds() {
        let group = "a: {count: 2, autoscale: {min: 1, max: 2}}";
        assert_eq!(planned(group, &[FIRST], &[]), ["Create c-a-*", "Create c-a-*"]);
        assert_eq!(planned(group, &[FIRST, "c-a-1"], &["c-a-2"]), [""; 0]);
        assert_eq!(planned(group, &[FIRST, "c-a-1", "c-a-2", "c-a-3"], &[]), ["Delete c-a-3"]);
        assert_eq!(planned(group, &[FIRST, "c-a-1!", "c-a-2", "c-a-3"], &[]), ["Delete c-a-1!"]);
    }

    #[test]
    fn a_lost_control_plane_machine_leaves_and_is_made_again() {
        for lost in [FIRST, &format!("{FIRST}!")] {
            assert_eq!(
                planned("", &["c-gone-1"], &[lost]),
                [format!("Create {FIRST}"), "Delete c-gone-1".into(), format!("Delete {FIRST}")]
            );
        }
    }
}
