//! Carries out a plan. Each step can be done again, so a run that was cut short finishes next time.

mod agents;
mod feasible;
mod follow;
pub(crate) mod init;
pub(crate) mod join;
mod remove;
mod rescue;
mod restart;
mod roster;
pub(crate) mod stage;
mod upgrade;
mod wait;

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kubeplumb_cluster::rollout::Halt;
use kubeplumb_cluster::{Overtaken, SigningKey, access, drain, operators, store};
use kubeplumb_infra::Unreachable;
use kubeplumb_spec::Spec;
use serde::Serialize;

pub(crate) use join::healthy_control_plane;
pub use rescue::Rescue;
pub(crate) use restart::{await_agents, start_machines};
pub use restart::{restart, stopped_machines};
pub(crate) use wait::STARTUP;

use self::roster::Roster;
use crate::api::{Snapshot, retry};
use crate::cloud::artifacts::Artifacts;
use crate::plan::{Action, Basis, Plan, Running};
use crate::site::Record;
use crate::verify::Verification;
use crate::{Event, Guard, Progress, Site, cloud};

/// For another operator who has come in while this command awaited its rollout.
const LOCK_WAIT: std::time::Duration = std::time::Duration::from_secs(60);

#[derive(Debug, Serialize)]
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

/// A plan that has passed every check that can be made without changing anything.
pub struct Approved<'a> {
    plan: Plan,
    site: &'a Site,
    /// A rollback has none, and leaves the machines alone.
    spec: Option<&'a Spec>,
    key: Option<SigningKey>,
    guard: Guard,
}

impl<'a> Approved<'a> {
    pub fn new(plan: Plan, site: &'a Site, spec: Option<&'a Spec>) -> Result<Self> {
        ensure!(!plan.desired.lacks_secrets, "this kubeconfig is a viewer's, and can change nothing");
        feasible::check(&plan, site)?;
        if site.is_remote()? {
            let loads_images = plan.changes.iter().any(|c| c.setting.starts_with("images.") && !c.to.is_null());
            if !plan.machines.is_empty() || !plan.upgrades.is_empty() || spec.is_some() && loads_images {
                site.must_be_here()?;
            }
        } else if let Some(spec) = spec {
            // An operator who changes only settings needs no binaries.
            if !site.has_kubeconfig() || !plan.machines.is_empty() || !plan.upgrades.is_empty() {
                site.provider().preflight(spec)?;
            }
            let joining: Vec<&str> = plan.to_join().map(|machine| &*machine.name).collect();
            site.provider().check_new(spec, plan.desired.version(), &joining)?;
        }
        let signs = plan.publishes || !plan.is_empty() && site.provider().state()?.is_some() && !site.is_remote()?;
        let key = if signs { site.signing_key()? } else { None };
        if signs {
            check_key(key.as_ref(), &plan)?;
        }
        Ok(Self { plan, site, spec, key, guard: Guard::default() })
    }

    /// Keeps other operators out. Nothing has been changed when this fails.
    pub fn lock(self) -> Result<Self> {
        let Self { plan, site, .. } = &self;
        let guard = match &plan.basis {
            _ if plan.is_empty() => return Ok(self),
            Basis::New(record) => {
                let guard = site.guard_machines()?;
                site.follow_machines()?;
                ensure!(site.record()?.is_none_or(|saved| saved.id == record.id && !saved.initialized), Overtaken);
                guard
            }
            Basis::Running(running) => {
                let guard = site.guard_api()?;
                let (then, now) = (&running.snapshot, running.api.snapshot()?);
                let moment = |it: &Snapshot| (it.history.trust.sequence, it.history.state());
                ensure!(moment(then) == moment(&now) && has_same_nodes(plan, then, &now), Overtaken);
                guard
            }
        };
        Ok(Self { guard, ..self })
    }

