//! Performs a plan's steps on the real cluster, and holds the lock for those that need it.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kubeplumb_cluster::backoff::retry;
use kubeplumb_cluster::rollout::{Halt, Rollout};
use kubeplumb_cluster::{Overtaken, SignedState, access, dns_spread, operators, store};
use kubeplumb_infra::CloudAccount;
use kubeplumb_plan::InvalidSpec;
use kubeplumb_plan::{Action, Plan, Snapshot, Step, StepOutcome};
use kubeplumb_spec::Spec;
use serde::Serialize;

use super::{follow, init, wait};
use crate::api::{Api, STARTUP};
use crate::apply::context::Running;
use crate::cloud::artifacts::Artifacts;
use crate::observe::{self, Basis, Proposal};
use crate::progress::on_reachable;
use crate::verify::{self, Verification};
use crate::{ClusterHandle, Event, Guard, Progress, bootstrap, cloud};

/// For another operator who has come in while this command awaited its rollout.
const LOCK_WAIT: Duration = Duration::from_secs(60);

#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    pub release: u64,
    pub halt: Option<Halt>,
    /// Nodes that did not take the release, or are not fit for pods.
    pub problems: Vec<String>,
    #[serde(flatten)]
    pub verification: Verification,
}

impl Outcome {
    pub fn is_success(&self) -> bool {
        self.halt.is_none() && self.problems.is_empty() && self.verification.passed()
    }
}

pub struct Executor<'a> {
    plan: Plan,
    basis: Basis,
    cluster: &'a ClusterHandle,
    spec: Option<&'a Spec>,
    progress: Progress<'a>,
    /// `None` unless a cloud makes the machines.
    artifacts: Option<Artifacts>,
    guard: Option<Guard>,
    /// The cluster's state when the lock was given up, and the cluster when it was taken again.
    unlocked_at: Option<SignedState>,
    relocked_at: Option<Snapshot>,
    /// This command has made the cluster, whose first node may report late.
    was_new: bool,
    started: BTreeSet<String>,
    rollout: Rollout,
    outcome: Option<Outcome>,
    /// Of the add-ons that failed.
    problems: Vec<String>,
}

impl<'a> Executor<'a> {
    pub fn new(
        Proposal { mut plan, basis }: Proposal,
        (cluster, spec): (&'a ClusterHandle, Option<&'a Spec>),
        guard: Option<Guard>,
        started: BTreeSet<String>,
        progress: Progress<'a>,
    ) -> Result<Self> {
        // A download that fails must not leave machines to pay for.
        let artifacts = spec.filter(|_| plan.observed.cloud.is_some());
        let artifacts =
            artifacts.map(|spec| Artifacts::new(spec, &cluster.cache, plan.desired.version(), progress)).transpose()?;
        plan.desired.programs.extend(artifacts.iter().flat_map(|it| it.programs.clone()));
        let (unlocked_at, was_new) = (cluster.signed_state()?, plan.observed.is_new);
        let (rollout, relocked_at, outcome) = Default::default();
        Ok(Self {
            plan,
            basis,
            cluster,
            spec,
            progress,
            artifacts,
            guard,
            unlocked_at,
            relocked_at,
            was_new,
            started,
            rollout,
            outcome,
            problems: Vec::new(),
        })
    }

    pub fn run(mut self) -> Result<Outcome> {
        loop {
            if self.plan.publishes {
                // Saving the record gives it today's format, which locks out a kubeplumb that could not read what follows.
                self.cluster.home.update_record(|_| ())?;
            }
            self.started.extend(kubeplumb_plan::cloud::restarted(&self.plan));
            kubeplumb_plan::run(&self.plan.steps.clone(), |step| self.perform(step))?;
            if let Some(outcome) = self.outcome {
                return Ok(outcome);
            }
        }
    }

