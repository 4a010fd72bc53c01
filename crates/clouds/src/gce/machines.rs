//! Instance templates, managed groups and the control plane's servers.

use kubeplumb_spec::{CONTROL_PLANE_GROUP, Group};
use serde_json::{Value, json};

use super::Google;
use super::api::encoded;
use super::holdings::{INSTANCES, MANAGERS, Mark, TEMPLATES};
use super::resolve::Site;
use super::shared::Resource;
use crate::groups::{digest, emptiest, is_control_plane, node_labels, root_gib};

pub const USER_DATA_KEY: &str = "user-data";
pub const AUTOSCALERS_KEY: &str = "kube-env";

/// What cluster-autoscaler knows of a group that has no node.
pub fn autoscalers(group: &Group) -> Option<String> {
    group.order.autoscale?;
    let labels: Vec<_> = node_labels(group).iter().map(|(key, value)| format!("{key}={value}")).collect();
    let taints =
        group.taints.iter().map(|it| format!("{}={}:{}", it.key, it.value.as_deref().unwrap_or_default(), it.effect));
    let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let taints =
        Some(Vec::from_iter(taints).join(",")).filter(|it| !it.is_empty()).map(|it| format!(";node_taints={it}"));
    let variables = format!("os=linux;arch={arch};node_labels={}{}", labels.join(","), taints.unwrap_or_default());
    Some(format!("AUTOSCALER_ENV_VARS: {variables}"))
}

/// Whether a first build that is cut short between two zones would leave it within its bounds, yet below its `count`.
pub fn starts_in_steps(group: &Group) -> bool {
    group.order.zones.len() > 1 && group.count > group.fewest()
}

/// Adds `more` machines to the emptiest zones. `sizes` has one for each zone.
pub fn spread(zones: &[String], mut sizes: Vec<u32>, more: u32) -> Vec<u32> {
    let place = |zone: &str| zones.iter().position(|it| it == zone).unwrap_or(0);
    for _ in 0..more {
        let chosen = place(emptiest(zones, |zone| sizes[place(zone)] as usize));
        sizes[chosen] += 1;
    }
    sizes
}

impl Google {
    /// It cannot be changed, so its name follows from all that is in it.
    pub(super) fn instance_template(&self, site: &Site, group: &Group, script: &str) -> Resource {
        let disk = |gib: u64| json!({"autoDelete": true, "initializeParams": {"diskSizeGb": gib.to_string()}});
        let mut disks = vec![disk(root_gib(group))];
        disks[0]["boot"] = true.into();
        disks[0]["initializeParams"]["sourceImage"] = self.image(group).into();
        disks.extend(group.order.data_gib.map(disk));
        if let Some(kind) = disk_type(&group.order.machine_type) {
            disks.iter_mut().for_each(|disk| disk["initializeParams"]["diskType"] = kind.into());
        }
        // Debian's images have no cloud-init.
        let scripts = [USER_DATA_KEY, "startup-script"].map(|key| (key, script.to_owned()));
        let metadata = scripts.into_iter().chain(autoscalers(group).map(|text| (AUTOSCALERS_KEY, text)));
        let mut machine = json!({
            "description": json!(self.mark(&group.name)).to_string(),
            "machineType": group.order.machine_type,
            "disks": disks,
            "networkInterfaces": [{"network": site.network, "subnetwork": site.subnetwork}],
            "tags": {"items": [self.name("node")]},
            "metadata": {"items": Value::from_iter(metadata.map(|(key, value)| json!({"key": key, "value": value})))},
        });
        if is_control_plane(group) || !site.has_nat {
            machine["networkInterfaces"][0]["accessConfigs"] =
                json!([{"name": "external-nat", "type": "ONE_TO_ONE_NAT"}]);
        }
        if is_control_plane(group) {
            machine["tags"]["items"] = json!([self.name("node"), self.name("control-plane")]);
            machine["serviceAccounts"] =
                json!([{"email": self.account(), "scopes": ["https://www.googleapis.com/auth/compute"]}]);
        }
        let bounds = group.order.autoscale.map(|bounds| (bounds.min, bounds.max));
        let mark = Mark { zones: group.order.zones.clone(), bounds, ..self.mark(&group.name) };
        let name = self.name(&format!("{}-{}", group.name, digest(json!([machine, mark]).to_string())));
        Resource::new(self.collection(TEMPLATES), &name, &mark, json!({"properties": machine}))
    }

    /// A group has one in each zone: cluster-autoscaler knows no regional ones, and their zones cannot be changed.
    pub(super) fn manager(&self, group: &str, zone: &str, template: &str, size: u32, starting: bool) -> Resource {
        let body = json!({
            "baseInstanceName": self.name(group),
            "instanceTemplate": template,
            "targetSize": size,
            "updatePolicy": {"type": "OPPORTUNISTIC"},
            // A machine that GCE repairs starts from a blank disk, and needs the user data that joins today.
            "instanceLifecyclePolicy": {"forceUpdateOnRepair": "YES"},
        });
        let mark = Mark { starting, ..self.mark(group) };
        Resource::new(self.in_zone(zone, MANAGERS), &self.name(&format!("{group}-machines")), &mark, body)
    }

    /// With the query that names its template.
    pub(super) fn server(&self, name: &str, zone: &str, template: &str) -> (Resource, String) {
        let server = Resource::new(self.in_zone(zone, INSTANCES), name, &self.mark(CONTROL_PLANE_GROUP), json!({}));
        (server, format!("?sourceInstanceTemplate={}", encoded(template)))
    }
}

/// These series get spinning disks by default, which are too slow for etcd. Later ones' defaults will do.
fn disk_type(machine_type: &str) -> Option<&'static str> {
    let series = machine_type.split('-').next()?;
    ["c2", "c2d", "custom", "e2", "n1", "n2", "n2d", "t2a", "t2d"].contains(&series).then_some("pd-balanced")
}
