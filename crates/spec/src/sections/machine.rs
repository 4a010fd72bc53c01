//! A group's `machine`, `zones` and `autoscale`.

use super::cloud::RESOURCE;
use super::groups::{MAX_NODES, Origins};
use crate::findings::{Findings, Problem};
use crate::formats::{Format, bytes, node_path};
use crate::shape::{Record, Shape};
use crate::tree::Item;
use crate::{Bounds, CONTROL_PLANE_GROUP, Cloud, CloudKind, Group, Order, Provider, gce_region};

/// A machine's name is `CLUSTER-GROUP-SUFFIX` in 63 characters, and EC2's suffix has 17.
const MAX_NAMES: usize = 44;

const DISK: Format = Format::new("a whole number of Gi", "50Gi", |text| gib(text).is_some());
const DATA_VOLUME: Format =
    Format::new("a device's path (`ssh`) or a whole number of Gi (a cloud)", "/dev/disk/by-id/nvme-data", |text| {
        gib(text).is_some() || text.starts_with("/dev/") && node_path(text).is_none()
    });

/// Clouds sell disks by the GiB.
fn gib(text: &str) -> Option<u64> {
    bytes(text)
        .filter(|bytes| bytes.is_multiple_of(1 << 30))
        .map(|bytes| bytes >> 30)
        .filter(|gib| (1..=65_536).contains(gib))
}

pub fn shape(group: Record) -> Record {
    let machine = Record::new("a key of `machine`")
        .described("type", Shape::Text(&RESOURCE), "A cloud's flavor, instance type or machine type.")
        .described("image", Shape::Text(&RESOURCE), "A cloud's image, with systemd and curl.")
        .described("rootVolume", Shape::Text(&DISK), "The size of a cloud machine's own disk.")
        .described("dataVolume", Shape::Text(&DATA_VOLUME), "An empty disk, to hold /var/lib/kubelet with quotas.")
        .described("dataFolders", super::data_folders::shape(), "Other places for the programs' data.");
    let size = || Shape::Integer { min: 0, max: MAX_NODES.into() };
    let autoscale = Record::new("a key of `autoscale`")
        .described("min", size(), "The fewest machines. 0 by default.")
        .described("max", size(), "The most machines.");
    group
        .described("machine", machine, "How a new machine is set up.")
        .described("zones", Shape::one_or_list(Shape::Text(&RESOURCE)), "The cloud's zones that its machines are in.")
        .described("autoscale", autoscale, "The bounds within which an autoscaler sets its size.")
}

/// A device. A size is part of the `Order`.
pub fn data_volume(group: &Item, origins: &mut Origins) -> Option<String> {
    let item = group.find(&["machine", "dataVolume"]).filter(|item| item.text().and_then(gib).is_none())?;
    origins.insert("machine.dataVolume".into(), item.origin());
    item.text().map(String::from)
}

pub fn read(group: &Item) -> Order {
    let machine = |key| group.find(&["machine", key]).and_then(Item::text);
    let mut zones: Vec<String> = group.items_of("zones").iter().filter_map(Item::text).map(String::from).collect();
    zones.sort();
    zones.dedup();
    Order {
        autoscale: group.get("autoscale").map(|bounds| {
            let min = bounds.number_of("min").unwrap_or(0);
            Bounds { min, max: bounds.number_of("max").unwrap_or(min) }
        }),
        zones,
        machine_type: machine("type").unwrap_or_default().into(),
        image: machine("image").unwrap_or_default().into(),
        root_gib: machine("rootVolume").and_then(gib),
        data_gib: machine("dataVolume").and_then(gib),
    }
}

