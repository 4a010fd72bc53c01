//! Reads the newest release, and checks its signature and digests.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use kube::Client;
use kubeplumb_cluster::store;
use kubeplumb_node::change::Intent;
use kubeplumb_protocol::{Envelope, Program, Repair, version};

use crate::goal::{Goal, Owed};
use crate::host::Host;

/// An inner `Err` is a refusal. An outer one may pass.
pub async fn goal(client: &Client, host: &mut impl Host) -> Result<Result<Goal, String>> {
    let signed = store::head(client).await?.context("no release has been published")?;
    let Envelope { sequence, agent, .. } = match host.accept(&signed)? {
        Ok(envelope) => envelope,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let (identity, applied) = (host.identity(), host.applied());

    let kubeplumb = agent.filter(|it| version::is_newer(&it.version, version::own()));
    let mut goal = Goal {
        release: sequence,
        format: signed.format(),
        offered: BTreeSet::new(),
        kubeplumb,
        maintenance: Default::default(),
        is_reboot_due: false,
        owed: None,
    };
    if goal.kubeplumb.is_some() {
        return Ok(Ok(goal));
    }
    let release = match signed.open() {
        Ok(release) => release,
        Err(unreadable) => return Ok(Err(unreadable.to_string())),
    };
    goal.maintenance = release.upkeep.maintenance.clone();
    goal.is_reboot_due = host.is_reboot_due(&goal.maintenance);
    goal.offered.extend(release.programs.values().flat_map(|program| program.digests.clone()));
    // While the API was down, `apply` delivered the bundle of a release that it has yet to publish.
    if applied.release > release.sequence {
        return Ok(Ok(goal));
    }
    // A group that has left the spec keeps what it has until its machines go.
    let Some(reference) = release.groups.get(&identity.group) else { return Ok(Ok(goal)) };
    let repair = release.repairs.get(&identity.name).filter(|_| applied.release != release.sequence);
    let mut repair = repair.cloned().unwrap_or_default();
    repair.reboot.take_if(|boot| host.boot_id().as_ref() != Some(boot));
    // A reboot that the machine asks for gets a turn of its own, so that it cannot be what fails a release.
    if *reference == applied.bundle.reference() && repair == Repair::default() && !applied.owes_etcd {
        repair.reboot = host.boot_id().filter(|_| goal.is_reboot_due);
        if repair.reboot.is_none() {
            return Ok(Ok(goal));
        }
    }
    let bundle = match store::bundle(client, reference).await? {
        Ok(bundle) => bundle,
        Err(bad) => return Ok(Err(bad.to_string())),
    };
    let secrets = store::secrets(client, &bundle).await?;
    if let Some((path, _)) = bundle.files.iter().find(|(_, file)| secrets.bytes(&file.content).is_none()) {
        return Ok(Err(format!("the secret for {path} is missing, or was altered after it was signed")));
    }
    let intent = Intent::between(applied, &bundle, &repair).with_unwritten(applied);
    let program = |name: &str| {
        let offered = release.programs.get(name).filter(|it| Some(it.version.as_str()) == bundle.version());
        (name.to_owned(), offered.cloned().unwrap_or_default())
    };
    let programs = Program::KUBERNETES.into_iter().filter(|_| intent.upgrades).map(program).collect();
    let (timeout_seconds, gates) = (release.strategy.timeout_seconds, release.gates.clone());
    goal.owed = Some(Owed { bundle, secrets, repair, intent, programs, timeout_seconds, gates });
    Ok(Ok(goal))
}
