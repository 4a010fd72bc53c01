//! Replaces a cloud's outdated machines, one in each plan. Its successor is proved before it is drained.

use kubeplumb_clouds::{Comparison, Inspection};
use kubeplumb_cluster::names::{CONTROL_PLANE, UNPROVED_TAINT};
use kubeplumb_spec::{Bounds, Spec};

use crate::machines::free_control_plane_names;
use crate::{Action, MachineChange, Observed, Plan, Replacement, Successor};

impl Successor {
    /// A spec that asks for it.
    pub fn in_spec(&self, spec: &Spec) -> Spec {
        let mut spec = spec.clone();
        for group in spec.groups.iter_mut().filter(|group| group.name == self.group) {
            group.count = self.size;
            group.order.autoscale =
                group.order.autoscale.map(|it| Bounds { min: self.size, max: it.max.max(self.size) });
            self.zone.iter().for_each(|zone| group.order.zones = vec![zone.clone()]);
        }
        spec
    }
}

impl Plan {
    /// It follows all else, since a successor waits for a plan that has nothing more to do.
    pub(crate) fn add_replacements(&mut self, spec: &Spec) {
        let Observed { cloud: Some(cloud), machines: Some(machines), .. } = &self.observed else { return };
        let Some(status) = &machines.in_cloud else { return };
        let is_stuck = |it: &&Inspection| it.group == CONTROL_PLANE && status.lacks_balancer;
        let (stuck, mut due): (Vec<_>, Vec<_>) =
            machines.outdated.iter().filter(|it| self.keeps(&it.name)).partition(is_stuck);
        let why = "is outdated, and stays: without a load balancer the control plane has no room for its successor";
        self.warnings.extend(stuck.iter().map(|it| format!("{} {why}", it.name)));
        if cloud.keeps_outdated {
            let advice = "an outdated machine stays; `apply --allow-delete` replaces it";
            return self.warnings.extend(due.iter().map(|it| format!("{}: {advice}", it.name)));
        }
        // A bad image then shows on a worker, before it is near etcd. An unproved one would hold up all others.
        let mut unproved = self.observed.snapshot.nodes.iter().collect::<Vec<_>>();
        unproved.retain(|node| node.taints.iter().any(|taint| taint.key == UNPROVED_TAINT));
        due.sort_by_key(|it| (it.group == CONTROL_PLANE, unproved.iter().all(|node| node.name != it.name)));
        self.replacements = due.iter().map(|it| describe(it)).collect();
        // A worker that has never joined has no pods, and its group makes up for it.
        let is_due = |name: &String| due.iter().any(|it| it.name == *name && it.group != CONTROL_PLANE);
        let never_joined = self.machines.iter_mut().filter(|it| !machines.once_joined.contains(&it.name));
        never_joined.filter(|it| is_due(&it.name)).for_each(|it| it.action = Action::Delete);

        let Some(old) = due.first().filter(|_| self.machines.is_empty() && !self.publishes) else { return };
        let Some(group) = spec.groups.iter().find(|it| it.name == old.group) else { return };
        let members = Vec::from_iter(status.instances.iter().filter(|it| it.group == old.group));
        let change = |action, name| MachineChange { group: old.group.clone(), action, name };
        let (size, leaves) = (members.len() as u32, change(Action::Delete, old.name.clone()));
        let node = self.observed.snapshot.nodes.iter().find(|node| node.name == old.name);
        let has_grown = node.and_then(|node| node.succeeded_at).is_some_and(|at| size >= at && size > group.fewest());
        if has_grown && members.last().is_some_and(|newest| !self.is_outdated(&newest.name)) {
            // An earlier run has added its successor.
            return self.machines.push(leaves);
        }
        self.successor = Some(Successor {
            predecessor: old.name.clone(),
            group: old.group.clone(),
            size: size + 1,
            zone: group.order.zones.iter().find(|zone| **zone == old.zone).cloned(),
        });
        let name = match &*old.group {
            CONTROL_PLANE => free_control_plane_names(spec, status).next().expect("numbers do not end"),
            group => kubeplumb_clouds::name_prefix(&spec.name, group) + "*",
        };
        self.machines = vec![change(Action::Create, name), leaves];
    }

    pub(crate) fn is_outdated(&self, name: &str) -> bool {
        self.observed.machines.iter().flat_map(|it| &it.outdated).any(|it| it.name == name)
    }

    /// Whether later plans have machines to replace.
    pub fn leaves_replacements(&self) -> bool {
        self.replacements.iter().any(|it| self.keeps(&it.name))
    }
}

fn describe(machine: &Inspection) -> Replacement {
    let cause = |Comparison { setting, wanted, found, .. }: &Comparison| {
        let [found, wanted] = [found, wanted].map(|value| value.as_deref().unwrap_or("none"));
        format!("{setting} is {found}, not {wanted}")
    };
    Replacement {
        group: machine.group.clone(),
        name: machine.name.clone(),
        causes: machine.differences().map(cause).collect(),
    }
}
