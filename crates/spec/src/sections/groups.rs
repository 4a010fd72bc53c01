//! `defaults`, `nodeGroups`, and what the control plane has in common with them.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use kubeplumb_catalog::Component;

use super::{containerd, files, flags, hardening, hosts, kubelet, labels, machine, quota, sysctls, taints};
use crate::findings::{Findings, Problem};
use crate::formats::{Format, NAME, made_of};
use crate::shape::{Record, Shape};
use crate::target::Target;
use crate::tree::{Content, Item, Removal, merge};
use crate::{CONTROL_PLANE_GROUP, Group, Origin, Provider};

const MAX_LOCAL_NODES: u32 = 200;
/// The most that Kubernetes supports.
pub const MAX_NODES: u32 = 5000;
/// Each group gets a copy of `defaults`, which multiplies a file's size as aliases do.
const MAX_INHERITED_BYTES: usize = 64 << 20;

/// By setting name.
pub type Origins = BTreeMap<String, Origin>;

const GROUP_NAME: Format = NAME.vetted(|name| {
    let problem =
        || Problem::new("conflict", "has the name of the control plane's group", "use `controlPlane`, or another name");
    (name == CONTROL_PLANE_GROUP).then(problem)
});

const MODULE: Format =
    Format::new("a kernel module's name", "ip_vs", |name| made_of(name, "_-") && !name.starts_with('-'));

pub fn shape(target: Target) -> Record {
    let count = Shape::Integer { min: 0, max: MAX_NODES.into() };
    let kubelet_flags = flags::shape(Component::Kubelet, target).defined_as("kubeletFlags");
    machine::shape(Record::new("a key of a group"))
        .group()
        .described("count", count, "How many nodes the group has. 1 by default.")
        .described("kubelet", kubelet::shape(target).defined_as("kubelet"), "KubeletConfiguration fields.")
        .described("kubeletFlags", kubelet_flags, "The kubelet's flags, without their dashes.")
        .described("containerd", containerd::shape().defined_as("containerd"), "containerd's settings.")
        .described("sysctls", sysctls::shape(), "Kernel parameters, by their dotted names.")
        .described("kernelModules", Shape::list(Shape::Text(&MODULE)), "Kernel modules to load, also at each boot.")
        .described("labels", labels::shape(), "Labels for each Node.")
        .described("taints", taints::shape(), "Taints for each Node, as `key=value:Effect`.")
        .described("files", files::shape(), "Files on each node, by absolute path.")
        .described("hosts", hosts::shape(), "The group's machines, for the `ssh` provider.")
        .described("emptyDirQuota", quota::shape(), "A hard limit on emptyDir space.")
}

pub fn by_name(group: Record) -> Shape {
    Shape::map(&GROUP_NAME, group.into())
}

/// Each group laid over `defaults`: the control plane first, then the others by name.
pub fn merged<'a>(spec: &'a Item, findings: &mut Findings) -> Vec<(&'a str, Item)> {
    let hardened = spec.get("hardening").filter(|item| item.text().is_some()).map(|item| &item.at);
    let base = hardened.map(|at| Rc::new(hardening::for_every_group(at)));
    let defaults = spec.get("defaults").map(|defaults| Rc::new(merge(base.as_ref(), defaults, findings))).or(base);
    let of_control_plane =
        hardened.map(|at| Rc::new(merge(defaults.as_ref(), &hardening::for_control_plane(at), findings)));
    let unwritten = Item::new(Content::Map(BTreeMap::new()), &spec.at);
    let mut groups = vec![(CONTROL_PLANE_GROUP, spec.get("controlPlane").unwrap_or(&unwritten))];
    for (name, group) in spec.entries_of("nodeGroups") {
        if matches!(group.content, Content::Removal(Removal::Null)) {
            let help = "write `{}` for a group with only the defaults, or remove the line";
            findings.error("missing-value", &group.at, format!("the group `{name}` is null"), help);
        }
        groups.push((name, group));
    }
    if let Some(defaults) = &defaults
        && defaults.weight() * groups.len() > MAX_INHERITED_BYTES
    {
        let limit = MAX_INHERITED_BYTES >> 20;
        let cause = format!("is past the limit of {limit} MiB once it is copied into {} groups", groups.len());
        findings.refuse(
            "defaults",
            &defaults.at,
            Problem::new("too-large", cause, "move settings to the groups that need them"),
        );
        groups.truncate(1);
    }
    let inherited = |name| of_control_plane.as_ref().filter(|_| name == CONTROL_PLANE_GROUP).or(defaults.as_ref());
    groups.into_iter().map(|(name, group)| (name, merge(inherited(name), group, findings))).collect()
}