/// `merged` holds the items that `groups` were read from.
pub fn check(cluster: &str, provider: &Provider, groups: &[Group], merged: &[(&str, Item)], findings: &mut Findings) {
    let first_zone = groups.iter().flat_map(|group| &group.order.zones).next();
    for (group, (_, item)) in groups.iter().zip(merged) {
        if let Some(volume) = item.find(&["machine", "dataVolume"]).filter(|volume| !volume.is_invalid()) {
            let problem = match (provider, group.order.data_gib) {
                (Provider::Ssh(_), Some(_)) => Some(("must be a device's path", "write it like `/dev/vdb`")),
                (Provider::Cloud(_), None) => Some(("must be a size on a cloud", "write it like `50Gi`")),
                _ => None,
            };
            if let Some((cause, help)) = problem {
                findings.refuse("machine.dataVolume", &volume.at, Problem::invalid(cause, help));
            }
        }
        for zone in item.items_of("zones") {
            let problem =
                provider.cloud().zip(zone.text()).and_then(|(cloud, zone)| misplaced(cloud, zone, first_zone?));
            problem.into_iter().for_each(|problem| findings.refuse("zones", &zone.at, problem));
        }
        if let Provider::Cloud(cloud) = provider {
            check_order(cluster, cloud, group, item, findings);
            check_bounds(group, item, findings);
        }
    }
}

fn misplaced(cloud: &Cloud, zone: &str, first_zone: &str) -> Option<Problem> {
    let (region, is_within) = match &cloud.kind {
        CloudKind::OpenStack(_) => return None,
        CloudKind::Aws(aws) => {
            let rest = zone.strip_prefix(&aws.region);
            (&*aws.region, rest.is_some_and(|rest| rest.starts_with(|c: char| !c.is_ascii_digit())))
        }
        CloudKind::Gce(_) if zone.split('-').count() < 3 => {
            return Some(Problem::invalid(format!("has `{zone}`, which is no zone"), "write it like `us-central1-a`"));
        }
        CloudKind::Gce(_) => (gce_region(first_zone), gce_region(zone) == gce_region(first_zone)),
    };
    let cause = format!("has `{zone}`, which is no zone of {region}");
    (!is_within && !region.is_empty()).then(|| Problem::new("conflict", cause, "keep all of a cluster in one region"))
}

fn check_order(cluster: &str, cloud: &Cloud, group: &Group, item: &Item, findings: &mut Findings) {
    let needs_zones = match &cloud.kind {
        CloudKind::OpenStack(_) => false,
        CloudKind::Aws(aws) => aws.subnets.is_empty(),
        CloudKind::Gce(_) => true,
    };
    let lacks = |key| item.find(&["machine", key]).is_none();
    let lacks_zones = needs_zones && item.items_of("zones").is_empty();
    for (key, is_missing) in
        [("machine.type", lacks("type")), ("machine.image", lacks("image")), ("zones", lacks_zones)]
    {
        if is_missing {
            let message = format!("the group `{}` has no `{key}`", group.name);
            findings.error("missing-key", &item.at, message, "set it in the group, or under `defaults`");
        }
    }
    if cluster.len() + group.name.len() > MAX_NAMES {
        let message = format!("`{cluster}` and `{}` are too long to name a cloud's machines", group.name);
        findings.error("too-large", &item.at, message, format!("keep the two within {MAX_NAMES} characters together"));
    }
    if let Some(quota) = item.get("emptyDirQuota").filter(|_| group.empty_dir_quota.is_some() && lacks("dataVolume")) {
        let problem = Problem::new("conflict", "needs a filesystem with project quotas", "set `machine.dataVolume`");
        findings.refuse("emptyDirQuota", &quota.at, problem);
    }
}

fn check_bounds(group: &Group, item: &Item, findings: &mut Findings) {
    let (Some(Bounds { min, max }), Some(written)) = (group.order.autoscale, item.get("autoscale")) else { return };
    let problem = if group.name == CONTROL_PLANE_GROUP {
        Problem::new(
            "conflict",
            "is not for the control plane",
            "give it a `count`; under `defaults`, set it to null here",
        )
    } else if written.get("max").is_none() {
        Problem::new("missing-key", "has no `max`", "add it, as in `max: 10`")
    } else if min > max {
        Problem::invalid(format!("has a `min` of {min}, above its `max` of {max}"), "swap them")
    } else if !(min..=max).contains(&group.count) {
        let cause = format!("leaves out the group's `count` of {}, which is the size that it starts at", group.count);
        Problem::new("conflict", cause, "remove `count` to start at `min`")
    } else {
        return;
    };
    findings.refuse("autoscale", &written.at, problem);
}
