//! Hears and mends a control plane whose API is down, over the provider's own channel to its machines.

use anyhow::{Context, Result, bail, ensure};
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_protocol::Repair;
use kubeplumb_protocol::paths::PROGRAM;
use kubeplumb_spec::Spec;

use super::in_parallel;
use crate::api::is_outage;
use crate::desired::{Desired, Private};
use crate::on_node::rescue::{Account, Delivery};
use crate::{Event, Progress, Site, cloud, version};

/// Of the control-plane nodes that can be reached.
fn accounts(site: &Site) -> Vec<(String, Account)> {
    let machines = site.machines().unwrap_or_default().into_iter().filter(|it| it.group == CONTROL_PLANE);
    let ask = |name: String| {
        let said = site.output(&name, &[PROGRAM, "node", "account"]).ok()?;
        Some((name, serde_json::from_slice(&said).ok()?))
    };
    kubeplumb_infra::in_parallel(machines.map(|machine| machine.name).collect(), ask).into_iter().flatten().collect()
}

fn reasons(accounts: &[(String, Account)]) -> String {
    let of_node = |(name, Account { outage, is_changing, failure, trust, .. }): &(String, Account)| {
        let failure = failure.iter().filter(|(release, _)| *release == trust.sequence);
        let mut lines = vec![outage.clone().unwrap_or("its API server is ready, so look at the way to it".into())];
        lines.extend(is_changing.then(|| "its agent is in the middle of a change, or of undoing one".into()));
        lines.extend(failure.map(|(release, reason)| format!("release {release} failed: {reason}")));
        lines.iter().map(|line| format!("\n  {name}: {line}")).collect::<String>()
    };
    accounts.iter().map(of_node).collect()
}

/// Fails once that release has left every API server down, and no agent is doing anything more about it.
pub fn ensure_api_may_return(site: &Site, release: u64, progress: Progress) -> Result<()> {
    let accounts = accounts(site);
    let is_down = accounts.iter().all(|(_, it)| it.outage.is_some() && !it.is_changing);
    let has_failed = accounts.iter().any(|(_, it)| it.failure.as_ref().is_some_and(|(failed, _)| *failed == release));
    ensure!(
        !is_down || !has_failed,
        "the API is down:{}\nMend the spec and apply again, which needs no API",
        reasons(&accounts)
    );
    for (name, account) in &accounts {
        account
            .outage
            .iter()
            .for_each(|outage| progress(Event::Node { name, doing: &format!("waiting, since {outage}") }));
    }
    Ok(())
}

pub struct Rescue<'a> {
    site: &'a Site,
    /// The newest that the control plane has seen.
    pub release: u64,
    /// Why the API is down, a line for each cause.
    pub reasons: String,
    /// Each as `PATH on NODE`.
    pub overwrites: Vec<String>,
    deliveries: Vec<(String, Delivery)>,
}

impl<'a> Rescue<'a> {
    /// `error` is why no plan could be made. It is returned, with what the nodes say, unless this spec may mend it.
    pub fn after(error: anyhow::Error, spec: &Spec, site: &'a Site) -> Result<Self> {
        let is_down = is_outage(&error) && site.follow_machines().is_ok();
        let record =
            site.record().ok().flatten().filter(|record| record.initialized && is_down && !record.salt.is_empty());
        let accounts = if record.is_some() { accounts(site) } else { Vec::new() };
        let Some(record) = record.filter(|_| !accounts.is_empty()) else { return Err(error) };
        let reasons = reasons(&accounts);
        if accounts.iter().any(|(_, it)| it.outage.is_none() || it.is_changing) {
            bail!("{error:#}{reasons}");
        }
        let version = version::of_spec(spec, site, accounts.iter().filter_map(|(_, it)| it.bundle.version()))?;
        let private = Private { salt: &record.salt, found: &cloud::known(site)? };
        let desired = Desired::at_version(spec, &version, record.fixed.clone(), private)?;
        let wanted = &desired.groups[CONTROL_PLANE];
        let signer = site.signing_key()?.context("a release must be signed: pass --signing-key")?.signer();
        let newest = accounts.iter().map(|(_, account)| account.trust.sequence).max().unwrap_or_default();

        let mut rescue = Self { site, release: newest, reasons, overwrites: Vec::new(), deliveries: Vec::new() };
        for (name, Account { trust, bundle, edits, is_held, .. }) in accounts {
            ensure!(
                trust.signers.contains(&signer),
                "the key {} is not among the cluster's signers",
                signer.fingerprint()
            );
            ensure!(
                (bundle.version(), bundle.etcd_tag()) == (wanted.bundle.version(), wanted.bundle.etcd_tag()),
                "the API is down, so the spec must keep the versions of Kubernetes and etcd that {name} has:{}",
                rescue.reasons
            );
            if is_held || bundle == wanted.bundle && edits.is_empty() {
                continue;
            }
            rescue.overwrites.extend(edits.iter().map(|edit| format!("{} on {name}", edit.subject)));
            let delivery = Delivery {
                release: newest + u64::from(bundle != wanted.bundle),
                bundle: wanted.bundle.clone(),
                secrets: wanted.secrets.clone(),
                repair: Repair::of(&edits).unwrap_or_default(),
                timeout_seconds: desired.strategy.timeout_seconds,
            };
            rescue.deliveries.push((name, delivery));
        }
        ensure!(
            !rescue.deliveries.is_empty(),
            "the API is down, and this spec changes nothing on the control plane:{}\nMend the spec and apply again, \
             or use `kubeplumb renew` for expired certificates, or `kubeplumb restore` for lost data",
            rescue.reasons
        );
        Ok(rescue)
    }

    /// All at once, since an API server is ready only when most of etcd is.
    pub fn run(self, progress: Progress) -> Result<()> {
        let _guard = self.site.guard_machines()?;
        in_parallel(&self.deliveries, |(name, delivery)| {
            progress(Event::Node { name, doing: "taking its settings directly" });
            self.site.feed(name, &[PROGRAM, "node", "deliver"], &serde_json::to_vec(delivery)?[..]).map(drop)
        })?;
        super::await_agents(&self.deliveries.into_iter().map(|(name, _)| name).collect(), self.site, progress)
    }
}
