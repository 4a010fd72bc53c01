//! Past releases, and publishing one's settings again.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use jiff::Timestamp;
use kubeplumb_cluster::{Entry, Release, store};
use kubeplumb_render::Rendered;
use serde::Serialize;

use crate::desired::Desired;
use crate::plan::{Basis, Plan};
use crate::{Site, cloud, version};

#[derive(Debug, Serialize)]
pub struct Past {
    pub release: u64,
    pub time: Timestamp,
    /// As the signer gave it.
    pub author: String,
    /// The fingerprint of the key that signed it.
    pub signer: Option<String>,
    pub summary: String,
    pub failed: bool,
}

/// The newest first.
pub fn list(site: &Site) -> Result<Vec<Past>> {
    let ledger = site.open()?.1.ledger;
    let past = |Entry { release, signed }: &Entry| Past {
        release: release.sequence,
        time: release.time,
        author: release.author.clone(),
        signer: signed.signer().map(|signer| signer.fingerprint()),
        summary: release.summary.clone(),
        failed: ledger.rollout.failed.contains(&release.sequence),
    };
    Ok(ledger.releases.iter().map(past).collect())
}

/// Without `to`, it is the newest earlier release that did not fail and has other settings.
pub fn plan_rollback(site: &Site, to: Option<u64>) -> Result<(u64, Plan)> {
    let (api, snapshot) = site.open()?;
    let ledger = &snapshot.ledger;
    let newest = ledger.newest().context("the cluster has no genuine release")?;
    let is_candidate =
        |release: &&Release| release.groups != newest.groups && !ledger.rollout.failed.contains(&release.sequence);
    let target = match to {
        Some(sequence) => ledger.release(sequence).with_context(|| format!("release {sequence} is not in the history")),
        None => (ledger.releases.iter().map(|entry| &entry.release).find(is_candidate))
            .context("no earlier release has other settings and did not fail"),
    }?;

    // The newest release's version may be that of an upgrade which reached no node.
    let version = version::newest_running(&snapshot.members).unwrap_or(newest.kubernetes());
    let mut of_version = ledger.releases.iter().map(|entry| &entry.release).filter(|it| it.kubernetes() == version);
    let present = of_version.next().with_context(|| format!("no release is for Kubernetes {version}; run `apply`"))?;

    let mut groups = BTreeMap::new();
    for (group, reference) in &present.groups {
        let bundle = ledger.bundle(target.groups.get(group).unwrap_or(reference))?;
        let secrets = api.call(async |client| store::secrets(client, &bundle).await)?;
        let running = ledger.bundle(reference)?;
        cloud::check_rollback(&running, &bundle)?;
        let bundle = kubeplumb_render::at_version_of(&running, bundle);
        let lost = bundle.files.iter().find(|(_, file)| secrets.bytes(&file.content).is_none());
        if let Some((path, _)) = lost {
            anyhow::bail!("the secret that release {} had for {path} is gone", target.sequence);
        }
        groups.insert(group.clone(), Rendered { bundle, secrets });
    }
    let sequence = target.sequence;
    let desired =
        Desired { groups, fixed: present.fixed.clone(), pace: newest.pace, signers: None, awaits_cloud: false };
    let mut plan = Plan::for_running(desired, Vec::new(), api, &snapshot)?;
    plan.programs.clone_from(&present.programs);
    if let Basis::Running(running) = &mut plan.basis {
        running.summary = format!("rollback to {sequence}");
    }
    Ok((sequence, plan))
}
