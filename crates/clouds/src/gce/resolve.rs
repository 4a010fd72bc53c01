//! The spec's names, as the resources that GCE has for them.

use anyhow::{Context, Result, ensure};
use ipnet::Ipv4Net;
use kubeplumb_spec::Group;
use serde_json::Value;

use super::api::{encoded, path};
use super::{Google, ZONES};
use crate::fields::Fields;
use crate::groups::{keep_apart, root_gib};
use crate::lookup::{self, Candidate, Causes, Id, kinds};

kinds!(Network "network", Subnetwork "subnetwork", Image "image", MachineType "machine type", Zone "zone");

pub const FOR_PROXIES: &str = "REGIONAL_MANAGED_PROXY";
/// Where a range for the proxies is looked for, from the end, in a network that has none.
const SPARE: &str = "172.16.0.0/12";
const PROXY_PREFIX: u8 = 23;

/// The network that the machines are in, by paths.
pub struct Site {
    pub network: String,
    pub subnetwork: String,
    /// Where the internal load balancer's connections come from.
    pub proxy_range: Ipv4Net,
    /// A network that exists has no subnetwork for them yet.
    pub lacks_proxies: bool,
    pub has_nat: bool,
}

impl Google {
    /// Exact for a network that kubeplumb makes. For another it is what is likely, without asking.
    pub(super) fn assumed_site(&self) -> Result<Site> {
        let is_own = self.section.network.is_none();
        let network = self.section.network.clone().unwrap_or_else(|| self.name("network"));
        let subnetwork = self.section.subnetwork.as_ref().unwrap_or(&network);
        Ok(Site {
            subnetwork: format!("{}/{subnetwork}", self.collection("subnetworks")),
            network: format!("{}/{network}", self.collection("networks")),
            proxy_range: if is_own { self.own_ranges()?.1 } else { self.spare_range(&[])? },
            lacks_proxies: !is_own,
            has_nat: is_own,
        })
    }

    /// The nodes' and the proxies'.
    pub(super) fn own_ranges(&self) -> Result<(Ipv4Net, Ipv4Net)> {
        let whole = self.cloud.node_cidr;
        let half = whole.prefix_len() + 1;
        let proxies = Ipv4Net::new(whole.broadcast(), half.max(PROXY_PREFIX))?.trunc();
        Ok((Ipv4Net::new(whole.network(), half)?, proxies))
    }

    fn spare_range(&self, taken: &[Ipv4Net]) -> Result<Ipv4Net> {
        let taken = [taken, &[self.spec.network.pod_cidr, self.spec.network.service_cidr]].concat();
        let is_free = |range: &Ipv4Net| !taken.iter().any(|it| it.contains(range) || range.contains(it));
        let free = SPARE.parse::<Ipv4Net>()?.subnets(PROXY_PREFIX)?.filter(is_free).last();
        free.with_context(|| format!("{SPARE} has no room for a proxy-only subnetwork; make one in {}", self.region()))
    }

    pub(super) fn resolve(&self) -> Result<Site> {
        let mut causes = Causes::default();
        let mut zones = self.api()?.list(&format!("projects/{}/zones", self.section.project))?;
        let is_near = |zone: &Value| kubeplumb_spec::gce_region(zone.text("name")) == self.region();
        if zones.iter().any(is_near) {
            zones.retain(is_near);
        }
        for group in &self.spec.groups {
            let of_group = || format!("the group `{}`", group.name);
            for zone in &group.order.zones {
                if causes.keep(lookup::one::<Zone, _>("zones", zone, named(&zones))).is_some() {
                    causes.keep(self.check_type(group, zone).with_context(of_group));
                }
            }
            causes.keep(self.check_image(group).with_context(of_group));
        }
        let (minor, own_image) = (self.spec.kubernetes.minor, &self.spec.cloud_controller_image);
        let is_new = !self.known.0.contains_key(ZONES);
        if is_new && own_image.is_none() && !crate::images::gce_has_controller(minor, std::env::consts::ARCH) {
            causes.add(format!("GCE's controller for 1.{minor} has only an amd64 image; raise `kubernetes` to 1.34"));
        }
        let site = self.section.network.as_ref().map_or_else(|| self.assumed_site(), |name| self.existing(name));
        let site = causes.keep(site);
        causes.finish()?;
        site.context("no network")
    }

    pub(super) fn public_workers(&self) -> Result<Vec<String>> {
        let site = self.section.network.as_ref().map(|name| self.existing(name)).transpose()?;
        let caution = "workers have public addresses, since no Cloud NAT serves their subnetwork";
        Ok(Vec::from_iter(site.filter(|site| !site.has_nat).map(|_| caution.into())))
    }

    fn check_type(&self, group: &Group, zone: &str) -> Result<()> {
        let (all, written) = (self.in_zone(zone, "machineTypes"), &group.order.machine_type);
        // A custom type is in no list.
        if self.api()?.get(&format!("{all}/{}", encoded(written)))?.is_none() {
            lookup::one::<MachineType, _>("machine.type", written, named(&self.api()?.list(&all)?))?;
        }
        Ok(())
    }

