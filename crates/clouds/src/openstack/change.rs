//! Decides what a stack becomes next. Nothing here does I/O.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use kubeplumb_spec::CONTROL_PLANE_GROUP;

use super::Cluster;
use super::record::{Make, Pool, Record, Site, number};
use super::resolve::Resolved;
use crate::groups::{groups_to_build, is_control_plane};
use crate::{InfraSpec, Instance};

/// Nova takes 65,535 characters of base64.
const MOST_USER_DATA: usize = 49_149;
const NODE_PORTS: (u16, u16) = (30_000, 32_767);
pub const NODE_PORTS_FLAG: &str = "service-node-port-range";

#[derive(Clone, PartialEq)]
pub struct Layout {
    pub record: Record,
    /// By group of workers.
    pub sizes: BTreeMap<String, u32>,
}

impl Cluster {
    /// `now` is the stack's layout, if there is one, and `live` holds all of its servers.
    pub fn next(
        &self,
        resolved: Resolved,
        infra_spec: &InfraSpec,
        now: Option<&Layout>,
        live: &[Instance],
    ) -> Result<Layout> {
        let groups = groups_to_build(&self.spec, infra_spec, "Nova", MOST_USER_DATA)?;
        let Resolved { site, makes } = resolved;
        let old = now.map(|now| &now.record);
        let site = self.lasting_site(site, old, live)?;
        let control_plane =
            control_plane(&makes[CONTROL_PLANE_GROUP], infra_spec, old.map(|old| &old.control_plane), live);
        check_endpoint(&site, control_plane.kept.len())?;

        let mut workers = old.map(|old| old.workers.clone()).unwrap_or_default();
        let mut sizes = now.map(Layout::intended_sizes).unwrap_or_default();
        workers.retain(|group, _| makes.contains_key(group) || of(live, group).next().is_some());
        sizes.retain(|group, _| workers.contains_key(group));
        for (group, script) in groups.into_iter().filter(|(group, _)| !is_control_plane(group)) {
            let make = makes[&group.name].clone();
            let kept = (of(live, &group.name).filter_map(|it| Some((it, workers.get(&group.name)?.make_of(it)))))
                .filter(|(_, made)| **made != make)
                .map(|(name, made)| (name.to_owned(), made.clone()))
                .collect();
            let bounds = group.order.autoscale.map(|bounds| (bounds.min, bounds.max));
            let asked = match (bounds, sizes.get(&group.name)) {
                (Some((min, max)), Some(size)) => (*size).clamp(min, max),
                _ => group.count,
            };
            let size = asked.max(of(live, &group.name).count() as u32);
            let mut pool = Pool { make, user_data: script.into(), bounds, kept };
            pool.admit(size);
            workers.insert(group.name.clone(), pool);
            sizes.insert(group.name.clone(), size);
        }
        let record = Record {
            cluster: self.spec.name.clone(),
            owner: self.owner.clone(),
            site,
            allow_from: self.allow_from(),
            dns_nameservers: self.section.dns_nameservers.clone(),
            node_ports: self.node_ports(),
            control_plane,
            workers,
            owed_sizes: BTreeMap::new(),
        };
        Ok(Layout { record, sizes })
    }

    /// A cloud that gains Octavia does not move a running cluster's address.
    pub fn lasting_site(&self, asked: Site, old: Option<&Record>, live: &[Instance]) -> Result<Site> {
        let Some(old) = old.map(|old| &old.site).filter(|_| !live.is_empty()) else { return Ok(asked) };
        ensure!(
            old.network == asked.network && old.external_network == asked.external_network,
            "`{}` now leads to other networks than the cluster's servers are on; name the first ones by their IDs",
            self.cloud.key
        );
        Ok(old.clone())
    }

    pub fn allow_from(&self) -> Vec<String> {
        let mut ranges: Vec<_> = self.cloud.allow_from.iter().map(ToString::to_string).collect();
        ranges.sort();
        ranges.dedup();
        ranges
    }

