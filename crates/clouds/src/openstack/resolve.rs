//! The spec's names, as IDs.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use kubeplumb_spec::{Group, Order};
use serde_json::Value;

use super::Cluster;
use super::record::{Make, Named, Network, Site};
use super::services::zones;
use super::session::Service::{Cinder, Glance, Neutron, Nova};
use super::session::{Session, escaped, text};
use crate::groups::keep_apart;
use crate::lookup::{Candidate, Causes, Id, kinds, one, only};

kinds!(Net "network", Subnet "IPv4 subnet", External "external network", Zone "availability zone");
kinds!(Flavor "flavor", Image "image", KeyPair "key pair of yours");

/// What the spec asks for.
pub struct Resolved {
    pub site: Site,
    /// By group.
    pub makes: BTreeMap<String, Make>,
}

pub struct Existing {
    pub network: String,
    pub subnet: Id<Subnet>,
    pub cidr: String,
}

impl Cluster {
    /// Fails with every cause.
    pub fn resolve(&self, session: &Session) -> Result<Resolved> {
        let mut causes = Causes::default();
        let existing = causes.keep(self.existing_subnet(session));
        let external = causes.keep(self.external_network(session, existing.as_ref().and_then(Option::as_ref)));
        if let Some(Some(existing)) = &existing {
            causes.keep(keep_apart(&self.spec, &format!("the subnet {}", existing.subnet), &existing.cidr));
        }
        causes.keep(self.check_keypair(session));
        let known = self.known().clone();
        causes.keep(self.check_volume_driver(session, &known));
        let balancers = causes.keep(self.balancers(session, &known)).unwrap_or_default();
        let choices = Choices::read(session)?;
        let makes = (self.spec.groups.iter())
            .filter_map(|group| Some((group.name.clone(), self.make(session, &choices, group, &mut causes)?)))
            .collect();
        causes.finish()?;
        let network = match existing.flatten() {
            Some(it) => Network::Existing { network: it.network, subnet: it.subnet.to_string(), cidr: it.cidr },
            None => Network::Made { cidr: self.cloud.node_cidr.to_string() },
        };
        let site = Site {
            network,
            external_network: external.flatten().map(|id| id.to_string()),
            has_balancer: balancers.is_enabled,
            checks_readiness: balancers.provider.as_ref().is_some_and(|provider| provider != "ovn"),
            balancer_provider: balancers.provider,
        };
        Ok(Resolved { site, makes })
    }

    pub fn existing_subnet(&self, session: &Session) -> Result<Option<Existing>> {
        let mut path = "/subnets?ip_version=4".to_owned();
        if let Some(written) = &self.section.network {
            let networks = candidates(session.list(Neutron, "/networks", "networks")?);
            path += &format!("&network_id={}", one::<Net, _>(&self.key("network"), written, networks)?.0);
        } else if self.section.subnet.is_none() {
            return Ok(None);
        }
        let subnets = candidates(session.list(Neutron, &path, "subnets")?);
        let (subnet, details) = match &self.section.subnet {
            Some(written) => one(&self.key("subnet"), written, subnets)?,
            None => only(&self.key("subnet"), subnets)?,
        };
        Ok(Some(Existing { network: text(&details["network_id"]), subnet, cidr: text(&details["cidr"]) }))
    }

    /// `None` where machines get no floating IPs.
    pub fn external_network(&self, session: &Session, existing: Option<&Existing>) -> Result<Option<Id<External>>> {
        let key = self.key("externalNetwork");
        let networks = candidates(session.list(Neutron, "/networks?router:external=true", "networks")?);
        let holds_nodes = |id: &str| existing.is_some_and(|existing| existing.network == id);
        let needs_none = existing.is_some() && networks.is_empty() || networks.iter().any(|it| holds_nodes(&it.id));
        let (id, _) = match &self.section.external_network {
            Some(written) => one(&key, written, networks)?,
            None if needs_none || self.has_own_hosts() && networks.len() != 1 => return Ok(None),
            None => only(&key, networks)?,
        };
        Ok(Some(id).filter(|id| !holds_nodes(id.as_str())))
    }

