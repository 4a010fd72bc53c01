//! Bringing the stacks to what the spec asks for.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kubeplumb_spec::{Bounds, CONTROL_PLANE_GROUP, Group};
use serde_json::json;

use super::api::{BALANCING, EC2, SCALING};
use super::base::CONTROL_PLANE_FIREWALLS;
use super::machines::bounds;
use super::network::{Layout, subnet_of};
use super::resolve::Resolved;
use super::stacks::{Stack, Wanted};
use super::survey::with_workers_firewall;
use super::tags::{self, filter};
use super::{Amazon, MOST_USER_DATA, server_stack_name, stack_name};
use crate::fields::Fields;
use crate::groups::{emptiest, groups_to_build, is_control_plane, size_owed};
use crate::http::wait_for;
use crate::{InfraSpec, Progress};

const TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// Where machines go.
struct Site {
    resolved: Resolved,
    base: Stack,
}

impl Site {
    /// In a network that kubeplumb makes.
    fn is_private(&self, group: &Group) -> Result<bool> {
        Ok(!is_control_plane(group) && Layout::of(&self.base)?.has_private_workers)
    }

    fn subnet(&self, group: &Group, zone: &str) -> Result<&str> {
        match &self.resolved.existing {
            Some(existing) => Ok(existing.subnets[zone].as_str()),
            None => self.base.output(&subnet_of(zone, self.is_private(group)?)),
        }
    }

    fn is_public(&self, group: &Group) -> Result<(&'static str, String)> {
        let is_public = self.resolved.existing.as_ref().is_none_or(|it| it.is_public) && !self.is_private(group)?;
        Ok(("IsPublic", is_public.to_string()))
    }
}

impl Amazon {
    pub(super) fn build_all(&self, infra_spec: &InfraSpec, progress: Progress) -> Result<()> {
        let groups = groups_to_build(&self.spec, infra_spec, "aws", MOST_USER_DATA)?;
        let resolved = self.resolve()?;
        progress("Setting up the network, the firewall and the API's load balancers");
        let site = Site { base: self.build_base(&resolved)?, resolved };
        progress("Setting up what each group's new machines get");
        let wanted = groups.iter().map(|(group, script)| self.group_stack(&site, group, script));
        let stacks = self.put_stacks(&wanted.collect::<Result<Vec<_>>>()?)?;
        self.clear_away(progress)?;
        self.build_servers(&site, infra_spec, progress)?;
        let workers = || groups.iter().zip(&stacks).filter(|((group, _), _)| !is_control_plane(group));
        let mut growing = Vec::new();
        for ((group, _), stack) in workers() {
            growing.extend(self.grow(group, stack, progress)?.map(|earlier| (group, stack, earlier)));
        }
        growing.into_iter().try_for_each(|(group, stack, earlier)| self.await_machines(group, stack, &earlier))
    }

    fn build_base(&self, resolved: &Resolved) -> Result<Stack> {
        let name = stack_name(&self.spec.name, None);
        let had = self.settled(&name)?.as_ref().map(Layout::of).transpose()?;
        let is_public = resolved.existing.as_ref().is_none_or(|existing| existing.is_public);
        let zones = resolved.zones(&self.spec.groups[0]);
        let layout = self.grow_layout(had, zones, is_public)?;
        let mut parameters = Vec::new();
        if let Some(existing) = &resolved.existing {
            let subnets = layout.endpoint_zones.iter().map(|zone| {
                let help =
                    || format!("the API's load balancer is in {zone}: list its subnet in `provider.aws.subnets`");
                existing.subnets.get(zone).map(|id| id.as_str()).with_context(help)
            });
            let subnets = subnets.collect::<Result<Vec<_>>>()?.join(",");
            parameters = vec![("Vpc", existing.vpc.to_string()), ("EndpointSubnets", subnets)];
        }
        let wanted = Wanted { name, template: self.base_template(&layout), parameters, tags: self.marks(None) };
        Ok(self.put_stacks(&[wanted])?.remove(0))
    }

