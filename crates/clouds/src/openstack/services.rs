//! Whether and how the cluster can use Octavia and Cinder, which not every cloud has or sets up alike.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use kubeplumb_syntax::gcfg;
use ureq::http::Method;

use super::Cluster;
use super::session::Service::{self, Cinder, Nova, Octavia};
use super::session::{Session, accepted, items, text};
use crate::Found;
use crate::groups::listed;
use crate::volumes::TOPOLOGY;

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

impl Cluster {
    /// `None` where the cluster does without Octavia.
    pub fn balancer_provider(&self, session: &Session) -> Result<Option<String>> {
        const PATH: &str = "/lbaas/providers";
        let is_wanted = self.cloud_setting("LoadBalancer", "enabled").and_then(|it| gcfg::boolean(&it));
        if !session.has(Octavia) || is_wanted == Some(false) {
            return Ok(None);
        }
        let reply = session.send(Octavia, Method::GET, PATH, None)?;
        ensure!(
            reply.status != 403,
            "Octavia refuses this user; ask for the role `load-balancer_member`, or do without load balancers by \
             setting `cloudConfig.LoadBalancer.enabled` to false"
        );
        let offered = Vec::from_iter(items(&accepted(Octavia, PATH, &reply)?["providers"]).map(|it| text(&it["name"])));
        choose_provider(self.cloud_setting("LoadBalancer", "lb-provider"), &offered).map(Some)
    }

    pub fn has_volume_driver(&self) -> bool {
        self.cloud.has_volume_driver == Some(true)
    }

    pub fn check_volume_driver(&self, session: &Session) -> Result<()> {
        if !self.has_volume_driver() {
            return Ok(());
        }
        ensure!(session.has(Cinder), "`{}`: {} has no Cinder; remove it", self.key("volumeDriver"), session.region);
        check_cinders_type(self.spec.kubernetes.minor, session.has_type("volumev3"))
    }

    /// Whether the volume driver asks for a volume in its pod's zone. Volumes record that, so it is decided once.
    pub fn topology(&self, session: &Session, known: &Found) -> Result<Option<String>> {
        match known.0.get(TOPOLOGY) {
            None if self.has_volume_driver() => Ok(Some(self.unknown_to_cinder(session)?.is_none().to_string())),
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
