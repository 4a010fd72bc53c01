//! Whether and how the cluster can use Octavia and Cinder, which not every cloud has or sets up alike.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use kubeplumb_syntax::gcfg;
use ureq::http::Method;

use super::Cluster;
use super::controller::{PROJECT, PROVIDER};
use super::session::Service::{self, Cinder, Nova, Octavia};
use super::session::{Session, accepted, items, text};
use crate::Found;
use crate::groups::listed;
use crate::volumes::{HAS_VOLUME_DRIVER, TOPOLOGY};

/// Octavia does not tell which is its default. The first three are one provider, which can do all that OVN can.
const PREFERRED: [&str; 4] = ["amphora", "amphorav2", "octavia", "ovn"];

pub fn zones(session: &Session, service: Service) -> Result<Vec<String>> {
    let answer = session.get(service, "/os-availability-zone")?;
    Ok(items(&answer["availabilityZoneInfo"]).map(|zone| text(&zone["zoneName"])).collect())
}

pub fn choose_provider(asked: Option<String>, offered: &[String]) -> Result<String> {
    let preferred = PREFERRED.iter().map(|it| it.to_string()).find(|it| offered.contains(it));
    match asked.or(preferred).or(offered.first().cloned()) {
        Some(chosen) if offered.contains(&chosen) => Ok(chosen),
        _ => bail!("set `cloudConfig.LoadBalancer.lb-provider` to one of Octavia's: {}", offered.join(", ")),
    }
}

/// `has_old_type` is whether the catalogue lists Cinder as `volumev3`.
pub fn check_cinders_type(minor: u32, has_old_type: bool) -> Result<()> {
    ensure!(
        minor >= 34 || has_old_type,
        "Cinder CSI for 1.{minor} needs the service type `volumev3`, which the catalogue lacks; raise `kubernetes` to 1.34"
    );
    Ok(())
}

/// How a cluster uses Octavia.
#[derive(Debug, Default, PartialEq)]
pub struct Balancers {
    pub is_enabled: bool,
    /// `None` leaves the choice to Octavia, as 0.2.0 did.
    pub provider: Option<String>,
}

/// `offered` is `None` if Octavia refuses the user. A cluster that exists is not refused what it has.
pub fn choose_balancers(asked: Option<String>, offered: Option<&[String]>, known: &Found) -> Result<Balancers> {
    let (exists, had) = (known.0.contains_key(PROJECT), known.0.get(PROVIDER));
    let is_enabled = known.0.get("enabled").is_some_and(|it| it == "true");
    let Some(offered) = offered else {
        ensure!(
            exists,
            "Octavia refuses this user; ask for the role `load-balancer_member`, or do without load balancers by \
             setting `cloudConfig.LoadBalancer.enabled` to false"
        );
        return Ok(Balancers { is_enabled, provider: asked.or(had.cloned()).filter(|_| is_enabled) });
    };
    let runs_it = exists && is_enabled && asked.as_ref().is_some_and(|asked| had.is_none_or(|had| had == asked));
    Ok(Balancers { is_enabled: true, provider: if runs_it { asked } else { Some(choose_provider(asked, offered)?) } })
}

/// Of a cluster whose spec asks for the driver. 0.2.0 did not record it, so its clusters are taken to have it.
pub fn had_volume_driver(known: &Found) -> bool {
    known.0.get(HAS_VOLUME_DRIVER).map_or(known.0.contains_key(PROJECT), |has| has == "true")
}

impl Cluster {
    pub fn balancers(&self, session: &Session, known: &Found) -> Result<Balancers> {
        const PATH: &str = "/lbaas/providers";
        let is_wanted = self.cloud_setting("LoadBalancer", "enabled").and_then(|it| gcfg::boolean(&it));
        if !session.has(Octavia) || is_wanted == Some(false) {
            return Ok(Balancers::default());
        }
        let reply = session.send(Octavia, Method::GET, PATH, None)?;
        let answer = (reply.status != 403).then(|| accepted(Octavia, PATH, &reply)).transpose()?;
        let offered = answer.map(|it| Vec::from_iter(items(&it["providers"]).map(|it| text(&it["name"]))));
        choose_balancers(self.cloud_setting("LoadBalancer", PROVIDER), offered.as_deref(), known)
    }

    pub fn has_volume_driver(&self) -> bool {
        self.cloud.has_volume_driver == Some(true)
    }

    pub fn check_volume_driver(&self, session: &Session, known: &Found) -> Result<()> {
        if !self.has_volume_driver() {
            return Ok(());
        }
        ensure!(session.has(Cinder), "`{}`: {} has no Cinder; remove it", self.key("volumeDriver"), session.region);
        check_cinders_type(self.spec.kubernetes.minor, session.has_type("volumev3") || had_volume_driver(known))
    }

    /// Whether the volume driver asks for a volume in its pod's zone. Volumes record that, so it is decided once.
    pub fn topology(&self, session: &Session, known: &Found) -> Result<Option<String>> {
        match known.0.get(TOPOLOGY) {
            None if self.has_volume_driver() => {
                // 0.2.0 recorded no decision, and always had it on.
                Ok(Some((had_volume_driver(known) || self.unknown_to_cinder(session)?.is_none()).to_string()))
            }
            decided => Ok(decided.cloned()),
        }
    }

    pub fn zones_that_cinder_lacks(&self, session: &Session, known: &Found) -> Result<Option<String>> {
        let matters = self.has_volume_driver() && known.0.get(TOPOLOGY).is_some_and(|it| it == "true");
        let unknown = if matters { self.unknown_to_cinder(session)? } else { None };
        Ok(unknown.map(|zones| format!("pods in {zones} get no volumes, since Cinder has no such zone")))
    }

    fn unknown_to_cinder(&self, session: &Session) -> Result<Option<String>> {
        let (all, of_cinder) = (zones(session, Nova)?, zones(session, Cinder)?);
        let groups = self.spec.groups.iter().map(|group| &group.order.zones);
        let possible: BTreeSet<_> = groups.flat_map(|zones| if zones.is_empty() { &all } else { zones }).collect();
        Ok(listed(possible.into_iter().filter(|zone| !of_cinder.contains(zone))))
    }
}
