//! Past releases, and publishing one's settings again.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use jiff::Timestamp;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{SignedRelease, store};
use kubeplumb_plan::version::newest_running;
use kubeplumb_plan::{Desired, etcd};
use kubeplumb_protocol::change::differing;
use kubeplumb_protocol::cloud::is_cloud_add_on;
use kubeplumb_protocol::encryption::Encryption;
use kubeplumb_protocol::rotation::Rotation;
use kubeplumb_protocol::upkeep::BUCKET_KEY;
use kubeplumb_protocol::{Bundle, BundleRef, Release};
use kubeplumb_render::Rendered;
use serde::Serialize;

use crate::add_ons;
use crate::observe::{self, Basis, Evidence, Proposal};
use crate::{ClusterHandle, cloud};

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
pub fn list(cluster: &ClusterHandle) -> Result<Vec<Past>> {
    let history = cluster.open()?.1.history;
    let past = |SignedRelease { release, signed }: &SignedRelease| Past {
        release: release.sequence,
        time: release.time,
        author: release.author.clone(),
        signer: signed.signer().map(|signer| signer.fingerprint()),
        summary: release.summary.clone(),
        failed: history.has_failed(release.sequence),
    };
    Ok(history.releases.iter().map(past).collect())
}

/// Without `to`, it is the newest earlier release that did not fail and has other settings.
pub fn plan_rollback(cluster: &ClusterHandle, to: Option<u64>) -> Result<(u64, Proposal)> {
    let (api, snapshot) = cluster.open()?;
    let history = &snapshot.history;
    let newest = history.newest().context("the cluster has no genuine release")?;

    let rotation_in = |release: &Release| {
        let bundle = history.bundle(release.groups.get(CONTROL_PLANE)?).ok()?;
        Some(Rotation::of(&bundle)?.keys)
    };
    if let Some(keys) = rotation_in(newest) {
        anyhow::bail!(
            "a rotation is under way: finish it with `kubeplumb rotate {keys}`, or change the spec and apply"
        );
    }
    // The newest release's version may be that of an upgrade which reached no node.
    let version = newest_running(&snapshot.nodes).unwrap_or(newest.kubernetes());
    let mut of_version = history.releases.iter().map(|entry| &entry.release).filter(|it| it.kubernetes() == version);
    // So may its etcd.
    let etcds = api.call(async |client| observe::etcd_images(client, &snapshot.nodes).await)?;
    let has_its_etcd = |release: &&Release| {
        let bundle = release.groups.get(CONTROL_PLANE).and_then(|reference| history.bundle(reference).ok());
        bundle.is_some_and(|bundle| etcds.values().any(|image| etcd::is_of(&bundle, image)))
    };
    let present = (of_version.clone().find(has_its_etcd).or(of_version.next()))
        .with_context(|| format!("no release is for Kubernetes {version}; run `apply`"))?;

    let is_candidate = |release: &&Release| {
        !history.has_failed(release.sequence)
            && rotation_in(release).is_none()
            && changes_anything(release, newest, version, |reference| history.bundle(reference).ok())
    };
    let target = match to {
        Some(sequence) => {
            history.release(sequence).with_context(|| format!("release {sequence} is not in the history"))
        }
        None => (history.releases.iter().map(|entry| &entry.release).find(is_candidate))
            .context("no earlier release has other settings and did not fail"),
    }?;

    anyhow::ensure!(
        rotation_in(target).is_none(),
        "release {} is a stage of a rotation: name the one before or after",
        target.sequence
    );
    let mut groups = BTreeMap::new();
    for (group, reference) in &present.groups {
        let bundle = history.bundle(target.groups.get(group).unwrap_or(reference))?;
        let secrets = api.call(async |client| store::secrets(client, &bundle).await)?;
        let running = history.bundle(reference)?;
        let mut reports = snapshot.reports().map(|report| &report.encryption).filter(|_| bundle.is_control_plane());
        anyhow::ensure!(
            !reports.any(|now| now.has_own_key() && now.file != Encryption::of(&bundle).file),
            "release {} had other Secrets' encryption, which changes only by `encryptSecrets`: put its settings in the spec, and apply",
            target.sequence
        );
        cloud::check_rollback(&running, &bundle)?;
        let bundle = kubeplumb_render::at_version_of(&running, bundle);
        let lost = bundle.files.iter().find(|(_, file)| secrets.bytes(&file.content).is_none());
        if let Some((path, _)) = lost {
            anyhow::bail!("the secret that release {} had for {path} is gone", target.sequence);
        }
        let mut rendered = Rendered { bundle, secrets };
        // The schedule of backups stays, so its bucket's key does too.
        if running.files.contains_key(BUCKET_KEY) {
            let secrets = api.call(async |client| store::secrets(client, &running).await)?;
            rendered = rendered.with_files_of(&Rendered { bundle: running, secrets }, |path, _| path == BUCKET_KEY);
        }
        groups.insert(group.clone(), rendered);
    }
    let sequence = target.sequence;
    // The way back must not wait for a soak, or for a check that is failing.
    let (fixed, programs) = (present.fixed.clone(), present.programs.clone());
    let stored = |(name, reference): (&String, _)| Ok((name.clone(), add_ons::stored(&api, history, reference)?));
    let mut add_ons: BTreeMap<_, _> = chosen_add_ons(target).map(stored).collect::<Result<_>>()?;
    let salt = api.call(store::salt)?.unwrap_or_default();
    add_ons.extend(add_ons::cloud::of(&groups[CONTROL_PLANE], &salt)?);
    let desired = Desired {
        groups,
        add_ons,
        amendments: target.amendments.clone(),
        fixed,
        programs,
        strategy: newest.strategy,
        ..Desired::default()
    };
    let mut observed = observe::running(cluster, &api, &desired, &snapshot, &[], Evidence::Challenge)?;
    observed.add_on_edits = add_ons::survey::edits(&api, None, &desired, &observed.snapshot)?;
    let mut plan = kubeplumb_plan::plan(None, desired, observed)?;
    plan.summary = format!("rollback to {sequence}");
    Ok((sequence, Proposal { plan, basis: Basis::Running(api.into()) }))
}

