//! Puts each host in a group: the one that it names or, as before 3.10, one of hosts with equal settings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kubeplumb_catalog::Component;
use serde_json::json;

use super::control_plane;
use super::hosts::{self, Node};
use super::node_groups::{self, Definition};
use crate::ansible::{Inventory, Resolver, Scope};
use crate::data::{Data, Kind};
use crate::draft::{CONTROL_PLANE, Draft};
use crate::flags;

const GROUP_NAME: &str = "openshift_node_group_name";
const OLDER: [&str; 2] = ["openshift_node_labels", "openshift_node_kubelet_args"];

/// The inventory's groups, by their hosts.
type GroupNames<'a> = BTreeMap<BTreeSet<&'a str>, &'a str>;

/// Hosts that have the same settings.
struct Alike<'a> {
    definition: Option<Definition>,
    nodes: Vec<&'a Node>,
}

pub fn translate(
    draft: &mut Draft,
    resolver: &Arc<Resolver>,
    cluster: &Scope,
    definitions: &[Definition],
    nodes: &[Node],
) {
    let (masters, workers): (Vec<_>, Vec<_>) = nodes.iter().partition(|node| node.is_master);
    let (masters, mut workers) = (sort(draft, definitions, &masters), sort(draft, definitions, &workers));
    let of_masters = place_masters(draft, cluster, definitions, &masters);
    let awaited = await_hosts(draft, resolver, definitions);

    // Before 3.10 there were no node groups, so there are no defaults to keep.
    let is_older = !nodes.is_empty() && masters.iter().chain(&workers).all(|alike| alike.definition.is_none());
    let unplaced = masters.iter().chain(&workers).filter(|alike| !is_older && alike.definition.is_none());
    for node in unplaced.flat_map(|alike| &alike.nodes) {
        let message = format!("{} has no usable `{GROUP_NAME}`, so it gets no node group's settings", node.origin);
        draft.warn("unknown-group", &node.origin, message, "move it to the right group in the spec");
    }
    let names = group_names(&resolver.inventory);
    for definition in definitions {
        let is_it = |alike: &Alike| alike.definition.as_ref().is_some_and(|it| it.name == definition.name);
        let is_spare = of_masters.as_ref() == Some(&definition.name)
            || definition.is_crio_twin
            || (is_older && definition.origin.is_default());
        let alike = workers.iter().position(is_it).map(|place| workers.remove(place));
        if alike.is_some() || !is_spare || awaited.contains(&definition.name) {
            let alike = alike.unwrap_or(Alike { definition: Some(definition.clone()), nodes: Vec::new() });
            place_workers(draft, &names, cluster, &alike);
        }
    }
    workers.iter().for_each(|alike| place_workers(draft, &names, cluster, alike));
}

fn sort<'a>(draft: &mut Draft, definitions: &[Definition], nodes: &[&'a Node]) -> Vec<Alike<'a>> {
    let (mut sorted, mut places) = (Vec::<Alike>::new(), BTreeMap::new());
    for &node in nodes {
        let definition = named_by(draft, definitions, &node.scope);
        let older = OLDER.map(|name| node.scope.get(name));
        let key = match &definition {
            Some(definition) => {
                let message = |data: &Data| format!("{} has no effect on a host that names a node group", data.origin);
                let help = "if you want its settings, add them to the group in the spec";
                older.iter().flatten().for_each(|data| draft.warn("no-effect", &data.origin, message(data), help));
                json!(definition.name)
            }
            None => older.iter().map(|data| data.as_ref().map(Data::to_json)).collect(),
        };
        let place = *places.entry(key.to_string()).or_insert(sorted.len());
        if place == sorted.len() {
            sorted.push(Alike { definition, nodes: Vec::new() });
        } else if definition.is_none() {
            older.iter().flatten().for_each(|data| absorb_known(draft, data));
        }
        sorted[place].nodes.push(node);
    }
    sorted
}

/// For a value that equals one that is translated.
fn absorb_known(draft: &mut Draft, data: &Data) {
    match data.kind {
        Kind::Unknown(_) => draft.misshapen(data, "known"),
        Kind::List(_) | Kind::Map(_) => data.children().for_each(|part| absorb_known(draft, part)),
        _ => draft.absorb(&data.origin),
    }
}

fn named_by(draft: &mut Draft, definitions: &[Definition], scope: &Scope) -> Option<Definition> {
    let name = scope.get(GROUP_NAME)?;
    draft.text(&name).map(|text| Definition::named(draft, definitions, &text, &name.origin))
}

