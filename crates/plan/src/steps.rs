//! Puts a plan's steps in an order that keeps etcd's quorum, a place for each pod, and a way back.

use kubeplumb_cluster::NodeInfo;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_protocol::ReleaseFormat;
use kubeplumb_protocol::cloud::CONTROLLER_ADD_ON;
use kubeplumb_protocol::endpoint::BALANCER;
use kubeplumb_spec::Spec;

use crate::ENDPOINT;
use crate::plan::Upgrades;
use crate::step::Step::*;
use crate::{Action, MachineChange, Observed, Plan, Snapshot, Step};

impl Plan {
    pub(crate) fn order_steps(&self, spec: Option<&Spec>) -> Vec<Step> {
        let Observed { snapshot: Snapshot { nodes, history }, is_new, .. } = &self.observed;
        let mut steps = Vec::new();
        let mut add = |is_needed: bool, more: &[Step]| steps.extend_from_slice(if is_needed { more } else { &[] });
        let is_on_cloud = spec.is_some_and(|spec| spec.provider.cloud().is_some());
        if *is_new || is_on_cloud && self.desired.awaits_cloud {
            add(is_on_cloud, &[EnsureInfra]);
            add(*is_new, &[Init]);
            add(true, &[PlanAgain]);
            return steps;
        }
        let present = self.observed.machines.iter().flat_map(|machines| &machines.present);
        let (acts, has_machines) = (!self.is_empty(), self.observed.machines.is_some());
        let has_groups = self.observed.cloud.is_some();
        let joining = Vec::from_iter(self.to_join().map(|machine| machine.name.clone()));

        add(!self.reinstalls.is_empty() || history.newest().is_none(), &[ReinstallObjects]);
        let staying = present.filter(|it| it.running && self.machines.iter().all(|change| change.name != it.name));
        let has_archives = has_machines && spec.is_some_and(|spec| !spec.image_archives.is_empty());
        add(has_archives, &[LoadImages(staying.map(|machine| machine.name.clone()).collect())]);
        for node in nodes.iter().filter(|node| node.cordoned_to_leave && self.keeps(&node.name)) {
            add(spec.is_some(), &[Uncordon(node.name.clone())]);
        }
        let is_away = |node: &&NodeInfo| {
            node.is_down() && node.report.is_some() && !node.is_control_plane() && self.keeps(&node.name)
        };
        let away = Vec::from_iter(nodes.iter().filter(is_away).map(|node| node.name.clone()));
        add(has_machines && self.desired.fixed[ENDPOINT] == BALANCER && !away.is_empty(), &[SendApiServers(away)]);
        add(is_on_cloud && has_machines && acts, &[ShareCloudFacts]);
        add(has_machines && (acts || self.observed.owes_state), &[ShareState]);
        add(has_groups, &[UploadArtifacts { except: joining.clone() }]);
        // A rollout counts Nodes, and would not know that etcd is a member short.
        add(true, &self.removals(true, |machine| self.is_lost(machine)));

        add(!self.agents.direct.is_empty(), &[ReplaceAgents(self.agents.direct.clone())]);
        add(!self.agents.by_release.is_empty(), &[UpgradeAgents(self.agents.by_release.clone())]);
        let behind = self.nodes_for_a_new_runtime();
        add(has_machines && !behind.is_empty(), &[BringRuntime(behind)]);
        if self.publishes_spec() {
            let Upgrades { kubernetes, etcd } = &self.upgrades;
            add(!self.upgrades.is_empty(), &[RehearseUpgrade([&kubernetes[..], etcd].concat())]);
            // An upgrade that is taken up again keeps the backup from before it began.
            let mut control_plane = nodes.iter().filter(|it| it.is_control_plane() && it.report.is_some());
            let is_unbegun = control_plane.all(|it| self.upgrades.includes(&it.name) || !self.keeps(&it.name));
            add(!self.upgrades.is_empty() && is_unbegun, &[Backup]);
            // User data pins the old kubeplumb, which could not read a new format.
            add(has_groups && history.newest().is_some_and(|it| it.format < ReleaseFormat::default()), &[EnsureGroups]);
            add(true, &self.rotation_steps());
            add(self.desired.rewrites_secrets, &[RewriteSecrets]);
            add(true, &[Publish(self.last_release())]);
        }
        add(self.revokes_signers(), &[UnbindSigners { is_last: false }]);
        add(true, &[AwaitRollout(self.last_release())]);
        let is_unrecorded = self.observed.recorded.as_ref().is_some_and(|fixed| *fixed != self.desired.fixed);
        add(is_unrecorded, &[RecordVersion]);

        add(true, &self.removals(true, |machine| !self.is_lost(machine) && self.is_in_the_way(machine)));
        add(has_groups && !joining.is_empty(), &[CreateMachines(joining.clone())]);
        add(!joining.is_empty(), &[Join(joining)]);
        // No new worker takes pods until the cloud's controller has initialised it.
        let (controller, other_add_ons): (Vec<_>, Vec<_>) =
            self.add_ons.iter().cloned().partition(|name| name == CONTROLLER_ADD_ON);
        add(!controller.is_empty(), &[ApplyAddOns(controller)]);
        add(has_groups && acts, &[UploadArtifacts { except: Vec::new() }, EnsureGroups]);
        let successors_group = self.successor.as_ref().map(|it| &it.group).filter(|group| *group != CONTROL_PLANE);
        add(has_groups && acts && successors_group.is_none(), &[AwaitWorkers]);
        // Add-ons may need the spec's DNS settings, unless one of them is the pod network that DNS needs.
        let (amends, brings_network) = (
            !self.observed.unamended.is_empty(),
            self.desired.fixed.get("network.plugin").is_some_and(|it| it == "none"),
        );
        add(amends && !brings_network, &[Amend]);
        add(!other_add_ons.is_empty(), &[ApplyAddOns(other_add_ons)]);
        add(amends && brings_network, &[Amend]);
        if let Some(group) = successors_group {
            // An autoscaled group's size does not show that an earlier run has left it an unproved successor.
            let mut groups = spec.iter().flat_map(|spec| &spec.groups);
            add(groups.any(|it| it.name == *group && it.order.autoscale.is_some()), &[ProveSuccessors]);
            add(true, &[AddSuccessor(group.clone()), AwaitWorkers]);
        }
        add(self.machines_to(Action::Delete).any(|it| self.is_outdated(&it.name)), &[ProveSuccessors]);
        add(true, &self.removals(false, |machine| !self.is_lost(machine) && !self.is_in_the_way(machine)));
        add(has_groups && acts, &[EnsureGroups, PruneArtifacts]);
        add(is_unrecorded || !self.machines.is_empty() || has_groups && acts, &[ShareState]);
        add(true, &[Verify]);
        add(self.machines_to(Action::Create).next().is_some(), &[SpreadDns]);
        let has_former_signers = history.newest().is_some_and(|release| !release.signer_changes.is_empty());
        add(self.revokes_signers() || has_former_signers, &[UnbindSigners { is_last: true }]);
        steps
    }

