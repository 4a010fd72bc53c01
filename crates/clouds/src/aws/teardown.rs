//! Ending one machine, or the whole cluster.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::api::{BALANCING, CLASSIC_BALANCING, EC2, SCALING, unless};
use super::base::BALANCERS;
use super::stacks::Stack;
use super::tags::{self, filter};
use super::{Amazon, stack_name};
use crate::fields::Fields;
use crate::http::wait_for;
use crate::{Instance, Progress};

const TIMEOUT: Duration = Duration::from_secs(20 * 60);
const MOST_ASKED_FOR_TAGS: usize = 20;

impl Amazon {
    pub(super) fn remove_one(&self, instance: &Instance, progress: Progress) -> Result<()> {
        progress(&format!("Ending {}", instance.name));
        let stacks = self.stacks()?;
        let with = |key: &str| stacks.iter().find(|stack| stack.outputs.get(key).is_some_and(|id| *id == instance.id));
        if let Some(stack) = with("Server") {
            let groups = stacks.iter().flat_map(|it| BALANCERS.map(|name| it.outputs.get(&format!("{name}Targets"))));
            for group in groups.flatten() {
                let request = json!({"TargetGroupArn": group, "Targets": [{"Id": instance.id}]});
                unless(&["InvalidTarget"], self.api()?.call(BALANCING, "DeregisterTargets", request))?;
            }
            return self.delete_stacks(&[stack]);
        }
        let stack = stacks.iter().find(|stack| stack.name == stack_name(&self.spec.name, Some(&instance.group)));
        let scaling = stack.map(|stack| self.scaling(stack)).transpose()?.flatten();
        match scaling.filter(|scaling| scaling.members("").any(|id| id == instance.id)) {
            Some(scaling) if scaling.members("Terminat").any(|id| id == instance.id) => {}
            Some(scaling) => {
                if scaling.size() == scaling.bounds().min && scaling.size() > 0 {
                    let request = json!({"AutoScalingGroupName": scaling.name(), "MinSize": scaling.size() - 1});
                    self.api()?.call(SCALING, "UpdateAutoScalingGroup", request)?;
                }
                let request = json!({"InstanceId": instance.id, "ShouldDecrementDesiredCapacity": scaling.size() > 0});
                self.api()?.call(SCALING, "TerminateInstanceInAutoScalingGroup", request)?;
            }
            None => return self.end_strays(|id| id == instance.id),
        }
        self.await_end(|id| id == instance.id)
    }

    /// Machines of the cluster that no group holds any more.
    fn end_strays(&self, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
        for server in self.own_servers()?.iter().filter(|server| is_chosen(server.id())) {
            self.api()?.call(EC2, "TerminateInstances", json!({"InstanceId": [server.id()]}))?;
        }
        self.await_end(is_chosen)
    }

    fn await_end(&self, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
        wait_for("machines to end", TIMEOUT, || {
            Ok((!self.own_servers()?.iter().any(|server| is_chosen(server.id()))).then_some(()))
        })
    }

    pub(super) fn destroy_all(&self, progress: Progress) -> Result<()> {
        let stacks = self.stacks()?;
        if let Some(vpc) = stacks.iter().find_map(|stack| stack.outputs.get("Network")) {
            let mut held: Vec<_> = self.balancers()?.into_iter().filter(|it| it.1 == *vpc).map(|it| it.0).collect();
            if held.is_empty() {
                let groups = self.ec2("DescribeSecurityGroups", &[filter("vpc-id", vpc)], "securityGroupInfo")?;
                let foreign = groups.iter().filter(|it| it.text("groupName") != "default");
                let foreign = foreign
                    .filter(|it| !stacks.iter().flat_map(|it| it.outputs.values()).any(|id| it["groupId"] == **id));
                held.extend(foreign.map(|it| format!("security group {}", it.text("groupId"))));
            }
            let help = "delete the cluster's LoadBalancer Services, or else these, and try again. Nothing was deleted";
            ensure!(held.is_empty(), "AWS cannot delete {vpc} while it holds: {}; {help}", held.join(", "));
        }
        let (base, rest): (Vec<&Stack>, Vec<_>) = stacks.iter().partition(|it| !it.tags.contains_key(tags::GROUP));
        progress("Ending the machines");
        self.delete_stacks(&rest)?;
        self.end_strays(|_| true)?;
        progress("Deleting the load balancers, the firewall and the roles");
        self.delete_stacks(&base)
    }

    pub(super) fn left_behind(&self) -> Result<Vec<String>> {
        let mut volumes = BTreeSet::new();
        let tagged =
            self.ec2("DescribeVolumes", &[filter("tag-key", &tags::controllers(&self.spec.name))], "volumeSet")?;
        volumes.extend(tagged.iter().map(|volume| volume.text("volumeId").to_owned()));
        for server in self.own_servers()? {
            for disk in server.0.list("blockDeviceMapping").iter().map(|it| &it["ebs"]) {
                match disk.text("deleteOnTermination") {
                    "true" => volumes.remove(disk.text("volumeId")),
                    _ => volumes.insert(disk.text("volumeId").into()),
                };
            }
        }
        let balancers = self.balancers()?.into_iter().map(|(line, _)| line);
        Ok(balancers.chain(volumes.iter().map(|id| format!("volume {id}"))).collect())
    }

    /// A line for each that the controller has made, and its VPC.
    fn balancers(&self) -> Result<Vec<(String, String)>> {
        let kinds = [
            (BALANCING, "LoadBalancers", "LoadBalancerArn", "ResourceArn", "VpcId"),
            (CLASSIC_BALANCING, "LoadBalancerDescriptions", "LoadBalancerName", "LoadBalancerName", "VPCId"),
        ];
        let mut found = Vec::new();
        for (service, list, id, id_in_tags, vpc) in kinds {
            for some in self.api()?.list(service, "DescribeLoadBalancers", json!({}), list)?.chunks(MOST_ASKED_FOR_TAGS)
            {
                let query = json!({format!("{id_in_tags}s"): Value::from_iter(some.iter().map(|it| it.text(id)))});
                for described in self.api()?.list(service, "DescribeTags", query, "TagDescriptions")? {
                    let tags = tags::read(&described);
                    let balancer = some.iter().find(|it| it[id] == described[id_in_tags]);
                    if let Some(it) = balancer.filter(|_| tags.contains_key(&tags::controllers(&self.spec.name))) {
                        let of = tags.get("kubernetes.io/service-name").map(|name| format!(" of the Service {name}"));
                        let line = format!("load balancer {}{}", it.text("LoadBalancerName"), of.unwrap_or_default());
                        found.push((line, it.text(vpc).into()));
                    }
                }
            }
        }
        Ok(found)
    }
}
