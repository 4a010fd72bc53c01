//! Hears and mends a control plane whose API is down, through its machines.

use anyhow::{Context, Result, bail, ensure};
use kubeplumb_cluster::failure::is_outage;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_infra::{Host, each_in_parallel, in_parallel};
use kubeplumb_protocol::Repair;
use kubeplumb_protocol::request::{Deliver, Diagnose, Diagnosis};
use kubeplumb_spec::Spec;

use crate::desired::{self, Private};
use crate::{ClusterHandle, Event, Progress, restart};

/// Of the control-plane nodes that can be reached.
fn diagnoses(cluster: &ClusterHandle) -> Vec<(String, Diagnosis)> {
    let ask = |host: Host| host.ask(&Diagnose).ok()?.map(|diagnosis| (host.name, diagnosis));
    in_parallel(cluster.control_plane().unwrap_or_default(), ask).into_iter().flatten().collect()
}

fn reasons(diagnoses: &[(String, Diagnosis)]) -> String {
    let of_node = |(name, Diagnosis { outage, is_changing, failure, trust, .. }): &(String, Diagnosis)| {
        let failure = failure.iter().filter(|(release, _)| *release == trust.sequence);
        let mut lines = vec![outage.clone().unwrap_or("its API server is ready, so look at the way to it".into())];
        lines.extend(is_changing.then(|| "its agent is in the middle of a change, or of undoing one".into()));
        lines.extend(failure.map(|(release, reason)| format!("release {release} failed: {reason}")));
        lines.iter().map(|line| format!("\n  {name}: {line}")).collect::<String>()
    };
    diagnoses.iter().map(of_node).collect()
}

/// Fails once that release has left every API server down, and no agent is doing anything more about it.
pub fn ensure_api_may_return(cluster: &ClusterHandle, release: u64, progress: Progress) -> Result<()> {
    let diagnoses = diagnoses(cluster);
    let is_down = diagnoses.iter().all(|(_, it)| it.outage.is_some() && !it.is_changing);
    let has_failed = diagnoses.iter().any(|(_, it)| it.failure.as_ref().is_some_and(|(failed, _)| *failed == release));
    ensure!(
        !is_down || !has_failed,
        "the API is down:{}\nMend the spec and apply again, which needs no API",
        reasons(&diagnoses)
    );
    for (name, diagnosis) in &diagnoses {
        diagnosis
            .outage
            .iter()
            .for_each(|outage| progress(Event::Node { name, doing: &format!("waiting, since {outage}") }));
    }
    Ok(())
}

pub struct Rescue<'a> {
    cluster: &'a ClusterHandle,
    /// The newest that the control plane has seen.
    pub release: u64,
    /// Why the API is down, a line for each cause.
    pub reasons: String,
    /// Each as `PATH on NODE`.
    pub overwrites: Vec<String>,
    deliveries: Vec<(String, Deliver)>,
}

impl<'a> Rescue<'a> {
    /// `error` is why no plan could be made. It is returned, with what the nodes say, unless this spec may mend it.
    pub fn after(error: anyhow::Error, spec: &Spec, cluster: &'a ClusterHandle) -> Result<Self> {
        let is_down = is_outage(&error) && cluster.follow_machines().is_ok();
        let record = cluster
            .home
            .record()
            .ok()
            .flatten()
            .filter(|record| record.initialized && is_down && !record.salt.is_empty());
        let diagnoses = if record.is_some() { diagnoses(cluster) } else { Vec::new() };
        let Some(record) = record.filter(|_| !diagnoses.is_empty()) else { return Err(error) };
        let reasons = reasons(&diagnoses);
        if diagnoses.iter().any(|(_, it)| it.outage.is_none() || it.is_changing) {
            bail!("{error:#}{reasons}");
        }
        let version = cluster.version(spec, diagnoses.iter().filter_map(|(_, it)| it.bundle.version()))?;
        let private = Private { salt: &record.salt, found: &cluster.cloud_facts()? };
        let desired = desired::like_bundle(&diagnoses[0].1.bundle, spec, &version, record.fixed.clone(), private)?;
        let wanted = &desired.groups[CONTROL_PLANE];
        let signer = cluster.home.signing_key()?.context("a release must be signed: pass --signing-key")?.signer();
        let newest = diagnoses.iter().map(|(_, diagnosis)| diagnosis.trust.sequence).max().unwrap_or_default();

        let mut rescue = Self { cluster, release: newest, reasons, overwrites: Vec::new(), deliveries: Vec::new() };
        for (name, Diagnosis { trust, bundle, edits, is_held, .. }) in diagnoses {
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
            let delivery = Deliver {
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
        let _guard = self.cluster.guard_machines()?;
        each_in_parallel(&self.deliveries, |(name, delivery)| {
            progress(Event::Node { name, doing: "taking its settings directly" });
            self.cluster.infra.connect(name)?.ask(delivery)?.context("the node's kubeplumb is too old")
        })?;
        restart::await_agents(&self.deliveries.into_iter().map(|(name, _)| name).collect(), self.cluster, progress)
    }
}