    /// `started` are machines that have only just booted, and get more time.
    pub fn execute(self, mut started: BTreeSet<String>, progress: Progress) -> Result<Outcome> {
        let Self { mut plan, site, spec, mut key, mut guard } = self;
        let (agreed, base) = (plan.losses(), plan.release.max(1));
        // What only the new cloud or cluster can tell is filled in by planning again, which must add nothing.
        let plan_again = |spec| {
            let plan = Plan::for_spec(spec, site)?;
            let added = Vec::from_iter(plan.losses().difference(&agreed).cloned());
            ensure!(added.is_empty(), "it would now also {}, so apply again", added.join(", and "));
            Ok(plan)
        };
        let is_new = matches!(plan.basis, Basis::New(_));
        if let Some(spec) = spec.filter(|it| it.provider.cloud().is_some() && (is_new || plan.desired.awaits_cloud)) {
            key = cloud::build::prepare(&plan, spec, site, key, progress)?;
            plan = plan_again(spec)?;
            ensure!(!plan.desired.awaits_cloud, "the cloud has not made all that its config names");
        }
        let artifacts = spec.filter(|_| plan.works.is_some());
        let artifacts =
            artifacts.map(|spec| Artifacts::new(spec, site, plan.desired.version(), progress)).transpose()?;
        plan.programs.extend(artifacts.iter().flat_map(|artifacts| artifacts.programs.clone()));
        if let Some(spec) = spec.filter(|_| is_new) {
            key = Some(init::run(&plan, spec, site, key, progress)?);
            started.extend(plan.machines.iter().map(|machine| machine.name.clone()));
            plan = retry(wait::STARTUP, || plan_again(spec))?;
            guard = site.guard_api()?;
        }
        ensure!(plan.release <= base, Overtaken);
        let Basis::Running(running) = &plan.basis else { bail!("the cluster was not founded") };
        let Running { api, snapshot, .. } = &**running;
        if !plan.reinstalls.is_empty() {
            progress(Event::Step("putting kubeplumb's own objects in place"));
            api.retry(access::install)?;
        }
        // It went with the namespace, if that was deleted.
        if let Some(record) = site.record()?.filter(|_| snapshot.history.newest().is_none()) {
            api.retry(async |client| store::put_salt(client, &record.salt).await)?;
        }
        if let Some(spec) = spec {
            load_images_on_members(&plan, spec, site, progress)?;
            uncordon_those_that_stay(&plan, running, progress)?;
        }

        if let Some(account) = site.provider().account().filter(|_| spec.is_some() && !plan.is_empty())
            && !site.is_remote()?
        {
            account.complete()?;
            api.call(async |client| cloud::share(client, site, &plan).await)?;
        }
        let signers = plan.desired.signers.as_ref().unwrap_or(&snapshot.history.trust.signers);
        let is_signer =
            || Ok::<_, anyhow::Error>(site.signing_key()?.is_some_and(|key| signers.contains(&key.signer())));
        if spec.is_some() && !plan.is_empty() && !site.is_remote()? {
            site.share_state(Some(api), Some(signers))?;
        } else if spec.is_some() && site.owes_state(snapshot)? && is_signer()? {
            let _guard = site.guard_api()?;
            site.share_state(Some(api), Some(signers))?;
        }
        if let Some(artifacts) = &artifacts {
            match artifacts.deliver(site, &plan.to_join().map(|machine| &*machine.name).collect::<Vec<_>>(), progress) {
                // With an empty plan, this upload only catches up an offline node, so failure is a warning.
                Err(error) if plan.is_empty() => progress(Event::Step(&format!("warning: {error:#}"))),
                delivered => delivered?,
            }
        }
        started.extend(cloud::plan::restarted(&plan, &snapshot.members));
        let fleet = site.provider().account().zip(artifacts.as_ref());
        let roster = spec.map(|spec| Roster { plan: &plan, running, spec, site, fleet, progress });
        let roster = roster.map(Roster::without_lost).transpose()?;

        // Saving the record gives it today's format, which locks out a kubeplumb that could not read what follows.
        if let Some(record) = site.record()?.filter(|_| plan.publishes) {
            site.save_record(&record)?;
        }
        guard.check()?;
        agents::replace_directly(&plan, running, site, progress)?;
        let key = || key.as_ref().context("there is no signing key");
        let mut after_agents = None;
        if !plan.agents.by_release.is_empty() {
            let mut rollout = agents::roll_out(&plan, running, site, (key()?, guard), progress)?;
            if rollout.halt.is_some() {
                let (verification, problems) =
                    wait::for_proof(&plan, running, (site, spec), started, &mut rollout, progress)?;
                return Ok(Outcome { release: rollout.release, halt: rollout.halt, problems, verification });
            }
            guard = retry(LOCK_WAIT, || site.guard_api())?;
            let newest = after_agents.insert(retry(wait::STARTUP, || api.snapshot())?).history.trust.sequence;
            ensure!(newest == rollout.release, "release {newest} has superseded this one");
        }
        let release = plan.last_release();
        if plan.publishes_spec() {
            let snapshot = after_agents.as_ref().unwrap_or(snapshot);
            let mut next = plan.spec_release(site.name(), snapshot, key()?)?;
            if let Some(spec) = spec.filter(|_| !plan.upgrades.is_empty()) {
                next.programs.extend(upgrade::prepare(&plan, running, spec, site, progress)?);
                started.extend(plan.upgrades.kubernetes.iter().cloned());
            }
            // User data pins the old program, which could not read a new format.
            if let Some(((account, _), spec)) = fleet.zip(spec)
                && snapshot.history.newest().is_some_and(|newest| newest.format < next.format)
            {
                let _lock = site.lock()?;
                cloud::build::converge(&plan, spec, site, account, progress)?;
            }
            guard.check()?;
            progress(Event::Step(&format!("publishing release {release}")));
            for rendered in plan.desired.groups.values() {
                api.call(async |client| {
                    snapshot.history.put_bundle(client, &rendered.bundle, &rendered.secrets).await
                })?;
            }
            api.call(async |client| snapshot.history.publish(client, next, key()?, &snapshot.members).await)?;
        }
        let revokes = !signers.is_superset(&snapshot.history.trust.signers);
        if revokes && !site.has_kubeconfig() {
            api.retry(async |client| operators::unbind_all_but(client, signers, false).await)?;
        }
        // A rollback must be able to supersede a rollout that is stuck.
        let mut guard = (!plan.publishes && snapshot.history.rollout.settled).then_some(guard);
        let state = site.state_copy()?.map(|copy| copy.signed);
        let way_back = || upgrade::way_back(&plan, running, site);
        let mut rollout = follow::rollout(api, site, release, plan.desired.turn_seconds(), progress)
            .inspect_err(|_| way_back().iter().for_each(|line| progress(Event::Step(line))))?;
        let upgraded = site.record()?.filter(|it| rollout.halt.is_none() && it.fixed != plan.desired.fixed);
        let roster = roster.filter(|it| !plan.machines.is_empty() || it.fleet.is_some() && !plan.is_empty());
        if upgraded.is_some() || roster.is_some() {
            let guard = match &mut guard {
                Some(guard) => guard,
                none => none.insert(retry(LOCK_WAIT, || site.guard_api())?),
            };
            // Another operator may have changed the machines meanwhile.
            let (_, now) = retry(wait::STARTUP, || site.open())?;
            ensure!(
                site.state_copy()?.map(|copy| copy.signed) == state
                    && (is_new || has_same_nodes(&plan, snapshot, &now)),
                Overtaken
            );
            upgraded
                .into_iter()
                .try_for_each(|record| site.save_record(&Record { fixed: plan.desired.fixed.clone(), ..record }))?;
            let changed = roster.map_or(Ok(()), |roster| roster.change(rollout.halt.is_some(), guard));
            let may_share = !site.is_remote()? && is_signer()?;
            changed.and(if may_share { site.share_state(Some(api), None) } else { Ok(()) })?;
            started.extend(plan.machines_to(Action::Create).map(|machine| machine.name.clone()));
        }
        drop(guard);
        let (mut verification, mut problems) =
            wait::for_proof(&plan, running, (site, spec), started, &mut rollout, progress)?;
        problems.extend(agents::left_behind(&plan, running)?);
        problems.extend(rollout.halt.as_ref().and_then(|_| way_back()));
        let may_mend = !plan.is_empty() && verification.passed() && problems.is_empty();
        verification.settings.extend(wait::for_add_ons(&plan, api, may_mend, progress)?);
        if let Some(spec) = spec {
            verification.settings.extend(cloud::proof::of_machines(spec, site)?);
        }
        // It comes last, since this command's own kubeconfig may be a former signer's.
        if revokes || snapshot.history.newest().is_some_and(|release| !release.signer_changes.is_empty()) {
            api.retry(async |client| operators::unbind_all_but(client, signers, !revokes).await)?;
        }
        let outcome = Outcome { release, halt: rollout.halt, problems, verification };
        if let Some(spec) = spec.filter(|_| plan.desired.awaits_kubelets && outcome.is_success()) {
            let next = retry(wait::STARTUP, || Plan::for_spec(spec, site))?;
            // The user has agreed to that one flag, and to nothing that has come up since.
            if !next.desired.awaits_kubelets && next.machines.is_empty() && next.losses().is_empty() {
                return Approved::new(next, site, Some(spec))?.lock()?.execute(BTreeSet::new(), progress);
            }
        }
        Ok(outcome)
    }
}