    fn perform(&mut self, step: &Step) -> Result<StepOutcome> {
        if *step == Step::ShareState && !self.is_signer()? {
            return Ok(StepOutcome::Done);
        }
        (self.progress)(Event::Awaiting(step.doing()));
        if step.needs_lock() {
            self.lock()?;
        }
        let (cluster, spec) = (self.cluster, self.spec.context("a rollback has no spec"));
        match (step, &self.basis) {
            (Step::EnsureInfra, Basis::New(record)) => {
                cloud::build::first_machines(&self.plan, record, spec?, cluster, self.progress)?;
                self.plan_again(Duration::ZERO)?;
            }
            (Step::EnsureInfra, _) => {
                cluster.home.lock().and_then(|_lock| cluster.infra.account().map_or(Ok(()), CloudAccount::complete))?
            }
            (Step::Init, Basis::New(record)) => {
                init::run(&self.plan, record, spec?, cluster, self.progress)?;
                self.started.extend(self.plan.machines.iter().map(|machine| machine.name.clone()));
            }
            (Step::PlanAgain, Basis::New(_)) => {
                self.plan_again(STARTUP)?;
                self.guard = Some(cluster.guard_api()?);
            }
            (Step::PlanAgain, _) => self.plan_again(Duration::ZERO)?,
            (_, Basis::New(_)) => bail!("the cluster has no first node"),
            (_, Basis::Running(api)) => return self.perform_on_running(step, &api.clone()),
        }
        Ok(StepOutcome::Done)
    }