    fn group_stack(&self, site: &Site, group: &Group, script: &str) -> Result<Wanted> {
        let name = stack_name(&self.spec.name, Some(&group.name));
        let stack = self.settled(&name)?;
        let scaling = stack.as_ref().map(|stack| self.scaling(stack)).transpose()?.flatten();
        if let Some(hollow) = stack.filter(|stack| stack.outputs.contains_key("Scaling") && scaling.is_none()) {
            // Someone has deleted the group, and no update would make it again.
            self.delete_stacks(&[&hollow])?;
        }
        let (disk, zones) = (&site.resolved.disks[&group.name], site.resolved.zones(group));
        let subnets = zones.iter().map(|zone| site.subnet(group, zone)).collect::<Result<Vec<_>>>()?;
        let profile = if is_control_plane(group) { "ControlPlaneProfile" } else { "WorkerProfile" };
        let parameters = vec![
            ("Image", disk.image.to_string()),
            ("RootDevice", disk.root_device.clone()),
            ("KeyPair", site.resolved.keypair.clone().unwrap_or_default()),
            ("Profile", site.base.output(profile)?.into()),
            ("Firewalls", site.base.output("NodeFirewall")?.into()),
            ("Subnets", subnets.join(",")),
            ("Zones", zones.join(",")),
            site.is_public(group)?,
        ];
        let template = self.group_template(group, script, scaling.map(|scaling| scaling.size()));
        Ok(Wanted { name, template, parameters, tags: self.marks(Some(&group.name)) })
    }

    /// Deletes the stacks of machines that are gone, and of empty groups that have left the spec.
    fn clear_away(&self, progress: Progress) -> Result<()> {
        for stack in self.stacks()? {
            let is_in_spec = |name: &String| self.spec.groups.iter().any(|group| group.name == *name);
            if !stack.tags.contains_key(tags::MACHINE) && stack.tags.get(tags::GROUP).is_none_or(is_in_spec) {
                continue;
            }
            let Some(stack) = self.settled(&stack.name)? else { continue };
            let is_spent = match stack.outputs.get("Server") {
                Some(id) => self.servers(&[filter("instance-id", id)])?.iter().all(|server| server.is_ending()),
                None => {
                    self.scaling(&stack)?.is_none_or(|it| it.size() == 0 && it.members("").eq(it.members("Terminat")))
                }
            };
            if is_spent {
                progress(&format!("Deleting the stack {}, which has no machine", stack.name));
                self.delete_stacks(&[&stack])?;
            }
        }
        Ok(())
    }

    fn build_servers(&self, site: &Site, infra_spec: &InfraSpec, progress: Progress) -> Result<()> {
        let mut servers = self.own_servers()?;
        servers.retain(|server| server.tag(tags::GROUP) == CONTROL_PLANE_GROUP && !server.is_ending());
        let mut taken: Vec<_> = servers.iter().map(|server| server.zone()).collect();
        let zones = site.resolved.zones(&self.spec.groups[0]);
        let firewalls = CONTROL_PLANE_FIREWALLS.iter().map(|it| site.base.output(it)).collect::<Result<Vec<_>>>()?;
        let mut wanted = Vec::new();
        for machine in &infra_spec.control_plane {
            let name = server_stack_name(&self.spec.name, machine);
            if self.stack(&name)?.is_some() {
                continue;
            }
            let group = self.stack(&stack_name(&self.spec.name, Some(CONTROL_PLANE_GROUP)))?;
            let group = group.context("the control plane has no user data")?;
            let zone = emptiest(&zones, |zone| taken.iter().filter(|it| **it == zone).count());
            let zone = infra_spec.placed.get(machine).map_or(zone, String::as_str);
            taken.push(zone);
            progress(&format!("Starting {machine} in {zone}"));
            let parameters = vec![
                ("Launch", group.output("Launch")?.into()),
                ("Version", group.output("Version")?.into()),
                ("Subnet", site.subnet(&self.spec.groups[0], zone)?.into()),
                ("Firewalls", firewalls.join(",")),
                site.is_public(&self.spec.groups[0])?,
            ];
            let mut tags = self.marks(Some(CONTROL_PLANE_GROUP));
            tags.insert(tags::MACHINE.into(), machine.clone());
            wanted.push(Wanted {
                name,
                template: self.server_template(machine, CONTROL_PLANE_GROUP),
                parameters,
                tags,
            });
        }
        self.put_stacks(&wanted)?;
        for server in with_workers_firewall(&site.base, &servers) {
            // The call replaces the whole list, which may have security groups of the operator's.
            let of_workers = site.base.output("NodeFirewall")?;
            let present = server.0.list("groupSet").iter().map(|it| it.text("groupId"));
            let others = present.filter(|id| *id != of_workers && !firewalls.contains(id));
            let all = Vec::from_iter(firewalls.iter().copied().chain(others));
            self.api()?.call(EC2, "ModifyInstanceAttribute", json!({"InstanceId": server.id(), "GroupId": all}))?;
        }
        for target in self.missing_targets(&site.base, &self.own_servers()?)? {
            self.api()?.call(BALANCING, "RegisterTargets", target)?;
        }
        Ok(())
    }

