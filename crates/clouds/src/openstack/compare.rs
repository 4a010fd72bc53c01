//! The spec's settings beside those in the stack.

use anyhow::Result;
use kubeplumb_spec::{Bounds, CONTROL_PLANE_GROUP};

use super::Cluster;
use super::change::NODE_PORTS_FLAG;
use super::record::{Make, Named, Network, Record};
use super::session::Session;
use crate::groups::{Offer, is_control_plane};
use crate::{Comparison, InfraSpec};

impl Cluster {
    pub fn comparisons(&self, session: &Session, infra_spec: &InfraSpec) -> Result<Vec<Comparison>> {
        let resolved = self.resolve(session)?;
        let stack = self.stack(session)?;
        let record = stack.as_ref().map(|stack| &stack.layout.record);
        let mut all = Vec::new();
        let mut add = |key: &str, wanted: Option<String>, found: Option<String>| {
            if wanted.is_some() || found.is_some() {
                all.push(Comparison { group: String::new(), setting: self.key(key), wanted, found });
            }
        };
        let allowed = stack.as_ref().map(|stack| super::firewall::allowed_from(session, stack)).transpose()?;
        add("allowFrom", list(&self.allow_from()), allowed.flatten());
        if matches!(resolved.site.network, Network::Made { .. }) {
            let found = record.and_then(|it| list(&it.dns_nameservers));
            add("dnsNameservers", list(&self.section.dns_nameservers), found);
        }
        let found = record.and_then(|it| it.control_plane.make.keypair.clone());
        add("keypair", self.section.keypair.clone(), found);
        all.extend(record.and_then(|it| self.changed_node_ports(it)));

        for group in &self.spec.groups {
            let pool = record.and_then(|it| {
                if is_control_plane(group) { Some(&it.control_plane) } else { it.workers.get(&group.name) }
            });
            let make = &resolved.makes[&group.name];
            let wanted = Offer {
                autoscale: group.order.autoscale,
                user_data: infra_spec.user_data.get(&group.name).cloned(),
                ..offer(make, pool.map(|pool| &pool.make))
            };
            let found = pool.map(|pool| Offer {
                autoscale: pool.bounds.map(|(min, max)| Bounds { min, max }),
                user_data: Some(pool.user_data.clone()),
                ..offer(&pool.make, Some(make))
            });
            all.extend(wanted.compare(&found.unwrap_or_default(), &group.name));
        }
        Ok(all)
    }

    /// The firewall's range has no key of its own: it follows the API server's flag.
    pub fn changed_node_ports(&self, record: &Record) -> Option<Comparison> {
        let range = |(first, last): (u16, u16)| format!("{first}-{last}");
        (record.node_ports != self.node_ports()).then(|| Comparison {
            group: CONTROL_PLANE_GROUP.into(),
            setting: format!("apiServer.flags.{NODE_PORTS_FLAG}"),
            wanted: Some(range(self.node_ports())),
            found: Some(range(record.node_ports)),
        })
    }
}

/// `other` is what it will be compared with.
pub fn offer(make: &Make, other: Option<&Make>) -> Offer {
    Offer {
        machine_type: Some(label(&make.flavor, other.map(|it| &it.flavor))),
        image: Some(label(&make.image, other.map(|it| &it.image))),
        root_gib: make.root_gib,
        data_gib: make.data_gib,
        zones: make.zones.clone(),
        ..Offer::default()
    }
}

/// With its ID only where the name has passed from one to the other.
fn label(this: &Named, other: Option<&Named>) -> String {
    let needs_id = this.name.is_empty() || other.is_some_and(|other| other.name == this.name && other.id != this.id);
    if needs_id { format!("{} ({})", this.name, this.id) } else { this.name.clone() }
}

/// In their order, which matters for name servers.
fn list(texts: &[String]) -> Option<String> {
    (!texts.is_empty()).then(|| texts.join(", "))
}