    fn perform_on_running(&mut self, step: &Step, api: &Api) -> Result<StepOutcome> {
        let Self { plan, cluster, progress, .. } = &*self;
        let (cluster, progress, snapshot) = (*cluster, *progress, &plan.observed.snapshot);
        let running = Running { plan, cluster, api, progress };
        let spec = self.spec.context("a rollback has no spec");
        let artifacts = self.artifacts.as_ref().context("no cloud makes the machines");
        let key = || cluster.home.signing_key()?.context("there is no signing key");
        match step {
            Step::EnsureInfra | Step::Init | Step::PlanAgain => bail!("the cluster already exists"),
            Step::ReinstallObjects => {
                progress(Event::Step("putting kubeplumb's own objects in place"));
                api.retry(access::install)?;
                // The salt went with the namespace, if that was deleted.
                if let Some(record) = cluster.home.record()?.filter(|_| snapshot.history.newest().is_none()) {
                    api.retry(async |client| store::put_salt(client, &record.salt).await)?;
                }
            }
            Step::LoadImages(names) => {
                let spec = spec?;
                // The proof says whether a node that is away lacks any.
                on_reachable(names, progress, |name| bootstrap::load_images(&cluster.infra.connect(name)?, spec))?;
            }
            Step::Uncordon(name) => running.uncordon(name)?,
            Step::SendApiServers(names) => {
                bootstrap::send_api_servers(names, cluster.api_servers()?, cluster, progress)?
            }
            Step::ShareCloudFacts => {
                cluster.infra.account().map_or(Ok(()), CloudAccount::complete)?;
                api.call(async |client| cloud::share(client, cluster, plan).await)?;
            }
            Step::ShareState => cluster.share_state(Some(api), Some(plan.signers()))?,
            Step::UploadArtifacts { except } => match artifacts?.upload(cluster, except, progress) {
                // With an empty plan, this upload only catches up an offline node, so failure is a warning.
                Err(error) if plan.is_empty() => progress(Event::Step(&format!("warning: {error:#}"))),
                uploaded => uploaded?,
            },
            Step::ReplaceAgents(names) => running.replace_agents(names)?,
            Step::UpgradeAgents(names) => {
                let release = running.publish_agents(names, &key()?)?;
                let outcome = self.await_rollout(release, api)?;
                return Ok(if outcome == StepOutcome::Done { outcome } else { StepOutcome::Abandoned });
            }
            Step::RehearseUpgrade(names) => {
                let programs = running.rehearse_upgrade(names, spec?).context("the upgrade was not begun")?;
                self.plan.desired.programs.extend(programs);
                self.started.extend(self.plan.upgrades.kubernetes.iter().cloned());
            }
            Step::BringRuntime(names) => {
                let (spec, nodes) = (spec?, snapshot.nodes.iter().filter(|node| names.contains(&node.name)));
                on_reachable(nodes, progress, |node| {
                    let (host, bundle) = (cluster.infra.connect(&node.name)?, &plan.desired.groups[&node.group].bundle);
                    crate::runtime::bring(&host, bundle, spec, &cluster.cache, progress)
                })?;
            }
            Step::Backup => running.back_up()?,
            Step::RewriteSecrets => super::secrets::rewrite(api)?,
            Step::Rotate(step) => running.rotate(*step)?,
            Step::Publish(release) => {
                progress(Event::Step(&format!("publishing release {release}")));
                let now = self.relocked_at.as_ref().unwrap_or(snapshot);
                api.call(async |client| init::publish(client, plan, cluster.name(), now, &key()?).await)?;
            }
            // An operator's own kubeconfig may be a former signer's, and must work until the proof is in.
            Step::UnbindSigners { is_last: false } if cluster.has_kubeconfig() => {}
            Step::UnbindSigners { is_last } => {
                let only_strangers = *is_last && !plan.revokes_signers();
                api.retry(async |client| operators::unbind_all_but(client, plan.signers(), only_strangers).await)?;
            }
            Step::AwaitRollout(release) => return self.await_rollout(*release, api),
            Step::RecordVersion => cluster.home.update_record(|record| record.fixed = plan.desired.fixed.clone())?,
            Step::Retire { node, .. } => cluster.home.lock().and_then(|_lock| running.retire(node))?,
            Step::DeleteMachine { node, .. } => cluster.home.lock().and_then(|_lock| running.delete_machine(node))?,
            Step::CreateMachines(_) => cloud::build::add_control_plane(plan, cluster, progress)?,
            Step::AddSuccessor(_) => cloud::build::add_successor(plan, spec?, cluster, api, progress)?,
            Step::ProveSuccessors => {
                self.problems = running.unproved_successors(spec?, self.started.clone(), self.rollout.clone())?;
                return Ok(if self.problems.is_empty() { StepOutcome::Done } else { StepOutcome::Halted });
            }
            Step::Join(names) => {
                let joined = cluster.home.lock().and_then(|_lock| running.join(spec?));
                // A machine that has been begun must be known to the next operator, whatever became of it.
                let shared = if self.is_signer()? { cluster.share_state(Some(api), None) } else { Ok(()) };
                self.started.extend(names.iter().cloned());
                return joined.and_then(|outcome| shared.map(|()| outcome));
            }
            Step::EnsureGroups => cloud::build::ensure_groups(plan, spec?, cluster, progress)?,
            Step::AwaitWorkers => {
                cloud::workers::wait(plan, spec?, cluster, api, progress)?;
                self.started.extend(self.plan.machines_to(Action::Create).map(|machine| machine.name.clone()));
            }
            Step::ApplyAddOns(_) | Step::Amend => {
                let problems =
                    if let Step::ApplyAddOns(names) = step { running.apply_add_ons(names) } else { running.amend() }?;
                running.note_outcome(problems.is_empty())?;
                self.problems = problems;
                return Ok(if self.problems.is_empty() { StepOutcome::Done } else { StepOutcome::Halted });
            }
            Step::PruneArtifacts => artifacts?.prune(&snapshot.history, cluster, progress)?,
            Step::Verify => self.outcome = Some(self.verify(api)?),
            Step::SpreadDns if !self.outcome.as_ref().is_some_and(Outcome::is_success) => {}
            Step::SpreadDns => match api.call(dns_spread::run) {
                Ok(false) => {}
                Ok(true) => progress(Event::Step("moving a DNS pod, since they all share a node")),
                Err(error) => progress(Event::Step(&format!("warning: the DNS pods may share a node: {error:#}"))),
            },
        }
        Ok(StepOutcome::Done)
    }