/// A cloud's workers come and go by themselves.
fn has_same_nodes(plan: &Plan, then: &Snapshot, now: &Snapshot) -> bool {
    let joined = |it: &Snapshot| it.members.iter().filter(|member| member.report.is_some()).count();
    plan.machines.is_empty() || plan.works.is_some() || joined(then) == joined(now)
}

fn load_images_on_members(plan: &Plan, spec: &Spec, site: &Site, progress: Progress) -> Result<()> {
    if spec.image_archives.is_empty() {
        return Ok(());
    }
    let changes = |name: &str| plan.machines.iter().any(|machine| machine.name == name);
    // The proof says whether one that is away lacks any.
    let machines = site.machines()?.into_iter().filter(|it| it.running && !changes(&it.name));
    on_reachable(machines, progress, |machine| join::load_images(site, spec, &machine.name))
}

fn uncordon_those_that_stay(plan: &Plan, Running { api, snapshot, .. }: &Running, progress: Progress) -> Result<()> {
    for member in snapshot.members.iter().filter(|member| member.cordoned_to_leave) {
        if plan.keeps(&member.name) {
            progress(Event::Step(&format!("uncordoning {}, whose removal was given up", member.name)));
            api.call(async |client| drain::set_leaving(client, member, false).await)?;
        }
    }
    Ok(())
}

