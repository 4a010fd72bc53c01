//! The newest release as it concerns this node, once its signature and digests have been checked.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use kube::Client;
use kubeplumb_cluster::{Envelope, Program, ReleaseFormat, State, store};
use kubeplumb_node::change::Intent;
use kubeplumb_node::state::Applied;
use kubeplumb_node::{programs, proof};
use kubeplumb_protocol::{Bundle, Drift, Gates, Repair, Secrets};

use super::Host;
use crate::version;

pub struct Goal {
    pub release: u64,
    pub format: ReleaseFormat,
    /// The digests of all the programs that the release names, whether or not this node needs them.
    pub offered: BTreeSet<String>,
    /// A newer kubeplumb comes first, since this one may not understand the release or its bundles.
    pub kubeplumb: Option<Program>,
    /// `None` where the node has nothing to do.
    pub owed: Option<Owed>,
}

pub struct Owed {
    pub bundle: Bundle,
    pub secrets: Secrets,
    pub repair: Repair,
    pub intent: Intent,
    /// Kubernetes' own, for an upgrade.
    pub programs: BTreeMap<String, Program>,
    pub timeout_seconds: u64,
    pub gates: Gates,
}

/// An inner `Err` is a refusal. An outer one may pass.
pub async fn fetch(client: &Client, host: &mut impl Host) -> Result<Result<Goal, String>> {
    let signed = store::head(client).await?.context("no release has been published")?;
    let Envelope { sequence, agent, .. } = match host.accept(&signed)? {
        Ok(envelope) => envelope,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let (identity, applied) = (host.identity(), host.applied());

    let kubeplumb = agent.filter(|it| version::is_newer(&it.version, version::own()));
    let mut goal = Goal { release: sequence, format: signed.format(), offered: BTreeSet::new(), kubeplumb, owed: None };
    if goal.kubeplumb.is_some() {
        return Ok(Ok(goal));
    }
    let release = match signed.open() {
        Ok(release) => release,
        Err(unreadable) => return Ok(Err(unreadable.to_string())),
    };
    goal.offered.extend(release.programs.values().flat_map(|program| program.digests.clone()));
    // While the API was down, `apply` delivered the bundle of a release that it has yet to publish.
    if applied.release > release.sequence {
        return Ok(Ok(goal));
    }
    // A group that has left the spec keeps what it has until its machines go.
    let Some(reference) = release.groups.get(&identity.group) else { return Ok(Ok(goal)) };
    let repair = release.repairs.get(&identity.name).filter(|_| applied.release != release.sequence);
    let repair = repair.cloned().unwrap_or_default();
    if *reference == applied.bundle.reference() && repair == Repair::default() && !applied.owes_etcd {
        return Ok(Ok(goal));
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
    let programs = programs::KUBERNETES.into_iter().filter(|_| intent.upgrades).map(program).collect();
    let (timeout_seconds, gates) = (release.strategy.timeout_seconds, release.gates.clone());
    goal.owed = Some(Owed { bundle, secrets, repair, intent, programs, timeout_seconds, gates });
    Ok(Ok(goal))
}

impl Goal {
    pub fn needed_programs(&self) -> impl Iterator<Item = &Program> {
        self.kubeplumb.iter().chain(self.owed.iter().flat_map(|owed| owed.programs.values()))
    }

    /// Whether it could be reached now. Finds what would defeat it before anything restarts.
    pub fn state(&self, applied: &Applied, drift: &[Drift], held: bool) -> State {
        match (&self.kubeplumb, &self.owed) {
            (None, None) => State::Current,
            _ if held => State::Held,
            _ if self.needed_programs().any(|program| programs::find(&program.digests).is_none()) => {
                State::Blocked("the release's programs have not reached it; `kubeplumb apply` brings them".into())
            }
            (_, Some(owed)) => owed.state(applied, drift),
            (Some(_), None) => State::Waiting { drain: false },
        }
    }
}

impl Owed {
    fn state(&self, applied: &Applied, drift: &[Drift]) -> State {
        let edits = self.intent.would_lose(drift, &self.repair).into_iter();
        let edits = edits.map(|edit| format!("{}; --overwrite-drift replaces it", edit.message));
        let shadows = proof::shadow::find(&applied.bundle, &self.bundle).into_iter();
        let shadows = shadows.filter(|shadow| self.intent.prove.contains(&shadow.subject)).map(|shadow| shadow.message);
        let lingering =
            if applied.adopted { proof::shadow::lingering(&applied.bundle, &self.bundle) } else { Vec::new() };
        match edits.chain(shadows).chain(lingering).collect::<Vec<_>>().as_slice() {
            [] => State::Waiting { drain: self.intent.drain },
            obstacles => State::Blocked(obstacles.join("; ")),
        }
    }
}