    /// What only the new cloud or cluster can tell is filled in by planning again, which must add nothing.
    fn plan_again(&mut self, time_limit: Duration) -> Result<()> {
        let (spec, agreed) = (self.spec.context("a rollback has no spec")?, self.plan.losses());
        let propose = || match observe::propose(spec, self.cluster) {
            Err(error) if !error.is::<InvalidSpec>() => Err(error),
            lasting => Ok(lasting),
        };
        let Proposal { mut plan, basis } = retry(time_limit, propose)??;
        let added = Vec::from_iter(plan.losses().difference(&agreed).cloned());
        ensure!(added.is_empty(), "it would now also {}, so apply again", added.join(", and "));
        ensure!(!plan.desired.awaits_cloud, "the cloud has not made all that its config names");
        ensure!(plan.release <= self.plan.release.max(1), Overtaken);
        plan.desired.programs = std::mem::take(&mut self.plan.desired.programs);
        (self.plan, self.basis) = (plan, basis);
        Ok(())
    }

    fn await_rollout(&mut self, release: u64, api: &Api) -> Result<StepOutcome> {
        // A rollback must be able to supersede a rollout that is stuck.
        if (self.plan.publishes || !self.plan.observed.snapshot.history.rollout.settled) && self.guard.is_some() {
            (self.unlocked_at, self.guard) = (self.cluster.signed_state()?, None);
        }
        let running = Running { plan: &self.plan, cluster: self.cluster, api, progress: self.progress };
        let rollout = follow::rollout(running, release);
        self.rollout =
            rollout.inspect_err(|_| running.way_back().iter().for_each(|it| (self.progress)(Event::Step(it))))?;
        Ok(if self.rollout.halt.is_some() { StepOutcome::Halted } else { StepOutcome::Done })
    }

    /// A command that was suspended loses its lock, and one that gave it up may have been overtaken.
    fn lock(&mut self) -> Result<()> {
        if let Some(guard) = &self.guard {
            return guard.check();
        }
        self.guard = Some(retry(LOCK_WAIT, || self.cluster.guard_api())?);
        let (_, now) = retry(STARTUP, || self.cluster.open())?;
        let newest = now.history.trust.sequence;
        ensure!(newest == self.rollout.release.max(self.plan.release), "release {newest} has superseded this one");
        ensure!(
            self.cluster.signed_state()? == self.unlocked_at && (self.was_new || self.plan.still_has_its_nodes(&now)),
            Overtaken
        );
        self.relocked_at = Some(now);
        Ok(())
    }

    fn is_signer(&self) -> Result<bool> {
        Ok(self.cluster.home.signing_key()?.is_some_and(|key| self.plan.signers().contains(&key.signer())))
    }

    fn verify(&mut self, api: &Api) -> Result<Outcome> {
        self.guard = None;
        let (running, rollout) =
            (Running { plan: &self.plan, cluster: self.cluster, api, progress: self.progress }, &mut self.rollout);
        let (mut verification, mut problems) =
            wait::for_proof(running, self.spec, self.started.clone(), rollout, !self.problems.is_empty())?;
        problems.extend(running.agents_left_behind()?);
        problems.append(&mut self.problems);
        problems.extend(rollout.halt.as_ref().and_then(|_| running.way_back()));
        let may_mend = !self.plan.is_empty() && verification.passed() && problems.is_empty();
        verification.settings.extend(wait::for_add_ons(running, may_mend)?);
        verification.settings.extend(
            self.spec.map(|spec| verify::cloud::machines(spec, self.cluster)).transpose()?.into_iter().flatten(),
        );
        Ok(Outcome { release: rollout.release, halt: rollout.halt.clone(), problems, verification })
    }
}
