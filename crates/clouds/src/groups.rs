//! The rules for a group's machines that do not depend on the cloud.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use ipnet::Ipv4Net;
use kubeplumb_protocol::GROUP_LABEL;
use kubeplumb_spec::{Bounds, CONTROL_PLANE_GROUP, Group, Spec};
use sha2::{Digest, Sha256};

use crate::{Comparison, InfraSpec, Inspection, Instance, USER_DATA};

const ROOT_GIB: u64 = 50;

pub fn root_gib(group: &Group) -> u64 {
    group.order.root_gib.unwrap_or(ROOT_GIB)
}

pub fn is_control_plane(group: &Group) -> bool {
    group.name == CONTROL_PLANE_GROUP
}

/// What an autoscaler must be told to know which pods would fit a group that has no node.
pub fn node_labels(group: &Group) -> BTreeMap<&str, &str> {
    let labels = group.labels.iter().map(|(key, value)| (&**key, &**value));
    labels.chain([(GROUP_LABEL, &*group.name)]).collect()
}

/// Never less than `present`.
pub fn size_owed(group: &Group, present: u32, is_new: bool) -> u32 {
    present.max(group.order.autoscale.filter(|_| !is_new).map_or(group.count, |bounds| bounds.min))
}

/// The first of those that have fewest.
pub fn emptiest(zones: &[String], machines: impl Fn(&str) -> usize) -> &str {
    zones.iter().min_by_key(|zone| machines(zone)).map_or("", String::as_str)
}

/// The groups that `infra_spec` has a script for, none of which is longer than `cloud` takes.
pub fn groups_to_build<'a>(
    spec: &'a Spec,
    infra_spec: &'a InfraSpec,
    cloud: &str,
    most_bytes: usize,
) -> Result<Vec<(&'a Group, &'a str)>> {
    let groups: Vec<_> =
        spec.groups.iter().filter_map(|it| Some((it, &**infra_spec.user_data.get(&it.name)?))).collect();
    for (Group { name, .. }, script) in &groups {
        let bytes = script.len();
        ensure!(bytes <= most_bytes, "the user data of `{name}` has {bytes} bytes, and {cloud} takes {most_bytes}");
    }
    Ok(groups)
}

/// For the range of a network that exists.
pub fn keep_apart(spec: &Spec, what: &str, range: &str) -> Result<()> {
    let range: Ipv4Net = range.parse()?;
    for (key, own) in [("podCIDR", spec.network.pod_cidr), ("serviceCIDR", spec.network.service_cidr)] {
        let overlaps = range.contains(&own) || own.contains(&range);
        ensure!(!overlaps, "`network.{key}` ({own}) overlaps {what} ({range}); choose another range");
    }
    Ok(())
}

pub fn digest(text: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(text)[..6])
}

/// A set, as one value. `None` if it is empty.
pub fn listed(items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let mut items: Vec<_> = items.into_iter().map(|it| it.to_string()).collect();
    items.sort();
    items.dedup();
    (!items.is_empty()).then(|| items.join(", "))
}

/// What a group's new machines get.
#[derive(Default)]
pub struct Offer {
    pub machine_type: Option<String>,
    pub image: Option<String>,
    pub root_gib: Option<u64>,
    pub data_gib: Option<u64>,
    pub zones: Vec<String>,
    pub autoscale: Option<Bounds>,
    /// The labels and taints that an autoscaler is told of.
    pub node_template: Option<String>,
    pub user_data: Option<String>,
}

impl Offer {
    pub fn of(group: &Group, image: &str, zones: Vec<String>, infra_spec: &InfraSpec) -> Self {
        Self {
            machine_type: Some(group.order.machine_type.clone()),
            image: Some(image.into()),
            root_gib: Some(root_gib(group)),
            data_gib: group.order.data_gib,
            zones,
            autoscale: group.order.autoscale,
            node_template: None,
            user_data: infra_spec.user_data.get(&group.name).cloned(),
        }
    }

    pub fn compare(&self, found: &Self, group: &str) -> Vec<Comparison> {
        let pairs = self.settings().into_iter().zip(found.settings());
        pairs
            .filter(|((setting, wanted), (_, found))| wanted.is_some() || found.is_some() && *setting != USER_DATA)
            .map(|((it, wanted), (_, found))| Comparison { group: group.into(), setting: it.into(), wanted, found })
            .collect()
    }

    /// `found` is the machine, with its one zone. What the cloud has not told of it yet is left out.
    pub fn inspect(&self, found: &Self, knows_disks: bool, Instance { name, group, .. }: Instance) -> Inspection {
        let zone = found.zones.first().cloned().unwrap_or_default();
        let mut settings = self.compare(found, &group);
        settings.retain(|it| match &*it.setting {
            "machine.type" | "machine.image" | "zones" => it.wanted.is_some() && it.found.is_some(),
            "machine.rootVolume" | "machine.dataVolume" => knows_disks,
            _ => false,
        });
        for setting in settings.iter_mut().filter(|it| it.setting == "zones" && self.zones.contains(&zone)) {
            setting.wanted = Some(zone.clone());
        }
        Inspection { name, group, zone, settings }
    }

    fn settings(&self) -> [(&str, Option<String>); 9] {
        [
            ("machine.type", self.machine_type.clone()),
            ("machine.image", self.image.clone()),
            ("machine.rootVolume", self.root_gib.map(|gib| format!("{gib}Gi"))),
            ("machine.dataVolume", self.data_gib.map(|gib| format!("{gib}Gi"))),
            ("zones", listed(&self.zones)),
            ("autoscale.min", self.autoscale.map(|bounds| bounds.min.to_string())),
            ("autoscale.max", self.autoscale.map(|bounds| bounds.max.to_string())),
            ("autoscale.nodeTemplate", self.node_template.clone()),
            (USER_DATA, self.user_data.as_ref().map(digest)),
        ]
    }
}
