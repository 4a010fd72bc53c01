//! Applies a plan so that, whatever stops it, the node ends wholly old or wholly new.
//!
//! Once staged, both versions of every file are on disk, and each later step is a rename that is
//! safe to repeat. Going back needs neither free space nor the API.

use std::collections::BTreeSet;

use anyhow::Result;
use kubeplumb_protocol::{Component, Reader, paths};

use super::journal::{self, Failure, Journal, Phase, Record, Swap};
use super::{Plan, Work};
use crate::disk::{Disk, DiskFile, beside};

/// What a transaction does to the node, besides moving files.
pub trait Host {
    fn set_sysctl(&mut self, name: &str, value: &str) -> Result<()>;
    fn reload_units(&mut self) -> Result<()>;
    /// Whether its files have changed since they were loaded.
    fn is_outdated(&mut self, _unit: &str) -> bool {
        true
    }
    /// Returns once the unit has finished starting. Needs no API.
    fn restart_unit(&mut self, reader: &Reader, work: &Work) -> Result<()>;
    fn await_exit(&mut self, component: Component, work: &Work) -> Result<()>;
    fn await_start(&mut self, component: Component, work: &Work) -> Result<()>;
    fn prove(&mut self, work: &Work) -> Result<()>;
    /// For what the restarts may have brought down with them.
    fn await_leader_elected(&mut self, _work: &Work) -> Result<()> {
        Ok(())
    }
    fn is_in_boot(&mut self, _id: &str) -> bool {
        false
    }
    /// Does not return if it works.
    fn reboot(&mut self, _work: &Work) -> Result<()> {
        anyhow::bail!("this machine cannot reboot")
    }
    /// Returns once all that starts with the machine has.
    fn await_boot(&mut self, _work: &Work) -> Result<()> {
        Ok(())
    }
    /// The trial pod, and the spec's soak and checks.
    fn pass_gates(&mut self, _work: &Work) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Side {
    Old,
    New,
}

impl Swap {
    /// Where that side's file waits, if it has one.
    fn source(&self, side: Side) -> Option<String> {
        match side {
            Side::Old => self.before.then(|| beside(&self.path, "old")),
            Side::New => self.after.then(|| beside(&self.path, "new")),
        }
    }

    fn turn_to(&self, side: Side, disk: &dyn Disk) -> Result<()> {
        match self.source(side) {
            Some(source) if disk.exists(&source) => disk.rename(&source, &self.path)?,
            Some(_) => {}
            None => disk.remove(&self.path)?,
        }
        Ok(())
    }

    /// Takes the file away for now, keeping that side's version.
    fn withdraw(&self, side: Side, disk: &dyn Disk) -> Result<()> {
        match self.source(side) {
            Some(source) if !disk.exists(&source) => disk.rename(&self.path, &source)?,
            _ => disk.remove(&self.path)?,
        }
        Ok(())
    }
}

/// Returns the failure if the change did not come through. After an `Err` it is still open: see `interrupted`.
pub fn execute(plan: &Plan, disk: &dyn Disk, host: &mut dyn Host) -> Result<Option<Failure>> {
    let swap = |(path, entry): (&String, &Option<_>)| Swap {
        path: path.clone(),
        before: disk.exists(path),
        after: entry.is_some(),
    };
    let record = Record { swaps: plan.writes.iter().map(swap).collect(), work: plan.work.clone() };
    let not_begun = |error| Failure { release: plan.work.release, reason: format!("{error:#}; nothing was changed") };
    let journal = match Journal::begin(disk, &record) {
        Ok(journal) => journal,
        Err(error) => return Ok(Some(not_begun(error))),
    };
    let mut transaction = Transaction { disk, journal, record, disturbed: BTreeSet::new() };
    if let Err(error) = transaction.stage(plan) {
        return transaction.finish(host).map(|_| Some(not_begun(error)));
    }
    transaction.finish(host)
}

/// The transaction that a crash left open.
pub fn interrupted(disk: &dyn Disk) -> Result<Option<Transaction<'_>>> {
    let Some((mut journal, record)) = Journal::find(disk)? else { return Ok(None) };
    // After a reboot the new etcd starts without a step of the transaction's.
    if record.work.raises_etcd && journal.phase == Phase::Forward {
        journal.note_etcd_log()?;
    }
    match journal.phase {
        Phase::Forward => journal.enter(Phase::Retry)?,
        // The change itself may be what stops the machine.
        Phase::Retry => drop(give_up(&mut journal, "the node or its agent stopped twice during the change")?),
        _ => {}
    }
    Ok(Some(Transaction { disk, journal, disturbed: record.work.restarts.clone(), record }))
}