/// A cloud's are left out, since they follow from the control plane's bundle.
fn chosen_add_ons(release: &Release) -> impl Iterator<Item = (&String, &BundleRef)> {
    release.add_ons.iter().filter(|(name, _)| !is_cloud_add_on(name))
}

/// Whether going back to `past` does anything, given that the groups and the `running` version stay.
fn changes_anything(
    past: &Release,
    newest: &Release,
    running: &str,
    bundle: impl Fn(&BundleRef) -> Option<Bundle>,
) -> bool {
    if chosen_add_ons(past).ne(chosen_add_ons(newest)) || past.amendments != newest.amendments {
        return true;
    }
    // It calls off an upgrade that reached no node.
    if newest.kubernetes() != running {
        return past.groups != newest.groups;
    }
    let pairs = newest.groups.iter().filter_map(|(group, now)| Some((now, past.groups.get(group)?)));
    pairs.filter(|(now, then)| now != then).any(|(now, then)| match (bundle(now), bundle(then)) {
        // Generated files follow the version, so only what was declared tells.
        (Some(now), Some(then)) if now.version() != then.version() => {
            let then = kubeplumb_render::at_version_of(&now, then);
            differing(&now.settings, &then.settings)
                .any(|(_, now, then)| now.map(|it| &it.declared) != then.map(|it| &it.declared))
        }
        // A lost bundle is reported, and not passed over.
        _ => true,
    })
}

#[cfg(test)]
mod tests {
    use kubeplumb_protocol::{Disruption, Probe, Setting};

    use super::*;

    fn bundle(group: &str, version: &str, max_pods: &str) -> Bundle {
        let setting = |(name, declared): (&str, &str)| {
            let (probe, disruption) = (Probe::Version, Disruption::None);
            (name.to_owned(), Setting { declared: declared.into(), probe, file: None, readers: [].into(), disruption })
        };
        let settings = [(Bundle::VERSION, version), ("kubelet.maxPods", max_pods)].map(setting).into();
        Bundle { group: group.into(), settings, ..Bundle::default() }
    }

    fn release(bundles: &[&Bundle]) -> Release {
        Release {
            fixed: [(Bundle::VERSION.to_owned(), bundles[0].version().unwrap().to_owned())].into(),
            groups: bundles.iter().map(|bundle| (bundle.group.clone(), bundle.reference())).collect(),
            ..Release::default()
        }
    }

    fn changes(past: &[&Bundle], newest: &[&Bundle], running: &str) -> bool {
        let stored = |wanted: &BundleRef| {
            past.iter().chain(newest).copied().find(|bundle| bundle.reference() == *wanted).cloned()
        };
        changes_anything(&release(past), &release(newest), running, stored)
    }

    #[test]
    fn a_release_that_differs_only_in_version_is_passed_over() {
        let upgraded = bundle("a", "1.34.3", "150");
        assert!(!changes(&[&upgraded], &[&upgraded], "1.34.3"));
        assert!(!changes(&[&bundle("a", "1.33.5", "150")], &[&upgraded], "1.34.3"));
        assert!(changes(&[&bundle("a", "1.33.5", "110")], &[&upgraded], "1.34.3"));
        assert!(changes(&[&bundle("a", "1.34.3", "110")], &[&upgraded], "1.34.3"));
    }

    #[test]
    fn a_release_that_differs_only_in_its_groups_is_passed_over() {
        let (a, b) = (bundle("a", "1.34.3", "150"), bundle("b", "1.34.3", "110"));
        assert!(!changes(&[&a], &[&a, &b], "1.34.3"));
        assert!(!changes(&[&a, &b], &[&a], "1.34.3"));
    }

    #[test]
    fn an_upgrade_that_reached_no_node_is_called_off() {
        let (before, upgraded) = (bundle("a", "1.33.5", "150"), bundle("a", "1.34.3", "150"));
        assert!(changes(&[&before], &[&upgraded], "1.33.5"));
        assert!(!changes(&[&upgraded], &[&upgraded], "1.33.5"));
    }
}