pub fn read(merged: &[(&str, Item)], provider: &Provider, folder: &Path, findings: &mut Findings) -> Vec<Group> {
    let mut sources = files::Sources::new(folder);
    let mut groups = Vec::new();
    let mut nodes = 0;
    for (name, item) in merged {
        let group = read_one(name, item, &mut sources, findings);
        if matches!(provider, Provider::Ssh(_)) {
            groups.push(Group { count: group.hosts.len() as u32, ..group });
            continue;
        }
        let is_local = matches!(provider, Provider::Local { .. });
        if is_local {
            sysctls::refuse_global(item, findings);
        }
        let at = &item.get("count").unwrap_or(item).at;
        if group.count == 0 && *name == CONTROL_PLANE_GROUP {
            findings.error("invalid-value", at, "the control plane needs a node", "set `controlPlane.count` to 1 or 3");
        }
        if is_local && nodes <= MAX_LOCAL_NODES && nodes + group.count > MAX_LOCAL_NODES {
            let message = format!("with `{name}`, the cluster is past the limit of {MAX_LOCAL_NODES} local nodes");
            findings.error("too-large", at, message, "lower the groups' `count`, which is 1 by default");
        }
        nodes += group.count;
        groups.push(group);
    }
    groups
}

fn read_one(name: &str, item: &Item, sources: &mut files::Sources, findings: &mut Findings) -> Group {
    let mut origins = Origins::new();
    let order = machine::read(item);
    let mut containerd = containerd::read(item, &mut origins, findings);
    containerd.registries = super::registries::read(item, sources, &mut origins, findings);
    Group {
        name: name.to_owned(),
        count: item
            .number_of("count")
            .unwrap_or(order.autoscale.filter(|_| name != CONTROL_PLANE_GROUP).map_or(1, |it| it.min)),
        order,
        hosts: hosts::read(item),
        data_volume: machine::data_volume(item, &mut origins),
        data_folders: super::data_folders::read(name, item, &mut origins, findings),
        empty_dir_quota: quota::read(item, &mut origins),
        kubelet: kubelet::read(item, &mut origins, findings),
        kubelet_flags: flags::read(
            Component::Kubelet,
            item.get("kubeletFlags"),
            "kubeletFlags",
            &mut origins,
            findings,
        ),
        sysctls: texts(item.get("sysctls"), "sysctls", &mut origins),
        kernel_modules: listed(item, "kernelModules", &mut origins),
        labels: texts(item.get("labels"), "labels", &mut origins),
        taints: taints::read(item, &mut origins, findings),
        untainted: false,
        files: files::read(item, name == CONTROL_PLANE_GROUP, sources, &mut origins, findings),
        containerd,
        origins,
    }
}

/// Reads a map in which each entry is one setting.
pub fn texts(map: Option<&Item>, prefix: &str, origins: &mut Origins) -> BTreeMap<String, String> {
    let entries = || map.into_iter().flat_map(Item::entries);
    origins.extend(entries().map(|(key, item)| (format!("{prefix}.{key}"), item.origin())));
    entries().filter_map(|(key, item)| Some((key.to_owned(), item.text()?.to_owned()))).collect()
}

/// Reads a list in which each item is one setting.
pub fn listed(group: &Item, key: &str, origins: &mut Origins) -> Vec<String> {
    let is_new =
        |item: &&Item| item.text().is_some_and(|name| origins.insert(format!("{key}.{name}"), item.origin()).is_none());
    group.items_of(key).iter().filter(is_new).filter_map(Item::text).map(String::from).collect()
}
