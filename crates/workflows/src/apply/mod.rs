//! Carries out a plan.

mod add_ons;
mod agents;
mod amend;
mod context;
mod converge;
mod executor;
mod follow;
pub(crate) mod init;
mod join;
mod remove;
mod rescue;
mod rotate;
mod secrets;
mod upgrade;
mod wait;

pub use executor::Outcome;
pub use rescue::Rescue;
pub(crate) use rotate::TOKEN_SECRETS;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use kubeplumb_cluster::Overtaken;
use kubeplumb_cluster::backoff::retry;
use kubeplumb_plan::{Plan, Snapshot};
use kubeplumb_protocol::SigningKey;
use kubeplumb_spec::Spec;

use self::executor::Executor;
use crate::api::STARTUP;
use crate::observe::{self, Basis, Proposal};
use crate::{ClusterHandle, Guard, Progress};

/// A plan that has passed every check that can be made without changing anything.
pub struct Approved<'a> {
    proposal: Proposal,
    cluster: &'a ClusterHandle,
    /// A rollback has none, and leaves the machines alone.
    spec: Option<&'a Spec>,
    guard: Option<Guard>,
}

impl<'a> Approved<'a> {
    pub fn new(proposal: Proposal, cluster: &'a ClusterHandle, spec: Option<&'a Spec>) -> Result<Self> {
        let (plan, is_remote) = (&proposal.plan, cluster.is_remote()?);
        ensure!(!plan.desired.lacks_secrets, "this kubeconfig is a viewer's, and can change nothing");
        plan.check_feasible()?;
        let needs_programs = !plan.machines.is_empty() || !plan.upgrades.is_empty();
        if is_remote {
            let loads_images = plan.changes.iter().any(|c| c.setting.starts_with("images.") && !c.to.is_null());
            if needs_programs || spec.is_some() && (loads_images || !plan.nodes_for_a_new_runtime().is_empty()) {
                cluster.must_be_here()?;
            }
        } else if let Some(spec) = spec {
            // An operator who changes only settings needs no binaries.
            if !cluster.has_kubeconfig() || needs_programs {
                cluster.preflight(spec)?;
            }
            cluster.infra.check_new(plan.desired.version(), &plan.names_to_join())?;
        }
        if plan.publishes || !plan.is_empty() && cluster.infra.state()?.is_some() && !is_remote {
            check_key(cluster.home.signing_key()?.as_ref(), plan)?;
        }
        Ok(Self { proposal, cluster, spec, guard: None })
    }

    /// Keeps other operators out. Nothing has been changed when this fails.
    pub fn lock(self) -> Result<Self> {
        let Self { proposal: Proposal { plan, basis }, cluster, .. } = &self;
        let guard = match basis {
            _ if plan.is_empty() => return Ok(self),
            Basis::New(record) => {
                let guard = cluster.guard_machines()?;
                cluster.follow_machines()?;
                cluster.home.ensure_unused(record).map(|()| guard)?
            }
            Basis::Running(api) => {
                let (guard, now) = (cluster.guard_api()?, api.snapshot()?);
                let moment = |it: &Snapshot| (it.history.trust.sequence, it.history.state());
                ensure!(moment(&plan.observed.snapshot) == moment(&now) && plan.still_has_its_nodes(&now), Overtaken);
                guard
            }
        };
        Ok(Self { guard: Some(guard), ..self })
    }

    /// `started` are machines that have only just booted, and get more time.
    pub fn execute(mut self, mut started: BTreeSet<String>, progress: Progress) -> Result<Outcome> {
        loop {
            let Self { proposal, cluster, spec, guard } = self;
            let plan = &proposal.plan;
            let (has_later, published, replaces) =
                (!plan.desired.later.is_empty(), plan.publishes, plan.leaves_replacements());
            let outdated = plan.replacements.iter().filter(|it| plan.keeps(&it.name));
            let agreed = BTreeSet::from_iter(outdated.map(|it| format!("delete {}", it.name)));
            let has_machines = !plan.machines.is_empty();
            let outcome =
                Executor::new(proposal, (cluster, spec), guard, std::mem::take(&mut started), progress)?.run()?;
            let Some(spec) = spec.filter(|_| (has_later || replaces) && outcome.is_success()) else {
                return Ok(outcome);
            };
            let propose = if replaces { observe::propose_replacing } else { observe::propose };
            let next = retry(STARTUP, || propose(spec, cluster))?;
            // The user has agreed to the later stages, and to nothing that has come up since.
            let is_agreed = (replaces || next.plan.machines.is_empty()) && next.plan.losses().is_subset(&agreed);
            let has_moved = published || next.plan.publishes || replaces && has_machines;
            ensure!(is_agreed && has_moved, "the spec takes another release, so apply again");
            self = Approved::new(next, cluster, Some(spec))?.lock()?;
        }
    }
}

pub(crate) fn check_key(key: Option<&SigningKey>, plan: &Plan) -> Result<()> {
    let Some(key) = key else {
        let makes_one = plan.observed.is_new && plan.desired.signers.is_none();
        ensure!(makes_one, "a change must be signed: pass --signing-key with the private key of one of the signers");
        return Ok(());
    };
    let signer = key.signer();
    ensure!(
        plan.observed.is_new || plan.observed.snapshot.history.trust.signers.contains(&signer),
        "the key {} is not among the cluster's signers: pass --signing-key, or have a signer add it to `signers`",
        signer.fingerprint()
    );
    ensure!(
        plan.desired.signers.as_ref().is_none_or(|signers| signers.contains(&signer)),
        "`signers` leaves out the key that signs this release, which could lock you out. Add `{signer}`; \
         to revoke it, apply with another signer's key"
    );
    Ok(())
}