    fn check_keypair(&self, session: &Session) -> Result<()> {
        let Some(written) = &self.section.keypair else { return Ok(()) };
        let listed = session.list(Nova, "/os-keypairs", "keypairs")?;
        one::<KeyPair, _>(&self.key("keypair"), written, named(listed.iter().map(|it| text(&it["keypair"]["name"]))))?;
        Ok(())
    }

    fn make(&self, session: &Session, choices: &Choices, group: &Group, causes: &mut Causes) -> Option<Make> {
        let order = &group.order;
        let flavor =
            causes.keep(one::<Flavor, _>("machine.type", &order.machine_type, candidates(choices.flavors.clone())));
        let image = causes.keep(image(session, &order.image));
        for zone in &order.zones {
            causes.keep(one::<Zone, _>("zones", zone, named(choices.zones.iter().cloned())));
        }
        for (key, size) in [("rootVolume", order.root_gib), ("dataVolume", order.data_gib)] {
            if size.is_some() && !session.has(Cinder) {
                causes.add(format!("`machine.{key}` is a Cinder volume, and {} has no Cinder", session.region));
            }
        }
        let ((flavor_id, flavor), (image_id, image)) = flavor.zip(image)?;
        causes.keep(fits(order, &flavor, &image).with_context(|| format!("the group `{}`", group.name)));
        let has_volume_zones =
            order.data_gib.is_some() && order.zones.iter().all(|it| choices.volume_zones.contains(it));
        Some(Make {
            flavor: Named { id: flavor_id.to_string(), name: text(&flavor["name"]) },
            image: Named { id: image_id.to_string(), name: text(&image["name"]) },
            keypair: self.section.keypair.clone(),
            zones: order.zones.clone(),
            has_volume_zones,
            root_gib: order.root_gib,
            data_gib: order.data_gib,
            is_spread: false,
        })
    }
}

/// What all groups choose from.
struct Choices {
    flavors: Vec<Value>,
    zones: Vec<String>,
    volume_zones: Vec<String>,
}

impl Choices {
    fn read(session: &Session) -> Result<Self> {
        Ok(Self {
            flavors: session.list(Nova, "/flavors/detail", "flavors")?,
            zones: zones(session, Nova)?,
            volume_zones: if session.has(Cinder) { zones(session, Cinder)? } else { Vec::new() },
        })
    }
}

/// A cloud may have thousands, and its list leaves out hidden and community images, which work by ID.
fn image(session: &Session, written: &str) -> Result<(Id<Image>, Value)> {
    let mut images = Vec::new();
    if written.chars().all(|c| c.is_ascii_hexdigit() || c == '-') {
        images.extend(session.get_if_there(Glance, &format!("/images/{written}"))?);
    }
    for path in [format!("/images?name={}", escaped(written)), "/images".into()] {
        if images.is_empty() {
            images = session.list(Glance, &path, "images")?;
        }
    }
    one("machine.image", written, candidates(images))
}

fn fits(order: &Order, flavor: &Value, image: &Value) -> Result<()> {
    let number = |value: &Value| value.as_u64().unwrap_or_default();
    let (flavor_name, image_name) = (&order.machine_type, &order.image);
    ensure!(image["status"] == "active", "the image `{image_name}` is {}, not active", text(&image["status"]));
    if number(&flavor["ram"]) < number(&image["min_ram"]) {
        bail!("`{image_name}` needs {} MiB of memory; choose a larger `machine.type`", image["min_ram"]);
    }
    let (disk, least) = (order.root_gib.unwrap_or(number(&flavor["disk"])), number(&image["min_disk"]));
    ensure!(disk > 0, "the flavor `{flavor_name}` has no disk; set `machine.rootVolume`");
    ensure!(disk >= least, "`{image_name}` needs a disk of {least}Gi; set `machine.rootVolume` to at least that");
    Ok(())
}

fn candidates(listed: Vec<Value>) -> Vec<Candidate<Value>> {
    listed.into_iter().map(|it| Candidate { id: text(&it["id"]), name: text(&it["name"]), details: it }).collect()
}

fn named(names: impl Iterator<Item = String>) -> Vec<Candidate<()>> {
    names.map(|name| Candidate { id: name.clone(), name, details: () }).collect()
}