    /// If machines are to be waited for, gives the IDs of the group's activities so far.
    fn grow(&self, group: &Group, stack: &Stack, progress: Progress) -> Result<Option<BTreeSet<String>>> {
        let scaling = self.scaling(stack)?.with_context(|| format!("the stack {} has lost its group", stack.name))?;
        let (api, name, is_new) = (self.api()?, scaling.name(), !scaling.has_tag(tags::STARTED));
        if scaling.rebalances() {
            // It would end machines, undrained, to even out the zones. CloudFormation has no property for this.
            let request = json!({"AutoScalingGroupName": name, "ScalingProcesses": ["AZRebalance"]});
            api.call(SCALING, "SuspendProcesses", request)?;
        }
        let size = size_owed(group, scaling.size(), is_new);
        let (grows, (min, max)) = (size > scaling.size(), bounds(group, Some(size)));
        let waits = grows || scaling.is_short() && (is_new || group.order.autoscale.is_none());
        let earlier = waits.then(|| self.activities(name)).transpose()?;
        if waits {
            progress(&format!("Growing {} to {size}", group.name));
        }
        if grows || scaling.bounds() != (Bounds { min, max }) {
            let size = grows.then_some(size);
            let request =
                json!({"AutoScalingGroupName": name, "MinSize": min, "MaxSize": max, "DesiredCapacity": size});
            api.call(SCALING, "UpdateAutoScalingGroup", request)?;
        }
        if is_new {
            let tag = json!({
                "ResourceType": "auto-scaling-group", "ResourceId": name,
                "Key": tags::STARTED, "Value": "true", "PropagateAtLaunch": false,
            });
            api.call(SCALING, "CreateOrUpdateTags", json!({"Tags": [tag]}))?;
        }
        Ok(earlier.map(|all| all.list("Activities").iter().map(|it| it.text("ActivityId").into()).collect()))
    }

    /// The newest first.
    fn activities(&self, scaling: &str) -> Result<serde_json::Value> {
        self.api()?.call(
            SCALING,
            "DescribeScalingActivities",
            json!({"AutoScalingGroupName": scaling, "MaxRecords": 20}),
        )
    }

    fn await_machines(&self, group: &Group, stack: &Stack, earlier: &BTreeSet<String>) -> Result<()> {
        wait_for(&format!("the machines of {}", group.name), TIMEOUT, || {
            let Some(scaling) = self.scaling(stack)?.filter(|scaling| scaling.is_short()) else { return Ok(Some(())) };
            let newest = &self.activities(scaling.name())?["Activities"][0];
            if newest.text("StatusCode") == "Failed" && !earlier.contains(newest.text("ActivityId")) {
                bail!(
                    "AWS cannot start a machine of {}, and will keep trying: {}",
                    group.name,
                    newest.text("StatusMessage")
                );
            }
            Ok(None)
        })
    }
}