    fn removals(&self, is_in_the_way: bool, is_due: impl Fn(&MachineChange) -> bool) -> Vec<Step> {
        let both = |MachineChange { name, .. }: &MachineChange| {
            [Retire { node: name.clone(), is_in_the_way }, DeleteMachine { node: name.clone(), is_in_the_way }]
        };
        self.machines_to(Action::Delete).filter(|machine| is_due(machine)).flat_map(both).collect()
    }

    fn is_lost(&self, MachineChange { name, group, .. }: &MachineChange) -> bool {
        let mut in_cloud = self.observed.machines.iter().flat_map(|machines| &machines.in_cloud);
        group == CONTROL_PLANE && in_cloud.any(|status| status.instances.iter().all(|it| it.name != *name))
    }

    /// etcd takes no new member while one is down, and a name has one holder.
    fn is_in_the_way(&self, MachineChange { name, group, .. }: &MachineChange) -> bool {
        let is_down = self.observed.snapshot.nodes.iter().any(|node| node.name == *name && node.is_down())
            || self.observed.machines.iter().any(|machines| machines.unreachable.contains(name));
        let has_joined = self.observed.snapshot.nodes.iter().any(|node| node.name == *name && node.report.is_some())
            || self.observed.machines.iter().any(|machines| machines.once_joined.contains(name));
        group == CONTROL_PLANE && is_down
            || self.is_outdated(name) && !has_joined
            || self.machines_to(Action::Create).any(|joining| joining.name == *name)
    }
}
