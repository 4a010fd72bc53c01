//! The real machine as the agent's host. A turn replaces kubeplumb, applies a bundle, reboots, or looks after the control plane.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use jiff::Timestamp;
use kubeplumb_cluster::{Annotation, ApiServers};
use kubeplumb_cluster::{Challenge, Report, State, Turn};
use kubeplumb_node::balancer;
use kubeplumb_node::change::{self, Failure, Plan, Target};
use kubeplumb_node::disk::{Disk, DiskFile, Tree};
use kubeplumb_node::live::{Live, data_volume, mounted_config, systemd};
use kubeplumb_node::live_host::LiveHost;
use kubeplumb_node::replacement::{self, Replacement};
use kubeplumb_node::state::{self, Applied};
use kubeplumb_node::{boot, bootstrap, etcd, images, login, programs, proof, quota};
use kubeplumb_protocol::paths::KUBELET_KUBECONFIG;
use kubeplumb_protocol::upkeep::Maintenance;
use kubeplumb_protocol::{Envelope, Identity, Program, Signed, TrialOutcome, Trust, version};

use super::certificates::Upkeep;
use super::etcd_watch::EtcdWatch;
use super::goal::{Goal, Owed};
use super::trial::Trials;
use super::{Agent, Host, Survey, feed};
use crate::runtime::runtime;

/// Debian's and Ubuntu's packages make it. A boot empties /run.
const REBOOT_REQUIRED: &str = "/run/reboot-required";
/// Written at each reboot that was asked for so. Whatever asks at every boot must not keep the node rebooting.
const REBOOTED: &str = "/var/lib/kubeplumb/rebooted";

struct ThisNode {
    disk: Tree,
    live: Live,
    applied: Applied,
    failure: Option<Failure>,
    certificates: Upkeep,
    etcd: EtcdWatch,
    trials: Trials,
}

pub fn run_agent() -> Result<Infallible> {
    let disk = Tree::node();
    // `apply` may be mending the node directly.
    let lock = change::is_open(&disk).then(bootstrap::lock).transpose()?;
    let interrupted = change::interrupted(&disk)?;
    let has_booted = boot::prepare(&disk, interrupted.as_ref())?;
    sd_notify::notify(&[sd_notify::NotifyState::Ready])?;

    let runtime = runtime()?;
    let identity: Identity = state::load(&disk)?;
    let feed = feed::start(runtime.handle(), &identity, KUBELET_KUBECONFIG);
    let mut live = Live::new(identity, runtime.handle().clone(), feed.subscribe());
    let mut trials = Trials::new(feed.clone(), has_booted);
    if let Some(transaction) = interrupted {
        tracing::info!("finishing an interrupted change");
        let failure = transaction.finish(&mut LiveHost::resuming(&mut live).gated_by(&mut trials))?;
        failure.iter().for_each(|failure| tracing::error!("release {} failed: {}", failure.release, failure.reason));
        trials.note_turn(None, false);
    }
    drop(lock);
    let (applied, failure): (Applied, _) = (state::load(&disk)?, change::last_failure(&disk)?);
    let etcd = if applied.bundle.is_control_plane() { EtcdWatch::start(&live) } else { EtcdWatch::default() };
    let host = ThisNode { disk, live, applied, failure, certificates: Upkeep::default(), etcd, trials };
    Agent::new(host, runtime.handle().clone(), KUBELET_KUBECONFIG).run(feed.subscribe())
}

impl Host for ThisNode {
    /// Drift must show within five seconds.
    const ROUND: Duration = Duration::from_millis(3500);

    fn identity(&self) -> &Identity {
        &self.live.identity
    }

    fn applied(&self) -> &Applied {
        &self.applied
    }

    fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    fn survey(&mut self, challenge: Option<&Challenge>) -> Result<Survey> {
        let mut survey = Survey { held: state::is_held(&self.disk), ..Survey::default() };
        if let Some(challenge) = challenge {
            self.live.forget();
            self.live.secrets_proof.take_if(|_| challenge.trial);
            (survey.quota_obstacle, survey.data_volume) = (quota::obstacle(), data_volume::mounted());
            survey.mounted_configs = mounted_config::digests(&self.live.cri);
        }
        (survey.observations, survey.drift) = proof::survey(&mut self.live, &self.applied);
        if let Err(error) = kubeplumb_node::network_policy::maintain(&self.applied.bundle, &self.live.cri) {
            tracing::warn!("cannot remove the rules of `network.policy`: {error:#}");
        }
        self.trials.follow(&mut self.live, &survey.drift, challenge);
        self.follow_replacement(&mut survey).map(|()| survey)
    }

