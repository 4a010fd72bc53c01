//! The spec's settings beside those in the stack.

use anyhow::Result;
use kubeplumb_spec::CONTROL_PLANE_GROUP;
use sha2::{Digest, Sha256};

use super::Cluster;
use super::record::{Make, Named, Network, Pool};
use super::session::Session;
use crate::{Comparison, Design, USER_DATA};

impl Cluster {
    pub fn comparisons(&self, session: &Session, design: &Design) -> Result<Vec<Comparison>> {
        let resolved = self.resolve(session)?;
        let record = self.stack(session)?.map(|stack| stack.layout.record);
        let record = record.as_ref();
        let mut all = Vec::new();
        let mut add = |group: &str, setting: &str, wanted: Option<String>, found: Option<String>| {
            if wanted.is_some() || found.is_some() {
                all.push(Comparison { group: group.into(), setting: setting.into(), wanted, found });
            }
        };
        add("", &self.key("allowFrom"), list(&self.allow_from()), record.and_then(|it| list(&it.allow_from)));
        if matches!(resolved.site.network, Network::Made { .. }) {
            let found = record.and_then(|it| list(&it.dns_nameservers));
            add("", &self.key("dnsNameservers"), list(&self.section.dns_nameservers), found);
        }
        let found = record.and_then(|it| it.control_plane.make.keypair.clone());
        add("", &self.key("keypair"), self.section.keypair.clone(), found);
        let range = |(first, last): (u16, u16)| format!("{first}-{last}");
        if record.is_some_and(|it| it.node_ports != self.node_ports()) {
            add("", &self.key("nodePorts"), Some(range(self.node_ports())), record.map(|it| range(it.node_ports)));
        }

        for group in &self.spec.groups {
            let name = &group.name;
            let pool: Option<&Pool> = record.and_then(|it| {
                if name == CONTROL_PLANE_GROUP { Some(&it.control_plane) } else { it.workers.get(name) }
            });
            let (wanted, found) = (&resolved.makes[name], pool.map(|pool| &pool.make));
            for (setting, wanted, found) in [
                ("machine.type", &wanted.flavor, found.map(|it| &it.flavor)),
                ("machine.image", &wanted.image, found.map(|it| &it.image)),
            ] {
                add(name, setting, Some(label(wanted, found)), found.map(|found| label(found, Some(wanted))));
            }
            let mut of_make = |setting, read: fn(&Make) -> _| add(name, setting, read(wanted), found.and_then(read));
            of_make("zones", |make| list(&make.zones));
            of_make("machine.rootVolume", |make| make.root_gib.map(|size| format!("{size}Gi")));
            of_make("machine.dataVolume", |make| make.data_gib.map(|size| format!("{size}Gi")));
            let (wanted, found) = (group.order.autoscale, pool.and_then(|pool| pool.bounds));
            add(name, "autoscale.min", wanted.map(|it| it.min.to_string()), found.map(|(min, _)| min.to_string()));
            add(name, "autoscale.max", wanted.map(|it| it.max.to_string()), found.map(|(_, max)| max.to_string()));
            if let Some(script) = design.user_data.get(name) {
                add(name, USER_DATA, Some(digest(script)), pool.map(|pool| digest(&pool.user_data)));
            }
        }
        Ok(all)
    }
}

/// With its ID only where the name has passed from one to the other.
fn label(this: &Named, other: Option<&Named>) -> String {
    let needs_id = this.name.is_empty() || other.is_some_and(|other| other.name == this.name && other.id != this.id);
    if needs_id { format!("{} ({})", this.name, this.id) } else { this.name.clone() }
}

fn list(texts: &[String]) -> Option<String> {
    (!texts.is_empty()).then(|| texts.join(", "))
}

fn digest(script: &str) -> String {
    hex::encode(&Sha256::digest(script)[..6])
}
