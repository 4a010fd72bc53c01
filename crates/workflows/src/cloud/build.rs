//! Has the cloud make its part of a cluster, and waits for the workers that it starts.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use kubeplumb_bundle::SecretValue;
use kubeplumb_bundle::paths::{PKI, PROGRAM};
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{SigningKey, Trust, members};
use kubeplumb_machines::Tenancy;
use kubeplumb_spec::Spec;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair, KeyUsagePurpose, PKCS_RSA_SHA256};

use super::plan::{Works, differences, lags};
use crate::api::{Api, retry};
use crate::apply::senior;
use crate::desired::ENDPOINT;
use crate::plan::{Action, Basis, Plan};
use crate::{Event, Progress, Site};

/// In the cluster's folder. The key is there only until the first node has it.
pub(super) const AUTHORITY: &str = "ca.crt";
const AUTHORITY_KEY: &str = "ca.key";
/// From when the last worker joined, for the next to boot and join.
const JOINING: Duration = Duration::from_secs(900);

/// Makes what the cloud config and the bundles name, after which the plan must be made again.
pub fn prepare(
    plan: &Plan,
    spec: &Spec,
    site: &Site,
    key: Option<SigningKey>,
    progress: Progress,
) -> Result<Option<SigningKey>> {
    let Some(tenancy) = site.provider().tenancy() else { return Ok(key) };
    let _lock = site.lock()?;
    let Basis::New(record) = &plan.basis else { return tenancy.complete().map(|()| key) };
    ensure!(site.record()?.is_none_or(|saved| saved.id == record.id && !saved.founded), kubeplumb_cluster::Overtaken);
    let say = |step: &str| progress(Event::Step(step));
    // A download that fails must not leave machines to pay for.
    site.provider().fetch(spec, plan.desired.version(), &say)?;
    let key = site.key_or_new(key)?;
    site.save_record(record)?;
    tenancy.complete()?;
    let Some(works) = &plan.works else { return Ok(Some(key)) };

    tenancy.add_control_plane(&plan.to_join().map(|machine| &*machine.name).collect::<Vec<_>>(), &say)?;
    tenancy.complete()?;
    let endpoint = tenancy.estate()?.endpoint.context("the cloud has made no endpoint")?.inside.to_lowercase();
    let mut record = record.clone();
    record.fixed.insert(ENDPOINT.into(), endpoint.clone());
    site.save_record(&record)?;

    // With the authority known already, the workers boot while the control plane is set up.
    if !site.path(AUTHORITY).exists() {
        make_authority(site)?;
    }
    let signers = plan.desired.signers.clone().unwrap_or_else(|| [key.signer()].into());
    let works = Works { tokens: works.tokens.clone(), trust: Trust::founding(&record.id, signers), is_owed: true };
    tenancy.build(&works.design(spec, site, tenancy, &endpoint)?, &say)?;
    Ok(Some(key))
}

/// As kubeadm would make it.
fn make_authority(site: &Site) -> Result<()> {
    let key = KeyPair::generate_for(&PKCS_RSA_SHA256)?;
    let mut authority = CertificateParams::new(["kubernetes".to_owned()])?;
    authority.distinguished_name.push(DnType::CommonName, "kubernetes");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.key_usages =
        vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment, KeyUsagePurpose::KeyCertSign];
    let (now, hour) = (std::time::SystemTime::now(), Duration::from_secs(3600));
    (authority.not_before, authority.not_after) = ((now - hour).into(), (now + hour * 24 * 3650).into());
    site.save(AUTHORITY_KEY, key.serialize_pem().as_bytes())?;
    site.save(AUTHORITY, authority.self_signed(&key)?.pem().as_bytes())
}

/// For the first node, by their paths on it.
pub fn authority_files(site: &Site) -> Result<BTreeMap<String, SecretValue>> {
    let made = [AUTHORITY, AUTHORITY_KEY].into_iter().filter(|name| site.path(name).exists());
    made.map(|name| Ok((format!("{PKI}/{name}"), SecretValue(fs_err::read(site.path(name))?)))).collect()
}

pub fn forget_authority_key(site: &Site) -> Result<()> {
    let path = site.path(AUTHORITY_KEY);
    Ok(if path.exists() { fs_err::remove_file(path) } else { Ok(()) }?)
}

/// Makes all the new control-plane machines at once.
pub fn add_control_plane(plan: &Plan, site: &Site, tenancy: &Tenancy, api: &Api, progress: Progress) -> Result<()> {
    let present = tenancy.estate()?.instances;
    let names = plan.to_join().map(|machine| machine.name.as_str());
    let new: Vec<&str> = names.filter(|name| present.iter().all(|instance| instance.name != *name)).collect();
    if new.is_empty() {
        return Ok(());
    }
    // A machine of that name may have been lost, and its Node cleared away, with etcd still counting on it.
    let members = api.persist(members)?;
    let senior = senior(site, members.iter())?;
    for name in &new {
        retry(Duration::from_secs(60), || {
            site.output(senior, &[PROGRAM, "node", "remove-etcd-member", name, "0.0.0.0"])
        })?;
    }
    tenancy.add_control_plane(&new, &|step| progress(Event::Step(step)))
}

/// Brings the scaling groups and their user data up to date.
pub fn converge(plan: &Plan, spec: &Spec, site: &Site, tenancy: &Tenancy, progress: Progress) -> Result<()> {
    let works = plan.works.as_ref().context("the plan has nothing for the cloud")?;
    let design = works.design(spec, site, tenancy, &plan.desired.fixed[ENDPOINT])?;
    if lags(spec, &tenancy.estate()?) || !differences(tenancy, &design)?.is_empty() {
        tenancy.build(&design, &|step| progress(Event::Step(step)))?;
    }
    Ok(())
}

/// Returns those that it waited for.
pub fn await_workers(
    plan: &Plan,
    spec: &Spec,
    tenancy: &Tenancy,
    api: &Api,
    progress: Progress,
) -> Result<BTreeSet<String>> {
    let (mut awaited, mut moved, mut fewest_missing) = (BTreeSet::new(), Instant::now(), usize::MAX);
    let mut asked = moved;
    loop {
        let mut missing = super::plan::machines(spec, &tenancy.estate()?, &api.persist(members)?);
        let stays = |name: &str| plan.machines_to(Action::Delete).all(|leaving| leaving.name != name);
        missing.retain(|it| it.action == Action::Create && it.group != CONTROL_PLANE && stays(&it.name));
        let names: Vec<&str> = missing.iter().map(|machine| machine.name.as_str()).collect();
        for &name in names.iter().filter(|name| !name.ends_with('*')) {
            progress(Event::Node { name, doing: "booting and joining" });
            awaited.insert(name.to_owned());
        }
        if names.len() < fewest_missing {
            (moved, fewest_missing) = (Instant::now(), names.len());
        }
        match names.iter().find(|name| !name.ends_with('*')) {
            _ if names.is_empty() => return Ok(awaited),
            _ if moved.elapsed() < JOINING => sleep(Duration::from_secs(2)),
            Some(name) => {
                bail!("{} did not join; see `kubeplumb exec {name} -- journalctl -u kubeplumb-join`", names.join(", "))
            }
            None => bail!("the cloud has not started {}; see its scaling group's activity", names.join(", ")),
        }
        // The cloud limits how often it is asked.
        if asked.elapsed() > Duration::from_secs(if names.iter().any(|name| name.ends_with('*')) { 5 } else { 30 }) {
            tenancy.forget_estate();
            asked = Instant::now();
        }
    }
}