    fn describe(&self, report: &mut Report) -> Result<()> {
        report.certificates_expire = self.certificates.first_expiry();
        report.renewal_due = self.certificates.is_due();
        report.renewal_failure = self.certificates.failure();
        self.etcd.describe(report);
        self.trials.describe(report);
        report.trust = state::load(&self.disk)?;
        if !replacement::is_open(&self.disk)
            && let Err(error) = login::let_in(&report.trust.signers, &self.applied.bundle, &self.disk)
        {
            tracing::warn!("cannot let the signers log in: {error:#}");
        }
        Ok(())
    }

    fn accept(&mut self, signed: &Signed) -> Result<Result<Envelope, String>> {
        // Root may be replacing the signers.
        let _lock = bootstrap::lock()?;
        let pinned: Trust = state::load(&self.disk)?;
        Ok(pinned.accept(signed).map_err(|refusal| refusal.to_string()).and_then(|(release, trust)| {
            // On probation it writes no state, because its predecessor may return.
            let saved = if trust == pinned || replacement::is_open(&self.disk) {
                Ok(())
            } else {
                state::save(&self.disk, &trust)
            };
            saved.map(|()| release).map_err(|error| format!("the node cannot record the release: {error:#}"))
        }))
    }

    fn state(&self, goal: &Goal, survey: &Survey) -> State {
        goal.state(&self.applied, &survey.drift, survey.held)
    }

    fn take(&mut self, turn: Turn, goal: Option<Goal>) -> Result<bool> {
        match goal {
            None if self.certificates.is_due() => self.certificates.renew(&self.applied.bundle, &mut self.live),
            None => self.etcd.defragment(&self.live),
            Some(Goal { release, kubeplumb: Some(program), .. }) => {
                tracing::info!("replacing kubeplumb with {}", program.version);
                match verified(&program)
                    .and_then(|staged| replacement::begin(&self.disk, &staged, release, turn.number))
                {
                    Ok(()) => return Ok(false),
                    Err(error) => self.failure = Some(not_begun(release, &error)),
                }
            }
            Some(Goal { release, owed: Some(owed), is_reboot_due, .. }) => {
                if is_reboot_due && owed.intent.reboot.is_some() {
                    self.disk.replace(REBOOTED, &DiskFile::private([]))?;
                }
                self.apply(release, &owed, turn)?
            }
            Some(Goal { owed: None, .. }) => {}
        }
        self.live.forget();
        Ok(true)
    }

    fn boot_id(&self) -> Option<String> {
        systemd::boot_id().ok()
    }

    fn is_reboot_due(&self, terms: &Maintenance) -> bool {
        let is_recent = |time: SystemTime| time.elapsed().is_ok_and(|age| age < Duration::from_hours(1));
        terms.reboot_when_required
            && Path::new(REBOOT_REQUIRED).exists()
            && !state::is_held(&self.disk)
            && !fs_err::metadata(REBOOTED).and_then(|file| file.modified()).is_ok_and(is_recent)
            && terms.is_open(Timestamp::now())
    }

    fn maintain(&mut self) -> Result<()> {
        // Also for a change that was rolled back.
        let quota = quota::maintain(self.applied.bundle.empty_dir_quota());
        let block = kubeplumb_node::metadata_block::maintain(&self.applied.bundle);
        if !replacement::is_open(&self.disk) {
            self.certificates.check(&self.applied.bundle, &mut self.live);
        }
        let servers = self.live.feed.borrow().as_ref().and_then(ApiServers::on);
        quota.and(block).and(servers.map_or(Ok(()), |servers| balancer::follow(&servers.addresses)))
    }

