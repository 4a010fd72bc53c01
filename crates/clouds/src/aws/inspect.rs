//! What each machine is, and what it runs on.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::json;

use super::api::{Api, EC2};
use super::machines::DATA_DEVICE;
use super::network::{Layout, kind_of_subnets, subnet_of};
use super::survey::Server;
use super::tags::{self, filter};
use super::{Amazon, stack_name};
use crate::fields::Fields;
use crate::groups::{Offer, is_control_plane};
use crate::{Comparison, InfraSpec, Inspection, Instance};

/// With their providerIDs.
pub fn live_machines(cluster: &str, region: &str, provider_ids: &[&str]) -> Result<Vec<(String, Instance)>> {
    let ids = Vec::from_iter(provider_ids.iter().filter_map(|id| id.rsplit('/').next()));
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let filters = [json!({"Name": "instance-id", "Value": ids}), filter(&format!("tag:{}", tags::CLUSTER), cluster)];
    let found = Api::new(region).list(EC2, "DescribeInstances", json!({"Filter": filters}), "reservationSet")?;
    let servers = found.iter().flat_map(|it| it.list("instancesSet")).cloned().map(Server);
    let live = servers.filter(|server| matches!(server.state(), "pending" | "running"));
    Ok(live.map(|it| (format!("aws:///{}/{}", it.zone(), it.id()), it.instance(cluster))).collect())
}

impl Amazon {
    pub(super) fn inspections(&self) -> Result<Vec<Inspection>> {
        let base = self.stack(&stack_name(&self.spec.name, None))?;
        let Some(base) = base.filter(|it| it.outputs.contains_key("Layout")) else { return Ok(Vec::new()) };
        let (resolved, is_private) = (self.resolve()?, self.wants_private_workers(Some(&Layout::of(&base)?)));
        let volumes =
            self.ec2("DescribeVolumes", &[filter(&format!("tag:{}", tags::OWNER), &self.owner)], "volumeSet")?;
        let sizes: BTreeMap<_, _> = volumes.iter().map(|it| (it.text("volumeId"), it.number::<u64>("size"))).collect();
        let inspect = |server: &Server| {
            let instance = server.instance(&self.spec.name);
            let group = self.spec.groups.iter().find(|group| group.name == instance.group)?;
            let disk = |device: &str| {
                let disk = server.0.list("blockDeviceMapping").iter().find(|it| it["deviceName"] == device)?;
                Some(sizes.get(disk["ebs"].text("volumeId")).copied().flatten())
            };
            let (root, data) = (disk(server.0.text("rootDeviceName")).flatten(), disk(DATA_DEVICE));
            let found = Offer {
                machine_type: server.0["instanceType"].as_str().map(String::from),
                image: server.0["imageId"].as_str().map(String::from),
                root_gib: root,
                data_gib: data.flatten(),
                zones: vec![server.zone().into()],
                ..Offer::default()
            };
            let image = resolved.disks[&group.name].image.as_str();
            let wanted = Offer::of(group, image, resolved.zones(group), &InfraSpec::default());
            let mut inspection = wanted.inspect(&found, root.is_some() && data != Some(None), instance);
            if !is_control_plane(group) && !self.uses_a_network() {
                let private = base.outputs.get(&subnet_of(server.zone(), true));
                inspection.settings.push(Comparison {
                    group: group.name.clone(),
                    setting: format!("{}.workerSubnets", self.cloud.key),
                    wanted: Some(kind_of_subnets(is_private)),
                    found: Some(kind_of_subnets(private.is_some_and(|id| server.0["subnetId"] == **id))),
                });
            }
            Some(inspection)
        };
        Ok(self.own_servers()?.iter().filter(|server| !server.is_ending()).filter_map(inspect).collect())
    }
}
