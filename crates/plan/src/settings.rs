//! Which settings change, which nodes are repaired, and whether that takes a release.

use std::collections::BTreeSet;

use anyhow::Result;
use kubeplumb_cluster::{Proof, ReleaseHistory};
use kubeplumb_protocol::change::differing;
use kubeplumb_protocol::{Budget, Bundle, BundleRef, DriftKind, Gates, Reader, Repair, RolloutStrategy, Signer};
use kubeplumb_spec::Spec;

use crate::desired::references;
use crate::release::release_format;
use crate::{Change, Desired, InvalidSpec, NodeRepair, Observed, Plan, Snapshot, changes, diagnosis};

impl Plan {
    pub(crate) fn add_settings(&mut self) {
        let (desired, Observed { snapshot, proofs, .. }) = (&self.desired, &self.observed);
        let Snapshot { nodes, history } = snapshot;
        let mut changes = cluster_changes(history, desired);
        changes.append(&mut self.changes);
        let dns = history.newest().map(|release| release.amendments.dns_settings()).unwrap_or_default();
        for (name, from, to) in differing(&dns, &desired.amendments.dns_settings()) {
            changes.extend(Change::of_cluster(name, from.cloned(), to.cloned()));
        }
        let mut warnings =
            Vec::from_iter(history.refusal.iter().map(|why| format!("{why}; a new release replaces it")));
        for (group, rendered) in &desired.groups {
            let reports = nodes.iter().filter(|node| node.group == *group).flat_map(|node| &node.report);
            let names: BTreeSet<&String> = reports.map(|report| &report.bundle).collect();
            let ours = rendered.bundle.reference().name();
            let others = names.into_iter().filter(|name| **name != ours);
            // Where the old bundle is lost, all that the new one holds may change.
            let running: Vec<Bundle> = others.map(|name| history.bundle_named(name).unwrap_or_default()).collect();
            let published = match history.newest().and_then(|release| release.groups.get(group)) {
                Some(reference) if reference.name() == ours => {
                    warnings.extend(history.bundle(reference).err().map(|bad| format!("{bad}; it is written again")));
                    Some(rendered.bundle.clone())
                }
                other => other.and_then(|reference| history.bundle(reference).ok()),
            };
            let found = changes::for_group(&running, published.as_ref(), &rendered.bundle).into_iter();
            changes.extend(found.filter(|it| !desired.lacks_secrets || !changes::is_from_secret(it, &rendered.bundle)));
        }

        let was_tampered_with = !warnings.is_empty();
        let halt = history.rollout.halt.as_ref().filter(|_| history.rollout.release == history.trust.sequence);
        warnings
            .extend(halt.map(|it| format!("release {} halted at {}: {}", history.rollout.release, it.node, it.reason)));
        for node in nodes.iter().filter(|node| node.report.is_some() && self.keeps(&node.name)) {
            warnings.extend(obstacles(proofs.get(&node.name)).into_iter().map(|why| format!("{}: {why}", node.name)));
        }
        let is_partial = desired.lacks_secrets && desired.groups.values().any(|group| group.bundle.has_secrets());
        if is_partial {
            warnings.push("secret files are not compared, since this kubeconfig may read no Secret".into());
        }
        warnings.extend(desired.later.iter().map(|&it| it.to_owned()));
        let paused = history.rollout.paused_by.iter();
        warnings.extend(
            paused.map(|by| format!("{by} has paused rollouts, so no node changes until `kubeplumb continue`")),
        );

        self.repairs = proofs.iter().filter_map(|(node, proof)| repair(node, proof)).collect();
        let is_published = history.newest().is_some_and(|release| {
            (release.groups == references(&desired.groups) || is_partial && changes.is_empty())
                && (release.strategy, &release.gates) == (desired.strategy, &desired.gates)
                && (release.add_ons == references(&desired.add_ons) || desired.lacks_secrets && self.add_ons.is_empty())
                && (&release.amendments, &release.upkeep) == (&desired.amendments, &desired.upkeep)
                && release.format >= release_format(snapshot)
                && *self.signers() == history.trust.signers
        });
        self.publishes = !is_published
            || self.release > history.trust.sequence
            || was_tampered_with
            || desired.rewrites_secrets
            || halt.is_some()
            || !self.repairs.is_empty();
        self.summary = if self.observed.is_new { "created".into() } else { summary(&changes, &self.repairs) };
        self.changes = changes;
        self.warnings.extend(warnings);
    }