    fn tidy(&self, goal: &Goal) {
        // While it is behind in another way, it may yet be given the release's programs for the next one.
        let done_with = goal.offered.iter().filter(|_| goal.owed.is_none());
        programs::sweep(&goal.needed_programs().flat_map(|program| &program.digests).collect(), &done_with.collect());
    }

    fn get_ready(&mut self, goal: &Goal) {
        if goal.owed.as_ref().is_some_and(|owed| owed.intent.touches_pods()) {
            self.trials.try_ahead(&mut self.live, goal.release);
        }
    }

    fn confirm(&self) -> Result<()> {
        replacement::confirm(&self.disk)
    }

    fn has_open_change(&self) -> bool {
        change::is_open(&self.disk)
    }
}

impl ThisNode {
    fn apply(&mut self, release: u64, owed: &Owed, turn: Turn) -> Result<()> {
        tracing::info!("applying release {release}");
        let _lock = bootstrap::lock()?;
        let Owed { bundle, secrets, repair, intent, programs, timeout_seconds, gates } = owed;
        let staged: Result<BTreeMap<_, _>> =
            programs.iter().map(|(name, it)| Ok((name.clone(), verified(it)?))).collect();
        let plan = staged.and_then(|programs| {
            let target =
                Target { release, bundle, secrets, repair, programs: &programs, timeout_seconds: *timeout_seconds };
            let mut plan = Plan::new(&self.applied, &target, intent, &self.disk, &self.live.identity)?;
            // `plan` has had doctor judge the node's files for another version.
            if !intent.upgrades {
                plan.diagnose(&self.disk, version::minor(bundle.version().unwrap_or_default()).try_into()?)?;
            }
            if intent.upgrades || self.applied.owes_etcd {
                // The kubelet may have collected one since `apply` had them pulled.
                images::fetch(plan.images(), &self.live)?;
            }
            plan.work.raises_etcd =
                plan.work.raises_etcd && !self.live.block_on(etcd::has_member_on_minor()).unwrap_or_default();
            Ok(plan)
        });
        self.failure = match plan {
            Ok(mut plan) => {
                let touches_pods = intent.touches_pods();
                let goes_alone = !turn.follows || bundle.is_control_plane();
                let is_tried = touches_pods && (goes_alone || gates.has_checks());
                (plan.work.gates, plan.work.is_first) = (gates.clone(), !turn.follows);
                plan.work.before = self.trials.baseline(&mut self.live, &plan.work, is_tried);
                let mut host = LiveHost::new(&mut self.live).gated_by(&mut self.trials);
                let failure = change::execute(&plan, &self.disk, &mut host)?;
                if touches_pods {
                    let was_tried = plan.work.before.trial > Some(TrialOutcome::NoPod);
                    self.trials.note_turn(failure.is_none().then_some(release), was_tried);
                }
                failure
            }
            Err(error) => Some(not_begun(release, &error)),
        };
        match &self.failure {
            Some(failure) => tracing::error!("release {release} failed: {}", failure.reason),
            None => tracing::info!("release {release} is applied and proved"),
        }
        for staged in programs.values().filter_map(|program| programs::find(&program.digests)) {
            let _ = fs_err::remove_file(staged);
        }
        self.applied = state::load(&self.disk)?;
        Ok(())
    }

    /// The turn that began a replacement ends with its probation.
    fn follow_replacement(&mut self, survey: &mut Survey) -> Result<()> {
        if replacement::is_open(&self.disk) {
            return replacement::resume().map(|()| survey.is_on_probation = true);
        }
        if let Some(Replacement { release, turn, failure }) = replacement::latest(&self.disk) {
            survey.ended_turn = turn;
            if self.failure.as_ref().is_none_or(|known| known.release < release) {
                self.failure = failure.map(|reason| Failure { release, reason });
            }
        }
        Ok(())
    }
}

fn verified(program: &Program) -> Result<PathBuf> {
    let staged = programs::find(&program.digests).context("a staged program is gone")?;
    programs::verify(&staged).inspect_err(|_| drop(fs_err::remove_file(&staged)))?;
    Ok(staged)
}

fn not_begun(release: u64, error: &anyhow::Error) -> Failure {
    Failure { release, reason: format!("{error:#}; nothing was changed") }
}