    /// A family stays one, so that a new release in it is no change to the cluster.
    pub(super) fn image(&self, group: &Group) -> String {
        match path(&group.order.image) {
            whole if whole.starts_with("projects/") && whole.contains("/global/images/") => whole.into(),
            own => {
                format!("projects/{}/global/images/{}", self.section.project, own.trim_start_matches("global/images/"))
            }
        }
    }

    fn check_image(&self, group: &Group) -> Result<()> {
        let image = self.image(group);
        let is_plain = image.chars().all(|c| c.is_ascii_alphanumeric() || "/-.:".contains(c)) && !image.contains("..");
        ensure!(is_plain, "`machine.image`: write `{}` like `projects/PROJECT/global/images/NAME`", group.order.image);
        let found = match (self.api()?.get(&image)?, image.split_once("/global/images/")) {
            (None, Some((project, name))) => {
                let mut all = self.api()?.list(&format!("{project}/global/images"))?;
                all.retain(|image| image.get("deprecated").is_none());
                lookup::one::<Image, _>("machine.image", name, named(&all))?.1
            }
            (found, _) => found.unwrap_or_default(),
        };
        let needs = found.number("diskSizeGb").unwrap_or(0);
        ensure!(root_gib(group) >= needs, "{image} needs a `machine.rootVolume` of at least {needs}Gi");
        let is_arm = found["architecture"] == "ARM64";
        ensure!(
            is_arm == cfg!(target_arch = "aarch64"),
            "{image} is for another processor than this kubeplumb, which its nodes run"
        );
        Ok(())
    }

    fn existing(&self, name: &str) -> Result<Site> {
        let api = self.api()?;
        let (network, details): (Id<Network>, _) =
            lookup::one("provider.gce.network", name, linked(&api.list(&self.collection("networks"))?))?;
        let is_in_network = |it: &Value| path(it.text("network")) == network.as_str();
        let host = self.section.network_project.as_ref().unwrap_or(&self.section.project);
        let mut all = api.list(&format!("projects/{host}/aggregated/subnetworks"))?;
        all.retain(is_in_network);
        let ranges = all.iter().flat_map(|it| it.list("secondaryIpRanges").iter().chain([it]));
        let taken: Vec<Ipv4Net> = ranges.flat_map(|it| it.text("ipCidrRange").parse()).collect();
        all.retain(|it| path(it.text("selfLink")).starts_with(&self.collection("subnetworks")));
        let proxies = all.iter().find(|it| it["purpose"] == FOR_PROXIES && it["role"] == "ACTIVE").cloned();
        all.retain(|it| matches!(it.text("purpose"), "" | "PRIVATE" | "PRIVATE_RFC_1918"));
        let (subnetwork, found): (Id<Subnetwork>, _) = match &self.section.subnetwork {
            Some(name) => lookup::one("provider.gce.subnetwork", name, linked(&all)),
            None => lookup::only("provider.gce.subnetwork", linked(&all)),
        }
        .with_context(|| format!("in {} of the network {name}", self.region()))?;
        // Told none, the controller finds it only in an auto-mode network.
        ensure!(
            self.section.subnetwork.is_some() || details["autoCreateSubnetworks"] == true,
            "the network {name} is in custom mode: set `provider.gce.subnetwork` to `{}`",
            found.text("name")
        );
        keep_apart(&self.spec, &format!("the subnetwork {}", found.text("name")), found.text("ipCidrRange"))?;
        let routers = api.list(&self.collection("routers"))?;
        let mut nats = routers.iter().filter(|it| is_in_network(it)).flat_map(|router| router.list("nats"));
        let serves = |nat: &Value| {
            nat.text("sourceSubnetworkIpRangesToNat").starts_with("ALL_")
                || nat.list("subnetworks").iter().any(|it| path(it.text("name")) == subnetwork.as_str())
        };
        Ok(Site {
            has_nat: nats.any(|nat| nat["type"] != "PRIVATE" && serves(nat)),
            lacks_proxies: proxies.is_none(),
            proxy_range: proxies.map_or_else(|| self.spare_range(&taken), |it| Ok(it.text("ipCidrRange").parse()?))?,
            network: network.to_string(),
            subnetwork: subnetwork.to_string(),
        })
    }
}

fn linked(listed: &[Value]) -> Vec<Candidate<Value>> {
    let candidate = |it: &Value| Candidate {
        id: path(it.text("selfLink")).into(),
        name: it.text("name").into(),
        details: it.clone(),
    };
    listed.iter().map(candidate).collect()
}

/// For the kinds whose name is their ID.
fn named(listed: &[Value]) -> Vec<Candidate<Value>> {
    linked(listed).into_iter().map(|it| Candidate { id: it.name.clone(), ..it }).collect()
}