    /// A fault that the cluster runs already holds up no other change, upgrade or restore.
    pub(crate) fn check_settings(&mut self, spec: &Spec) -> Result<(), InvalidSpec> {
        let (mut findings, snapshot) = (diagnosis::of_spec(spec, &self.desired.groups), &self.observed.snapshot);
        if findings.is_empty() {
            return Ok(());
        }
        let newest = snapshot.history.newest().filter(|it| !snapshot.history.rollout.failed.contains(&it.sequence));
        let published = newest.iter().flat_map(|release| release.groups.values()).map(BundleRef::name);
        let names: BTreeSet<String> = snapshot.reports().map(|it| it.bundle.clone()).chain(published).collect();
        let bundles = names.iter().filter_map(|name| snapshot.history.bundle_named(name).ok());
        let known: BTreeSet<String> = bundles.flat_map(|bundle| diagnosis::of_bundle(spec, &bundle)).collect();
        let old = findings.extract_if(.., |finding| known.contains(&finding.message));
        self.warnings.extend(old.map(|it| format!("{}: {}; {}", it.at, it.message, it.help)));
        InvalidSpec::unless_empty(findings)
    }
}

fn cluster_changes(history: &ReleaseHistory, desired: &Desired) -> Vec<Change> {
    let Some(newest) = history.newest() else { return Vec::new() };
    let budget = |strategy: RolloutStrategy| match strategy.max_unavailable {
        Budget::Count(count) => count.to_string(),
        Budget::Percent(percent) => format!("{percent}%"),
    };
    let timeout = |strategy: RolloutStrategy| format!("{}s", strategy.timeout_seconds);
    let soak = |gates: &Gates| format!("{}s", gates.soak_seconds);
    let checks = |gates: &Gates| [&gates.workloads[..], &gates.urls].concat();
    let prints = |signers: &BTreeSet<Signer>| signers.iter().map(Signer::fingerprint).collect::<Vec<_>>();
    let signers = desired.signers.as_ref().unwrap_or(&history.trust.signers);
    let removed = newest.groups.keys().filter(|group| !desired.groups.contains_key(*group));
    let removed = removed.map(|group| Change::of_cluster(&format!("nodeGroups.{group}"), "a group", ()));
    [
        Change::of_cluster("rollout.maxUnavailable", budget(newest.strategy), budget(desired.strategy)),
        Change::of_cluster("rollout.timeout", timeout(newest.strategy), timeout(desired.strategy)),
        Change::of_cluster("rollout.soak", soak(&newest.gates), soak(&desired.gates)),
        Change::of_cluster("rollout.checks", checks(&newest.gates), checks(&desired.gates)),
        Change::of_cluster("signers", prints(&history.trust.signers), prints(signers)),
    ]
    .into_iter()
    .chain(removed)
    .flatten()
    .collect()
}

fn obstacles(proof: Option<&Proof>) -> Vec<String> {
    match proof {
        None => vec!["its agent does not answer; it catches up when it returns".into()],
        Some(proof) => {
            let shadows = proof.drift.iter().filter(|item| item.kind == DriftKind::Shadowed);
            let held = proof.held.then(|| "it is held, and stays as it is until `kubeplumb resume`".into());
            shadows.map(|item| item.message.clone()).chain(held).collect()
        }
    }
}

fn repair(node: &str, proof: &Proof) -> Option<NodeRepair> {
    let repair = Repair::of(&proof.drift).filter(|_| !proof.held)?;
    let mended = proof.drift.iter().filter(|item| item.kind != DriftKind::Shadowed);
    Some(NodeRepair {
        node: node.into(),
        overwrites: repair.overwrite.iter().cloned().collect(),
        restarts: repair.restart.iter().map(Reader::to_string).collect(),
        causes: mended.map(|item| item.message.clone()).collect(),
        repair,
    })
}

fn summary(changes: &[Change], repairs: &[NodeRepair]) -> String {
    const SHOWN: usize = 3;
    let mut parts = Vec::from_iter(BTreeSet::from_iter(changes.iter().map(|change| change.setting.clone())));
    parts.extend(repairs.iter().map(|repair| format!("repair of {}", repair.node)));
    match parts.len() {
        0 => "published again".into(),
        1..=SHOWN => parts.join(", "),
        all => format!("{} and {} more", parts[..SHOWN].join(", "), all - SHOWN),
    }
}