/// Turns back unless that would leave an etcd that cannot start. Returns the reason as it was noted.
fn give_up(journal: &mut Journal, cause: &str) -> Result<String> {
    const KEPT: &str = "etcd has run its new minor version, after which the old one may not start, so the new one stays. \
        Only restoring the backup from before the upgrade goes back";
    let (phase, reason) =
        if journal.etcd_has_run() { (Phase::Kept, format!("{cause}; {KEPT}")) } else { (Phase::Back, cause.into()) };
    journal.note_reason(&reason);
    journal.enter(phase).map(|()| reason)
}

pub struct Transaction<'a> {
    disk: &'a dyn Disk,
    journal: Journal<'a>,
    record: Record,
    /// The readers that may have seen the new files.
    disturbed: BTreeSet<Reader>,
}

impl Transaction<'_> {
    /// For boot, before anything reads the files: makes them all one side's.
    pub fn settle_files(&self) -> Result<()> {
        let side = match self.journal.phase {
            Phase::Forward | Phase::Retry | Phase::Kept => Side::New,
            Phase::Back => Side::Old,
            _ => return Ok(()),
        };
        self.record.swaps.iter().try_for_each(|swap| swap.turn_to(side, self.disk))
    }

    pub fn finish(mut self, host: &mut dyn Host) -> Result<Option<Failure>> {
        let mut reason = None;
        if matches!(self.journal.phase, Phase::Forward | Phase::Retry) {
            match self.go_forward(host) {
                Ok(()) => self.journal.enter(Phase::Committed)?,
                Err(error) => reason = Some(give_up(&mut self.journal, &format!("{error:#}"))?),
            }
        }
        if self.journal.phase == Phase::Kept {
            self.settle_files()?;
        }
        if self.journal.phase == Phase::Back {
            let cause = reason.unwrap_or_else(|| journal::reason(self.disk));
            let outcome = match self.go_back(host)?.as_slice() {
                [] if self.record.work.reboot.is_some() => "the node stays cordoned".to_owned(),
                [] => "the node was rolled back".to_owned(),
                troubles => format!("the old files are back, but {}", troubles.join("; ")),
            };
            self.journal.enter(Phase::Undone)?;
            reason = Some(format!("{cause}; {outcome}"));
            reason.iter().for_each(|reason| self.journal.note_reason(reason));
        }

        for source in
            self.record.swaps.iter().flat_map(|swap| [swap.source(Side::Old), swap.source(Side::New)]).flatten()
        {
            self.disk.remove(&source)?;
        }
        if !matches!(self.journal.phase, Phase::Undone | Phase::Kept) {
            return self.journal.close().map(|()| None);
        }
        self.journal.enter(Phase::Failed)?;
        let reason = reason.unwrap_or_else(|| journal::reason(self.disk));
        Ok(Some(Failure { release: self.record.work.release, reason }))
    }

    fn stage(&mut self, plan: &Plan) -> Result<()> {
        for swap in &self.record.swaps {
            if let Some(old) = swap.source(Side::Old) {
                self.disk.link(&swap.path, &old)?;
            }
            if let Some((new, entry)) = swap.source(Side::New).zip(plan.writes[&swap.path].as_ref()) {
                self.disk.write(&new, entry)?;
            }
        }
        self.journal.enter(Phase::Forward)
    }

    fn go_forward(&mut self, host: &mut dyn Host) -> Result<()> {
        let work = &self.record.work;
        if let Some(boot) = &work.reboot {
            if host.is_in_boot(boot) {
                // The reboot must count as the first interruption, also after a crash.
                self.journal.enter(Phase::Forward)?;
                host.reboot(work)?;
            }
            host.await_boot(work)?;
        }
        self.turn_files(Side::New, &work.restarts)?;
        for (name, change) in &work.sysctls {
            host.set_sysctl(name, &change.new)?;
        }
        self.reload_units(host)?;
        for step in steps(&work.restarts, work) {
            let (Step::Stop(reader) | Step::Start(reader)) = step;
            self.disturbed.insert(reader.clone());
            self.take(step, Side::New, host)?;
            if work.raises_etcd && matches!(step, Step::Stop(Reader::StaticPod(Component::Etcd))) {
                self.journal.note_etcd_log()?;
            }
        }
        self.turn_files(Side::New, &BTreeSet::new())?;
        host.prove(work)?;
        host.await_leader_elected(work)?;
        host.pass_gates(work)
    }

    /// Returns what went wrong on the way. One broken reader must not keep the others broken.
    fn go_back(&self, host: &mut dyn Host) -> Result<Vec<String>> {
        self.turn_files(Side::Old, &self.disturbed)?;
        let sysctls = self.record.work.sysctls.iter();
        let mut results: Vec<_> = sysctls.map(|(name, change)| host.set_sysctl(name, &change.old)).collect();
        results.push(self.reload_units(host));
        results
            .extend(steps(&self.disturbed, &self.record.work).into_iter().map(|step| self.take(step, Side::Old, host)));
        self.turn_files(Side::Old, &BTreeSet::new())?;
        results.push(host.await_leader_elected(&self.record.work));
        Ok(results.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect())
    }

    /// Leaves out the manifests of `restarting`, which move when their pods do, and removes no file that they name.
    /// A restarted kubelet would wait two minutes for such a file before it stopped the pod.
    fn turn_files(&self, side: Side, restarting: &BTreeSet<Reader>) -> Result<()> {
        let (mut manifests, mut texts) = (Vec::new(), String::new());
        for reader in restarting {
            let Reader::StaticPod(pod) = reader else { continue };
            if let Some(DiskFile::File { bytes, .. }) = self.disk.read(&paths::manifest(*pod))? {
                texts.push_str(&String::from_utf8_lossy(&bytes));
            }
            manifests.push(paths::manifest(*pod));
        }
        let waits =
            |swap: &Swap| manifests.contains(&swap.path) || swap.source(side).is_none() && texts.contains(&swap.path);
        self.record.swaps.iter().filter(|swap| !waits(swap)).try_for_each(|swap| swap.turn_to(side, self.disk))
    }

    fn reload_units(&self, host: &mut dyn Host) -> Result<()> {
        let Record { swaps, work } = &self.record;
        // systemd goes by times, so it misses an older file that was moved back, and only a repair follows that.
        let is_repair = swaps.iter().all(|swap| swap.path.starts_with(paths::STATE));
        if swaps.iter().any(|swap| swap.path.contains("/systemd/"))
            || work.restarts.iter().filter_map(Reader::unit).any(|unit| is_repair || host.is_outdated(unit))
        {
            host.reload_units()?;
        }
        Ok(())
    }

    fn take(&self, step: Step, side: Side, host: &mut dyn Host) -> Result<()> {
        let work = &self.record.work;
        let (Step::Stop(reader) | Step::Start(reader)) = step;
        let Reader::StaticPod(component) = *reader else { return host.restart_unit(reader, work) };
        let manifest = paths::manifest(component);
        let Some(swap) = self.record.swaps.iter().find(|swap| swap.path == manifest) else {
            anyhow::bail!("the journal has no {manifest}");
        };
        if let Step::Stop(_) = step {
            swap.withdraw(side, self.disk)?;
            return host.await_exit(component, work);
        }
        swap.turn_to(side, self.disk)?;
        if swap.source(side).is_some() { host.await_start(component, work) } else { Ok(()) }
    }
}

