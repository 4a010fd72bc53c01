//! Google Compute Engine, through its REST API.

mod account;
mod api;
mod build;
mod holdings;
mod inspect;
mod machines;
mod resolve;
mod roles;
mod shared;
mod survey;
mod teardown;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use kubeplumb_spec::{Cloud, CloudKind, Gce, Provider, Spec, gce_region};
use serde_json::{Value, json};

use self::api::Api;
use self::holdings::Holdings;
pub(crate) use self::inspect::live_machines;
use self::machines::{spread, starts_in_steps};
use crate::driver::survivors_if_known;
use crate::groups::{groups_to_build, is_control_plane};
use crate::{Comparison, ConfigKey, Driver, Found, InfraSpec, InfraStatus, Inspection, Instance, Progress};

/// Every zone that the cluster has had. Machines stay in one that has left the spec.
const ZONES: &str = "zones";
/// It is given twice, and all metadata must be under 512 KB.
const MOST_USER_DATA: usize = 250_000;

struct Google {
    spec: Spec,
    cloud: Cloud,
    section: Gce,
    owner: String,
    known: Found,
    api: Api,
}

/// Panics unless the spec's cloud is GCE.
pub fn driver(spec: &Spec, owner: &str, known: &Found) -> Box<dyn Driver> {
    let Some(cloud @ Cloud { kind: CloudKind::Gce(section), .. }) = spec.provider.cloud() else { panic!("not GCE") };
    let (spec, cloud, section) = (spec.clone(), cloud.clone(), section.clone());
    Box::new(Google { spec, cloud, section, owner: owner.into(), known: known.clone(), api: Api::default() })
}

impl Google {
    /// Only for the region that the cluster is in. The project is the spec's, whatever the credentials.
    fn api(&self) -> Result<&Api> {
        let other = self.zones(&self.known).into_iter().map(gce_region).find(|region| *region != self.region());
        ensure!(
            other.is_none(),
            "`{}` is in {}, and cannot move; list zones there",
            self.spec.name,
            other.unwrap_or("")
        );
        Ok(&self.api)
    }

    fn makes_machines(&self) -> bool {
        matches!(self.spec.provider, Provider::Cloud(_))
    }

    fn name(&self, part: &str) -> String {
        format!("{}-{part}", self.spec.name)
    }

    fn node_tags(&self) -> Vec<String> {
        if self.makes_machines() { vec![self.name("node")] } else { self.section.node_tags.clone() }
    }

    fn region(&self) -> &str {
        self.spec.groups.iter().flat_map(|group| &group.order.zones).next().map_or("", |zone| gce_region(zone))
    }

    fn zones<'a>(&'a self, found: &'a Found) -> BTreeSet<&'a str> {
        let earlier = found.0.get(ZONES).into_iter().flat_map(|zones| zones.split(','));
        self.spec.groups.iter().flat_map(|group| &group.order.zones).map(String::as_str).chain(earlier).collect()
    }
}

impl Driver for Google {
    fn config(&self, found: &Found) -> Vec<ConfigKey> {
        let Gce { project, network, subnetwork, network_project, .. } = self.section.clone();
        let own = (self.makes_machines() && network.is_none()).then(|| self.name("network"));
        let is_unknown = self.spec.groups.iter().any(|group| group.order.zones.is_empty());
        let single = [
            ("project-id", Some(project)),
            ("network-project-id", network_project),
            ("network-name", network.or(own.clone())),
            ("subnetwork-name", subnetwork.or(own)),
            ("multizone", Some((is_unknown || self.zones(found).len() > 1).to_string())),
        ];
        let all = single.into_iter().chain(self.node_tags().into_iter().map(|tag| ("node-tags", Some(tag))));
        all.filter_map(|(key, value)| Some(ConfigKey::known("global", key, value?))).collect()
    }

    fn find(&self) -> Result<Found> {
        Ok(self.known.clone())
    }

    fn complete(&self) -> Result<Found> {
        let mut found = self.known.clone();
        if self.makes_machines() {
            found = crate::volumes::remembered(&self.spec, found);
            self.api()?;
            found.0.insert(ZONES.into(), Vec::from_iter(self.zones(&self.known)).join(","));
        }
        Ok(found)
    }

    fn template(&self, infra_spec: &InfraSpec) -> Result<Value> {
        let site = self.assumed_site()?;
        let mut all: Vec<_> = self.shared(&site, &Holdings::default())?.into_iter().flatten().collect();
        for (group, script) in groups_to_build(&self.spec, infra_spec, "gce", MOST_USER_DATA)? {
            let template = self.instance_template(&site, group, script);
            let (path, zones) = (template.path(), &group.order.zones);
            all.push(template);
            if is_control_plane(group) {
                for (name, zone) in infra_spec.control_plane.iter().zip(zones.iter().cycle()) {
                    let (mut server, query) = self.server(name, zone, &path);
                    server.collection += &query;
                    all.push(server);
                }
            } else {
                let sizes = spread(zones, vec![0; zones.len()], group.count);
                for (zone, size) in zones.iter().zip(sizes) {
                    all.push(self.manager(&group.name, zone, &path, size, starts_in_steps(group)));
                }
            }
        }
        let requests = all.into_iter().map(|it| json!({"post": it.collection, "body": it.body}));
        let account = json!({"email": self.account(), "role": self.role(), "permissions": self.permissions()});
        Ok(json!({"serviceAccount": account, "requests": Value::from_iter(requests)}))
    }

    fn check(&self) -> Result<()> {
        self.prepare().map(drop)
    }

    fn survey(&self) -> Result<InfraStatus> {
        self.status()
    }

    fn compare(&self, infra_spec: &InfraSpec) -> Result<Vec<Comparison>> {
        self.comparisons(infra_spec)
    }

    fn inspect(&self) -> Result<Vec<Inspection>> {
        self.inspections()
    }

    fn cautions(&self) -> Result<Vec<String>> {
        self.public_workers()
    }

    fn build(&self, infra_spec: &InfraSpec, progress: Progress) -> Result<()> {
        self.build_all(infra_spec, progress)
    }

    fn remove(&self, instance: &Instance, progress: Progress) -> Result<()> {
        self.remove_one(instance, progress)
    }

    fn survivors(&self) -> Result<Vec<String>> {
        Ok(survivors_if_known("load balancers and volumes", self.left_behind()))
    }

    fn destroy(&self, progress: Progress) -> Result<()> {
        if self.makes_machines() { self.destroy_all(progress) } else { Ok(()) }
    }
}
