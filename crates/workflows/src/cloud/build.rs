//! Has the cloud make its part of a cluster.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use kubeplumb_clouds::InfraSpec;
use kubeplumb_cluster::registration;
use kubeplumb_plan::{ENDPOINT, Plan};
use kubeplumb_protocol::SecretValue;
use kubeplumb_protocol::paths::PKI;
use kubeplumb_spec::Spec;

use crate::api::Api;
use crate::cloud::user_data;
use crate::home::{AUTHORITY, Home, Record, first_trust};
use crate::{ClusterHandle, Event, Progress};

/// In the cluster's folder, until the first node has it.
const AUTHORITY_KEY: &str = "ca.key";

/// Makes what a new cluster's cloud config and bundles name, after which the plan must be made again.
pub fn first_machines(
    plan: &Plan,
    record: &Record,
    spec: &Spec,
    cluster: &ClusterHandle,
    progress: Progress,
) -> Result<()> {
    let (account, _lock) = (cluster.infra.account().context("the spec names no cloud")?, cluster.home.lock()?);
    cluster.home.ensure_unused(record)?;
    let say = |step: &str| progress(Event::Step(step));
    cluster.cache.fetch(spec, plan.desired.version(), &say)?;
    let trust = first_trust(plan, record, &cluster.home.key_or_new()?);
    cluster.home.save_record(record)?;
    account.let_in(&trust.signers)?;
    account.complete()?;
    let Some(cloud) = &plan.observed.cloud else { return Ok(()) };

    account.add_control_plane(&plan.names_to_join(), &say)?;
    account.complete()?;
    let endpoint = account.status()?.endpoint.context("the cloud has made no endpoint")?.inside.to_lowercase();
    cluster.home.update_record(|record| record.fixed.extend([(ENDPOINT.into(), endpoint.clone())]))?;
    // With the authority known already, the workers boot while the control plane is set up.
    if !cluster.home.path(AUTHORITY).exists() {
        make_authority(&cluster.home)?;
    }
    account.build(&user_data::infra_spec(spec, &cluster.home, account, &endpoint, trust, &cloud.tokens)?, &say)
}

fn make_authority(home: &Home) -> Result<()> {
    let (authority, key) = crate::authority::new("kubernetes")?;
    home.save(AUTHORITY_KEY, key.serialize_pem().as_bytes())?;
    home.save(AUTHORITY, authority.self_signed(&key)?.pem().as_bytes())
}

/// For the first node, by their paths on it.
pub fn authority_files(home: &Home) -> Result<BTreeMap<String, SecretValue>> {
    let made = [AUTHORITY, AUTHORITY_KEY].into_iter().filter(|_| home.path(AUTHORITY_KEY).exists());
    made.map(|name| Ok((format!("{PKI}/{name}"), SecretValue(fs_err::read(home.path(name))?)))).collect()
}

pub fn forget_authority_key(home: &Home) -> Result<()> {
    let path = home.path(AUTHORITY_KEY);
    Ok(if path.exists() { fs_err::remove_file(path) } else { Ok(()) }?)
}

/// Makes all those that do not exist at once.
pub fn add_control_plane(plan: &Plan, cluster: &ClusterHandle, progress: Progress) -> Result<()> {
    let (account, _lock) = (cluster.cloud().context("no cloud makes the machines")?, cluster.home.lock()?);
    let present = account.status()?.instances;
    let mut new = plan.names_to_join();
    new.retain(|name| present.iter().all(|it| it.name != *name));
    let zone = plan.successor.as_ref().and_then(|successor| successor.zone.as_ref());
    let placed = new.iter().filter_map(|name| Some((name.to_string(), zone?.clone()))).collect();
    let wanted = InfraSpec { placed, ..account.infra_spec(&new)? };
    if new.is_empty() { Ok(()) } else { account.build(&wanted, &|step| progress(Event::Step(step))) }
}

pub(crate) fn add_successor(
    plan: &Plan,
    spec: &Spec,
    cluster: &ClusterHandle,
    api: &Api,
    progress: Progress,
) -> Result<()> {
    let (account, _lock) = (cluster.cloud().context("no cloud makes the machines")?, cluster.home.lock()?);
    let (successor, wanted) =
        (plan.successor.as_ref().context("the plan has none")?, user_data::planned(plan, spec, cluster)?);
    let say = |step: &str| progress(Event::Step(step));
    api.retry(async |client| registration::expect_successor(client, &successor.predecessor, successor.size).await)?;
    let grown = account.driver_for(&successor.in_spec(spec))?.build(&wanted, &say);
    // No build shrinks a group, so this only gives it back its own bounds and zones.
    grown.and(account.build(&wanted, &say))
}

pub fn ensure_groups(plan: &Plan, spec: &Spec, cluster: &ClusterHandle, progress: Progress) -> Result<()> {
    let (account, _lock) = (cluster.cloud().context("no cloud makes the machines")?, cluster.home.lock()?);
    let wanted = user_data::planned(plan, spec, cluster)?;
    if kubeplumb_plan::cloud::lags(spec, &account.status()?) || !account.differences(&wanted)?.is_empty() {
        account.build(&wanted, &|step| progress(Event::Step(step)))?;
    }
    Ok(())
}