#[derive(Clone, Copy)]
enum Step<'a> {
    /// Only for a static pod, which the kubelet starts sooner after a removal than after an edit.
    Stop(&'a Reader),
    Start(&'a Reader),
}

fn steps<'a>(readers: &'a BTreeSet<Reader>, work: &Work) -> Vec<Step<'a>> {
    const STORAGE: [Reader; 2] = [Reader::StaticPod(Component::Etcd), Reader::StaticPod(Component::ApiServer)];
    let (units, pods): (Vec<_>, Vec<_>) = readers.iter().partition(|reader| reader.unit().is_some());
    // Another kubelet takes every static pod for a new one, and must not meet an older API server.
    let stop_together = |pod: &&Reader| work.upgrades || readers.contains(&STORAGE[0]) && STORAGE.contains(pod);
    let (together, alone): (Vec<_>, Vec<_>) = pods.into_iter().partition(stop_together);
    let (early, late) = if work.upgrades { (Vec::new(), units) } else { (units, Vec::new()) };

    let mut steps: Vec<Step> = early.into_iter().map(Step::Start).collect();
    steps.extend(together.iter().rev().copied().map(Step::Stop));
    steps.extend(late.into_iter().chain(together).map(Step::Start));
    steps.extend(alone.into_iter().flat_map(|pod| [Step::Stop(pod), Step::Start(pod)]));
    steps
}
