//! What each machine is, and what it runs on.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::Value;

use super::Google;
use super::api::{Api, encoded, last_part, path};
use super::holdings::{Held, INSTANCES};
use super::survey::instance;
use crate::fields::Fields;
use crate::groups::Offer;
use crate::{InfraSpec, Inspection, Instance};

/// With their providerIDs.
pub fn live_machines(cluster: &str, project: &str, provider_ids: &[&str]) -> Result<Vec<(String, Instance)>> {
    let (api, mut live) = (Api::default(), Vec::new());
    for &id in provider_ids {
        let place = id.strip_prefix(&format!("gce://{project}/")).and_then(|rest| rest.split_once('/'));
        let is_name = |it: &str| !it.is_empty() && it.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let Some((zone, name)) = place.filter(|(zone, name)| is_name(zone) && is_name(name)) else { continue };
        let body = match api.get(&format!("projects/{project}/zones/{zone}/instances/{name}")) {
            // As for a zone that does not exist.
            Err(error) if error.downcast_ref().is_some_and(|it: &super::api::Refusal| it.status == 400) => continue,
            found => found?.unwrap_or_default(),
        };
        let held =
            Held { kind: INSTANCES, mark: serde_json::from_str(body.text("description")).unwrap_or_default(), body };
        if held.mark.cluster == cluster && held.body["status"] == "RUNNING" {
            live.push((id.into(), instance(&held)));
        }
    }
    Ok(live)
}

impl Google {
    pub(super) fn disks(&self, filter: &str) -> Result<Vec<Value>> {
        self.api()?.list(&format!("projects/{}/aggregated/disks?filter={}", self.section.project, encoded(filter)))
    }

    pub(super) fn inspections(&self) -> Result<Vec<Inspection>> {
        let (holdings, disks) =
            (self.holdings_of(&[INSTANCES])?, self.disks(&format!("name eq {}-.*", self.spec.name))?);
        let images: BTreeMap<_, _> =
            disks.iter().map(|it| (it.text("selfLink"), path(it.text("sourceImage")))).collect();
        let families = self.families(images.values().copied().collect())?;
        let inspect = |server: &Held| {
            let group = self.spec.groups.iter().find(|group| group.name == server.mark.group)?;
            // A volume of a pod's does not go with the machine.
            let own = || server.body.list("disks").iter().filter(|disk| disk["autoDelete"] == true);
            let (root, data) = (own().find(|it| it["boot"] == true), own().find(|it| it["boot"] != true));
            let wanted = self.image(group);
            let image = root.and_then(|disk| images.get(disk.text("source"))).filter(|image| !image.is_empty());
            let found = Offer {
                machine_type: Some(last_part(server.body.text("machineType")).into()),
                image: match wanted.contains("/images/family/") {
                    true => image.and_then(|image| families.get(image)).cloned(),
                    false => image.map(|image| image.to_string()),
                },
                root_gib: root.and_then(|disk| disk.number("diskSizeGb")),
                data_gib: data.and_then(|disk| disk.number("diskSizeGb")),
                zones: vec![server.zone().into()],
                ..Offer::default()
            };
            let wanted = Offer::of(group, &wanted, group.order.zones.clone(), &InfraSpec::default());
            Some(wanted.inspect(&found, found.root_gib.is_some(), instance(server)))
        };
        Ok(holdings.own.iter().filter_map(inspect).collect())
    }

    /// By image: the path of its family, or else its own. One that has been deleted is left out.
    fn families<'a>(&self, images: BTreeSet<&'a str>) -> Result<BTreeMap<&'a str, String>> {
        let mut families = BTreeMap::new();
        for image in images.into_iter().filter(|image| !image.is_empty()) {
            let found = super::api::unless(|it| it.status == 403, self.api()?.get(image))?.flatten();
            let Some(((folder, _), found)) = image.rsplit_once('/').zip(found) else { continue };
            families.insert(image, found["family"].as_str().map_or(image.into(), |it| format!("{folder}/family/{it}")));
        }
        Ok(families)
    }
}
