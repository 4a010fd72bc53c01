//! What each server is, and what it runs on.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;

use super::Cluster;
use super::compare::offer;
use super::credentials::Credentials;
use super::machines::instance;
use super::record::{Make, Named};
use super::session::Service::Nova;
use super::session::{Session, text};
use crate::{Inspection, Instance};

/// With their providerIDs. `config` has the keys of the cloud config's `[Global]`.
pub fn live_machines(config: BTreeMap<String, String>, provider_ids: &[&str]) -> Result<Vec<(String, Instance)>> {
    let (session, mut live) = (Session::open(Credentials::of_config(config), None)?, Vec::new());
    for &provider_id in provider_ids {
        let id = provider_id.strip_prefix("openstack:///").filter(|id| id.len() == 36 && !id.contains('/'));
        let Some(id) = id else { continue };
        let server = session.get_if_there(Nova, &format!("/servers/{id}"))?.unwrap_or_default()["server"].take();
        if server["status"] == "ACTIVE" && server["tenant_id"] == *session.project() {
            live.push((provider_id.into(), instance(&server)));
        }
    }
    Ok(live)
}

impl Cluster {
    pub fn inspections(&self, session: &Session) -> Result<Vec<Inspection>> {
        let Some(stack) = self.stack(session)? else { return Ok(Vec::new()) };
        let (record, makes) = (&stack.layout.record, self.resolve(session)?.makes);
        let inspect = |(instance, server): (Instance, Value)| {
            let wanted = makes.get(&instance.group)?;
            let made = record.workers.get(&instance.group).unwrap_or(&record.control_plane).make_of(&instance.name);
            // Nova tells neither the sizes of volumes, nor the image of a server that boots from one.
            let live = |shown: &Value, wanted: &Named, made: &Named| match shown["id"].as_str() {
                Some(id) if id == wanted.id => wanted.clone(),
                Some(id) if id != made.id => Named { id: id.into(), name: String::new() },
                _ => made.clone(),
            };
            let found = Make {
                flavor: live(&server["flavor"], &wanted.flavor, &made.flavor),
                image: live(&server["image"], &wanted.image, &made.image),
                zones: Vec::from_iter(Some(text(&server["OS-EXT-AZ:availability_zone"])).filter(|it| !it.is_empty())),
                ..made.clone()
            };
            Some(offer(wanted, Some(&found)).inspect(&offer(&found, Some(wanted)), true, instance))
        };
        Ok(self.servers(session)?.into_iter().filter_map(inspect).collect())
    }
}