/// Gives the name of the node group that the control plane now is.
fn place_masters(draft: &mut Draft, cluster: &Scope, definitions: &[Definition], masters: &[Alike]) -> Option<String> {
    let definition = match masters.first() {
        Some(first) => first.definition.clone(),
        None => named_by(draft, definitions, cluster)
            .or_else(|| definitions.iter().find(|it| it.has_role("master")).cloned()),
    };
    settings(draft, CONTROL_PLANE, definition.as_ref(), cluster);
    if definition.as_ref().is_some_and(|it| it.has_role("compute") || it.has_role("infra")) {
        cluster.get(GROUP_NAME).inspect(|name| hosts::masters_take_no_pods(draft, &name.origin));
    }
    if masters.is_empty() {
        draft.require_item(CONTROL_PLANE, "hosts", None, hosts::need());
    }
    masters.iter().flat_map(|alike| &alike.nodes).for_each(|node| hosts::add(draft, CONTROL_PLANE, node));
    for node in masters.iter().skip(1).flat_map(|alike| &alike.nodes) {
        let message = format!("{} has other node settings than the first master, and gets the first's", node.origin);
        draft.warn(
            "changed-meaning",
            &node.origin,
            message,
            "the control plane is one group: check that these suit all",
        );
    }
    definition.map(|definition| definition.name)
}

/// Reports the groups that a dynamic inventory would fill, and gives the node groups that they name.
fn await_hosts(draft: &mut Draft, resolver: &Arc<Resolver>, definitions: &[Definition]) -> Vec<String> {
    let inventory = &resolver.inventory;
    let of_masters = inventory.family("masters");
    let mut awaited = Vec::new();
    for (name, group) in inventory.family("nodes").into_iter().skip(1) {
        if group.hosts.is_empty() && group.children.is_empty() && of_masters.iter().all(|(other, _)| *other != name) {
            let definition =
                named_by(draft, definitions, &resolver.stand_in(&[name])).map(|definition| definition.name);
            let place = definition.as_ref().map_or("a group's `hosts`".into(), |it| format!("`nodeGroups.{it}.hosts`"));
            let help = format!("a dynamic inventory is never run: if one filled it, list its hosts under {place}");
            draft.warn("no-hosts", &group.origin, format!("the group `{name}` has no hosts"), &help);
            awaited.extend(definition);
        }
    }
    awaited
}

fn place_workers(draft: &mut Draft, names: &GroupNames, cluster: &Scope, Alike { definition, nodes }: &Alike) {
    let group = match definition {
        Some(definition) => draft.group(&definition.name, &definition.origin),
        None => draft.unnamed_group(&name_for(names, nodes)),
    };
    if nodes.is_empty() {
        draft.fix(&group, "hosts", json!([]));
    }
    nodes.iter().for_each(|node| hosts::add(draft, &group, node));
    settings(draft, &group, definition.as_ref(), nodes.first().map_or(cluster, |node| &node.scope));
}

fn group_names(inventory: &Inventory) -> GroupNames<'_> {
    let mut names = GroupNames::new();
    for (name, group) in inventory.groups.iter().filter(|(name, _)| !name.starts_with("glusterfs") && *name != "etcd") {
        names.entry(group.hosts.iter().map(String::as_str).collect()).or_insert(name);
    }
    names
}

/// After the inventory's group of just these hosts, or else after a label.
fn name_for(names: &GroupNames, nodes: &[&Node]) -> String {
    let hosts: BTreeSet<&str> = nodes.iter().map(|node| &*node.origin.name).collect();
    let group = names.get(&hosts).map(|&name| name.to_owned());
    let labels = nodes[0].scope.get(OLDER[0]);
    let label = || ["region", "role", "type"].iter().find_map(|key| labels.as_ref()?.get(key)?.text());
    group.or_else(label).unwrap_or_else(|| "nodes".into())
}

fn settings(draft: &mut Draft, group: &str, definition: Option<&Definition>, scope: &Scope) {
    node_groups::common(draft, group, scope);
    if let Some(definition) = definition {
        return definition.translate(draft, group);
    }
    let [labels, arguments] = OLDER.map(|name| scope.get(name));
    labels.inspect(|labels| flags::label_map(draft, group, labels));
    arguments.inspect(|arguments| control_plane::arguments(draft, group, Component::Kubelet, arguments));
}