    pub fn node_ports(&self) -> (u16, u16) {
        self.declared_node_ports().unwrap_or(NODE_PORTS)
    }

    fn declared_node_ports(&self) -> Option<(u16, u16)> {
        let range = self.spec.components.values().find_map(|it| it.flags.get(NODE_PORTS_FLAG))?.last()?;
        let (first, rest) = range.split_once(['-', '+'])?;
        let (first, rest): (u16, u16) = (first.trim().parse().ok()?, rest.trim().parse().ok()?);
        Some((first, if range.contains('+') { first.checked_add(rest)? } else { rest }))
    }
}

impl Layout {
    /// With no room for any server but these. Otherwise Heat would make a new one for each that is gone.
    pub fn with_only(&self, live: &[Instance]) -> Self {
        let mut next = self.clone();
        next.record.owed_sizes.clear();
        let is_live = |name: &String, _: &mut Make| live.iter().any(|it| it.name == *name);
        next.record.control_plane.kept.retain(is_live);
        for (group, pool) in &mut next.record.workers {
            let size = of(live, group).count() as u32;
            pool.kept.retain(is_live);
            pool.admit(size);
            next.sizes.insert(group.clone(), size);
        }
        next
    }

    /// The first of a repair's two updates. Whoever makes the second learns the sizes from it.
    pub fn cleared(&self, live: &[Instance]) -> Self {
        let mut next = self.with_only(live);
        next.record.owed_sizes = self.sizes.clone();
        next
    }

    pub fn intended_sizes(&self) -> BTreeMap<String, u32> {
        let owed = |group| self.record.owed_sizes.get(group).copied().unwrap_or_default();
        self.sizes.iter().map(|(group, size)| (group.clone(), owed(group).max(*size))).collect()
    }

    pub fn lacks_servers(&self, live: &[Instance]) -> bool {
        self.record.control_plane.kept.keys().any(|name| live.iter().all(|it| it.name != *name))
            || self.intended_sizes().iter().any(|(group, size)| of(live, group).count() < *size as usize)
    }
}

/// Those of each group's `members`, by number, that have no server in `live`.
pub fn vacant(members: &BTreeMap<String, Vec<String>>, live: &[Instance]) -> BTreeMap<String, Vec<String>> {
    let mut vacant = members.clone();
    for (group, numbers) in &mut vacant {
        numbers.retain(|member| of(live, group).all(|name| number(name) != member));
    }
    vacant
}

pub fn check_endpoint(site: &Site, machines: usize) -> Result<()> {
    ensure!(
        site.has_balancer || machines <= 1,
        "{machines} control-plane machines need a load balancer, and the cluster was made without Octavia; \
         set `controlPlane.count` to 1"
    );
    Ok(())
}

fn control_plane(make: &Make, infra_spec: &InfraSpec, old: Option<&Pool>, live: &[Instance]) -> Pool {
    let mut kept: BTreeMap<_, _> =
        of(live, CONTROL_PLANE_GROUP).filter_map(|name| Some((name.to_owned(), old?.make_of(name).clone()))).collect();
    for name in &infra_spec.control_plane {
        let emptiest = make.zones.iter().min_by_key(|zone| kept.values().filter(|it| it.zones.contains(zone)).count());
        let zone = infra_spec.placed.get(name).or(emptiest);
        let placed = Make { zones: zone.into_iter().cloned().collect(), is_spread: true, ..make.clone() };
        kept.entry(name.clone()).or_insert(placed);
    }
    let user_data = infra_spec.user_data.get(CONTROL_PLANE_GROUP).or(old.map(|old| &old.user_data));
    Pool { make: make.clone(), user_data: user_data.cloned().unwrap_or_default(), bounds: None, kept }
}

fn of<'a>(live: &'a [Instance], group: &'a str) -> impl Iterator<Item = &'a str> {
    live.iter().filter(move |it| it.group == group).map(|it| it.name.as_str())
}