pub(crate) fn check_key(key: Option<&SigningKey>, plan: &Plan) -> Result<()> {
    let Some(key) = key else {
        let makes_one = matches!(plan.basis, Basis::New(_)) && plan.desired.signers.is_none();
        ensure!(makes_one, "a change must be signed: pass --signing-key with the private key of one of the signers");
        return Ok(());
    };
    let signer = key.signer();
    if let Basis::Running(running) = &plan.basis {
        ensure!(
            running.snapshot.history.trust.signers.contains(&signer),
            "the key {} is not among the cluster's signers: pass --signing-key, or have a signer add it to `signers`",
            signer.fingerprint()
        );
    }
    ensure!(
        plan.desired.signers.as_ref().is_none_or(|signers| signers.contains(&signer)),
        "`signers` leaves out the key that signs this release, which could lock you out. Add `{signer}`; \
         to revoke it, apply with another signer's key"
    );
    Ok(())
}

/// As `in_parallel`, with only a warning for a machine that is out of reach.
fn on_reachable<T: Send>(
    items: impl IntoIterator<Item = T>,
    progress: Progress,
    task: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    in_parallel(items, |item| {
        match task(item) {
            Err(error) if error.is::<Unreachable>() => progress(Event::Step(&format!("warning: {error:#}"))),
            done => done?,
        }
        Ok(())
    })
}

/// Lets every task end, and reports all that failed.
pub(crate) fn in_parallel<T: Send>(
    items: impl IntoIterator<Item = T>,
    task: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let outcomes = kubeplumb_infra::in_parallel(items.into_iter().collect(), task);
    let failures: Vec<String> =
        outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
    if failures.is_empty() { Ok(()) } else { Err(anyhow!(failures.join("\n"))) }
}
