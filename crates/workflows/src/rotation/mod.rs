//! Replaces a cluster's keys, one signed stage at a time. The cluster says which is next, so any operator can go on.

mod keys;
mod pods;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use kubeplumb_cluster::Overtaken;
use kubeplumb_cluster::backoff::retry;
use kubeplumb_plan::Plan;
use kubeplumb_plan::rotation::Next;
use kubeplumb_protocol::rotation::{Keys, SETTING};
use kubeplumb_spec::Spec;
use serde::Serialize;

use crate::api::STARTUP;
use crate::apply::{Approved, Outcome};
use crate::observe::{self, Basis, Proposal};
use crate::{ClusterHandle, Event, Progress, backup};

pub use self::pods::Affected;

/// The next release of a rotation.
pub struct Turn {
    pub proposal: Proposal,
    is_repeated: bool,
    /// What the control plane answered to the old keys, where this is the release that ends the rotation.
    refusals: Vec<Refusal>,
}

#[derive(Serialize)]
pub struct Refusal {
    pub node: String,
    pub evidence: String,
}

#[derive(Serialize)]
pub struct Rotated {
    /// Of the last release that was tried. The rotation has ended if that succeeded.
    #[serde(flatten)]
    pub outcome: Outcome,
    pub refusals: Vec<Refusal>,
    pub backup: Option<PathBuf>,
}

impl Turn {
    pub fn next(spec: &Spec, cluster: &ClusterHandle, keys: Keys) -> Result<Self> {
        cluster.must_be_here()?;
        // The stage before may have given the nodes a new one.
        cluster.fetch_admin_kubeconfig()?;
        let proposal = observe::propose(spec, cluster)?;
        let (Proposal { plan, .. }, mut refusals) = (&proposal, Vec::new());
        let (rotation, new_keys) = match plan.next_rotation(keys)? {
            Next::Repeat => return Ok(Self { proposal, is_repeated: true, refusals }),
            Next::Advance(Some(rotation)) => (Some(rotation), None),
            Next::Advance(None) => {
                refusals = refusals_in(plan);
                (None, None)
            }
            Next::Begin => {
                let Basis::Running(api) = &proposal.basis else { unreachable!("a new cluster has no release") };
                let (rotation, new_keys) = keys::make(keys, plan, cluster, api)?;
                (Some(rotation), Some(new_keys))
            }
        };
        let mut staged = observe::propose_stage(spec, cluster, rotation)?;
        ensure!(staged.plan.release == plan.release, Overtaken);
        staged.plan.desired.new_keys = new_keys;
        staged.plan.summary = format!("rotate {keys}: {}", stage_of(&staged.plan));
        Ok(Self { proposal: staged, is_repeated: false, refusals })
    }

    /// The pods and tokens that the rotation cannot bring up to date by itself.
    pub fn affected(&self, keys: Keys) -> Result<Affected> {
        match &self.proposal.basis {
            Basis::Running(api) if keys != Keys::EncryptionKey => api.retry(async |it| pods::affected(it, keys).await),
            _ => Ok(Affected::default()),
        }
    }

    /// Nothing has been changed when this fails. The work that it returns takes this stage and all that follow.
    pub fn approve<'a>(
        self,
        (spec, cluster): (&'a Spec, &'a ClusterHandle),
        keys: Keys,
    ) -> Result<impl FnOnce(Progress) -> Result<Rotated> + 'a> {
        let lock = move |Self { proposal, is_repeated, refusals }| {
            let (stage, is_last) = (stage_of(&proposal.plan), proposal.plan.desired.rotation().is_none());
            anyhow::Ok((Approved::new(proposal, cluster, Some(spec))?.lock()?, stage, is_last, is_repeated, refusals))
        };
        let mut turn = lock(self)?;
        Ok(move |progress: Progress| {
            loop {
                let (approved, stage, is_last, was_repeated, refusals) = turn;
                progress(Event::Step(&format!("rotate {keys}: {stage}")));
                let outcome = approved.execute(BTreeSet::new(), progress)?;
                if is_last || !outcome.is_success() {
                    let backup = outcome.is_success().then(|| back_up(cluster, outcome.release, progress)).flatten();
                    return Ok(Rotated { outcome, refusals, backup });
                }
                let next = retry(STARTUP / 6, || Self::next(spec, cluster, keys))?;
                ensure!(!was_repeated || !next.is_repeated, "a node has not proved `{stage}`; see `kubeplumb status`");
                turn = lock(next)?;
            }
        })
    }
}

fn stage_of(plan: &Plan) -> String {
    plan.desired.rotation().map_or("end".into(), |rotation| rotation.stage.to_string())
}

fn refusals_in(plan: &Plan) -> Vec<Refusal> {
    let control_plane = plan.observed.snapshot.nodes.iter().filter(|node| node.is_control_plane());
    let refusal = |node: &String| {
        let evidence = plan.observed.proofs.get(node)?.observations.get(SETTING)?.evidence.clone();
        Some(Refusal { node: node.clone(), evidence })
    };
    control_plane.filter_map(|node| refusal(&node.name)).collect()
}

/// Every earlier backup would bring the old keys back.
fn back_up(cluster: &ClusterHandle, release: u64, progress: Progress) -> Option<PathBuf> {
    let path = cluster.home.path(&format!("after-rotation-release-{release}.age"));
    let taken = backup::take(cluster, &path, &[]).context("no backup has the new keys yet");
    taken.inspect_err(|error| progress(Event::Step(&format!("warning: {error:#}")))).ok().map(|_| path)
}
