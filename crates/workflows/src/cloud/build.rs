//! Has the cloud make its part of a cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kubeplumb_cluster::{SigningKey, Trust};
use kubeplumb_infra::CloudAccount;
use kubeplumb_protocol::SecretValue;
use kubeplumb_protocol::paths::PKI;
use kubeplumb_spec::Spec;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair, KeyUsagePurpose, PKCS_RSA_SHA256};

use super::plan::{Works, differences, lags};
use crate::desired::ENDPOINT;
use crate::plan::{Basis, Plan};
use crate::site::state::AUTHORITY;
use crate::{Event, Progress, Site};

/// In the cluster's folder, until the first node has it.
const AUTHORITY_KEY: &str = "ca.key";

/// Makes what the cloud config and the bundles name, after which the plan must be made again.
pub fn prepare(
    plan: &Plan,
    spec: &Spec,
    site: &Site,
    key: Option<SigningKey>,
    progress: Progress,
) -> Result<Option<SigningKey>> {
    let Some(account) = site.provider().account() else { return Ok(key) };
    let _lock = site.lock()?;
    let Basis::New(record) = &plan.basis else { return account.complete().map(|()| key) };
    ensure!(
        site.record()?.is_none_or(|saved| saved.id == record.id && !saved.initialized),
        kubeplumb_cluster::Overtaken
    );
    let say = |step: &str| progress(Event::Step(step));
    // A download that fails must not leave machines to pay for.
    site.provider().fetch(spec, plan.desired.version(), &say)?;
    let key = site.key_or_new(key)?;
    site.save_record(record)?;
    let signers = plan.desired.signers.clone().unwrap_or_else(|| [key.signer()].into());
    account.let_in(&signers)?;
    account.complete()?;
    let Some(works) = &plan.works else { return Ok(Some(key)) };

    account.add_control_plane(&plan.to_join().map(|machine| &*machine.name).collect::<Vec<_>>(), &say)?;
    account.complete()?;
    let endpoint = account.status()?.endpoint.context("the cloud has made no endpoint")?.inside.to_lowercase();
    let mut record = record.clone();
    record.fixed.insert(ENDPOINT.into(), endpoint.clone());
    site.save_record(&record)?;

    // With the authority known already, the workers boot while the control plane is set up.
    if !site.path(AUTHORITY).exists() {
        make_authority(site)?;
    }
    let works = Works { tokens: works.tokens.clone(), trust: Trust::initial(&record.id, signers), is_owed: true };
    account.build(&works.infra_spec(spec, site, account, &endpoint)?, &say)?;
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
    let made = [AUTHORITY, AUTHORITY_KEY].into_iter().filter(|_| site.path(AUTHORITY_KEY).exists());
    made.map(|name| Ok((format!("{PKI}/{name}"), SecretValue(fs_err::read(site.path(name))?)))).collect()
}

pub fn forget_authority_key(site: &Site) -> Result<()> {
    let path = site.path(AUTHORITY_KEY);
    Ok(if path.exists() { fs_err::remove_file(path) } else { Ok(()) }?)
}

/// Makes all the new control-plane machines at once.
pub fn add_control_plane(plan: &Plan, account: &CloudAccount, progress: Progress) -> Result<()> {
    let present = account.status()?.instances;
    let names = plan.to_join().map(|machine| machine.name.as_str());
    let new: Vec<&str> = names.filter(|name| present.iter().all(|instance| instance.name != *name)).collect();
    if new.is_empty() {
        return Ok(());
    }
    account.add_control_plane(&new, &|step| progress(Event::Step(step)))
}

/// Brings the scaling groups and their user data up to date.
pub fn converge(plan: &Plan, spec: &Spec, site: &Site, account: &CloudAccount, progress: Progress) -> Result<()> {
    let works = plan.works.as_ref().context("the plan has nothing for the cloud")?;
    let infra_spec = works.infra_spec(spec, site, account, &plan.desired.fixed[ENDPOINT])?;
    if lags(spec, &account.status()?) || !differences(account, &infra_spec)?.is_empty() {
        account.build(&infra_spec, &|step| progress(Event::Step(step)))?;
    }
    Ok(())
}
