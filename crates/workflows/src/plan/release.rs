//! The plan for a cluster that runs, and the release that carries it out.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use jiff::Timestamp;
use kubeplumb_cluster::health::{self, Parts};
use kubeplumb_cluster::{
    Budget, NodeInfo, Program, Proof, Release, ReleaseFormat, ReleaseHistory, Report, RolloutStrategy, Signer,
    SignerChange, SigningKey, access, add_ons,
};
use kubeplumb_protocol::{Bundle, DriftKind, Gates, Reader, Repair};
use serde::Serialize;

use super::{Action, Basis, Change, Evidence, MachineChange, Plan, Running, agents, changes};
use crate::api::{Api, Snapshot};
use crate::desired::Desired;

#[derive(Debug, Clone, Serialize)]
pub struct NodeRepair {
    pub node: String,
    /// The hand edits that it replaces.
    pub overwrites: Vec<String>,
    pub restarts: Vec<String>,
    pub causes: Vec<String>,
    #[serde(skip)]
    repair: Repair,
}

impl Plan {
    pub(crate) fn for_running(
        desired: Desired,
        machines: Vec<MachineChange>,
        api: Api,
        earlier: &Snapshot,
        evidence: Evidence,
    ) -> Result<Self> {
        let is_leaving = |name: &str| machines.iter().any(|it| it.action == Action::Delete && it.name == name);
        let look = async |client: &kube::Client| {
            tokio::try_join!(
                access::missing(client),
                health::faults(client, Parts::of(&desired.fixed), &earlier.members)
            )
        };
        let (proofs, looked) = std::thread::scope(|scope| {
            let looking = scope.spawn(|| api.call(look));
            let staying = earlier.members.iter().filter(|member| !is_leaving(&member.name));
            let proofs = match evidence {
                Evidence::Challenge => api.challenge(staying),
                Evidence::Reports => Ok(staying.filter_map(as_reported).collect()),
            };
            (proofs, looking.join().expect("reading does not panic"))
        });
        let (proofs, (reinstalls, faults)) = (proofs?, looked?);
        // An agent brings its report up to date before it answers.
        let snapshot = api.snapshot()?;
        let Snapshot { members, history } = &snapshot;
        anyhow::ensure!(history.state() == earlier.history.state(), kubeplumb_cluster::Overtaken);
        let staying = || members.iter().filter(|member| !is_leaving(&member.name));
        let newest = history.newest();

        let mut changes = cluster_changes(history, &desired);
        let mut warnings =
            Vec::from_iter(history.refusal.iter().map(|why| format!("{why}; a new release replaces it")));
        for (group, rendered) in &desired.groups {
            let reports = members.iter().filter(|member| member.group == *group).flat_map(|member| &member.report);
            let names: BTreeSet<&String> = reports.map(|report| &report.bundle).collect();
            let ours = rendered.bundle.reference().name();
            let others = names.into_iter().filter(|name| **name != ours);
            // Where the old bundle is lost, all that the new one holds may change.
            let running: Vec<Bundle> = others.map(|name| history.bundle_named(name).unwrap_or_default()).collect();
            let published = match newest.and_then(|release| release.groups.get(group)) {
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
        let has_failed = history.rollout.halt.is_some() && history.rollout.release == history.trust.sequence;
        if let Some(halt) = history.rollout.halt.as_ref().filter(|_| has_failed) {
            warnings.push(format!("release {} halted at {}: {}", history.rollout.release, halt.node, halt.reason));
        }
        for member in staying().filter(|member| member.report.is_some()) {
            warnings
                .extend(obstacles(proofs.get(&member.name)).into_iter().map(|why| format!("{}: {why}", member.name)));
        }
        let is_partial = desired.lacks_secrets && desired.groups.values().any(|group| group.bundle.has_secrets());
        if is_partial {
            warnings.push("secret files are not compared, since this kubeconfig may read no Secret".into());
        }
        if desired.awaits_kubelets {
            warnings
                .push("once every kubelet has its certificate, a second release has the API server verify them".into());
        }
        let paused = history.rollout.paused_by.iter();
        warnings.extend(
            paused.map(|by| format!("{by} has paused rollouts, so no node changes until `kubeplumb continue`")),
        );
        let repairs: Vec<_> = proofs.iter().filter_map(|(node, proof)| repair(node, proof)).collect();
        let has_add_ons =
            !desired.lacks_secrets && desired.groups.values().any(|group| group.bundle.platform().is_some());
        let overwrites =
            if has_add_ons { api.call(async |client| add_ons::edits(client, history).await)? } else { Vec::new() };
        warnings
            .extend(overwrites.iter().map(|object| format!("{object} was edited or deleted by hand; it is put back")));
        let is_published = newest.is_some_and(|release| {
            (release.groups == references(&desired) || is_partial && changes.is_empty())
                && (release.strategy, &release.gates) == (desired.strategy, &desired.gates)
                && desired.signers.as_ref().is_none_or(|signers| *signers == history.trust.signers)
        });
        // After a restore the nodes have seen releases that etcd has not. A node could lie, so there is a limit.
        let accepted = members.iter().flat_map(|member| &member.report).map(|report| report.trust.sequence);
        let release =
            accepted.filter(|seen| *seen < history.trust.sequence + 100_000).fold(history.trust.sequence, Ord::max);
        Ok(Self {
            release,
            upgrades: Default::default(),
            agents: Default::default(),
            publishes: release > history.trust.sequence
                || newest.is_some_and(|newest| newest.format < agents::release_format(&snapshot))
                || !is_published
                || was_tampered_with
                || has_failed
                || !overwrites.is_empty()
                || !repairs.is_empty(),
            basis: Basis::Running(Box::new(Running {
                summary: summary(&changes, &repairs),
                api,
                snapshot,
                proofs,
                faults,
            })),
            changes,
            machines,
            repairs,
            overwrites,
            reinstalls,
            warnings,
            works: None,
            has_hosts: false,
            programs: BTreeMap::new(),
            desired,
        })
    }

    pub(crate) fn spec_release(&self, name: &str, snapshot: &Snapshot, key: &SigningKey) -> Result<Release> {
        let (history, sequence) = (&snapshot.history, self.last_release());
        let trust = &history.trust;
        let mut signer_changes = history.newest().map(|release| release.signer_changes.clone()).unwrap_or_default();
        if let Some(signers) = self.desired.signers.clone().filter(|signers| *signers != trust.signers) {
            signer_changes.push(SignerChange::new(&trust.cluster, sequence, signers, key)?);
        }
        // A newer kubeplumb is offered only by its own apply, so that a broken one holds nothing up.
        let mut programs = history.newest().map(|release| release.programs.clone()).unwrap_or_default();
        programs.extend(self.programs.clone());
        programs.remove(Release::AGENT);
        Ok(Release {
            cluster: trust.cluster.clone(),
            name: history.newest().map_or(name, |release| &release.name).to_owned(),
            sequence,
            author: author()?,
            time: Timestamp::now(),
            summary: match &self.basis {
                Basis::New(_) if self.machines_to(Action::Adopt).next().is_some() => "adopted".into(),
                Basis::New(_) => "created".into(),
                Basis::Running(running) => running.summary.clone(),
            },
            fixed: self.desired.fixed.clone(),
            groups: references(&self.desired),
            strategy: self.desired.strategy,
            gates: self.desired.gates.clone(),
            repairs: self.repairs.iter().map(|planned| (planned.node.clone(), planned.repair.clone())).collect(),
            programs,
            signer_changes,
            earlier: Vec::new(),
            format: agents::release_format(snapshot),
        })
    }

    /// The newest release again, with nothing new in it but the agent.
    pub(crate) fn agents_release(&self, snapshot: &Snapshot, agent: Program) -> Result<Release> {
        let mut release = snapshot.history.newest().context("the cluster has no genuine release")?.clone();
        let (summary, format) = (format!("kubeplumb {}", agent.version), agents::release_format(snapshot));
        release.programs.insert(Release::AGENT.into(), agent);
        Ok(Release {
            sequence: self.release + 1,
            author: author()?,
            time: Timestamp::now(),
            summary,
            repairs: BTreeMap::new(),
            // A check that the spec is about to drop must not halt this, and 0.2.0 refuses a release that has any gate.
            gates: if format == ReleaseFormat::Plain { Gates::default() } else { self.desired.gates.clone() },
            format,
            ..release
        })
    }
}

pub fn author() -> Result<String> {
    let user = ["SUDO_USER", "USER"].into_iter().find_map(|name| std::env::var(name).ok());
    Ok(format!("{}@{}", user.unwrap_or_else(whoami), nix::unistd::gethostname()?.display()))
}

fn whoami() -> String {
    let id = nix::unistd::getuid();
    nix::unistd::User::from_uid(id).ok().flatten().map_or_else(|| id.to_string(), |user| user.name)
}

fn references(desired: &Desired) -> BTreeMap<String, kubeplumb_protocol::BundleRef> {
    desired.groups.iter().map(|(group, rendered)| (group.clone(), rendered.bundle.reference())).collect()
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

fn as_reported(member: &NodeInfo) -> Option<(String, Proof)> {
    let Report { bundle, held, drift, .. } = member.report.clone().filter(|_| !member.is_down())?;
    Some((member.name.clone(), Proof { bundle, held, drift, ..Proof::default() }))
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
