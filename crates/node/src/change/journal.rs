//! The record of a transaction. Its phase is its file's name, so a full disk cannot stop it moving on.

use anyhow::Result;
use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::paths::STATE;
use serde::{Deserialize, Serialize};

use super::Work;
use crate::disk::{Disk, DiskFile};
use crate::{etcd, state};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// New files and links to the old ones are being put beside their targets.
    Staging,
    Forward,
    /// Forward again, after one interruption. A second turns it back.
    Retry,
    Committed,
    Back,
    Undone,
    /// It failed, and keeps its new files because etcd cannot go back.
    Kept,
    /// Nothing is left to do. The journal stays, so that the release is not tried again.
    Failed,
}

impl Phase {
    const OPEN: [Self; 7] =
        [Self::Staging, Self::Forward, Self::Retry, Self::Committed, Self::Back, Self::Undone, Self::Kept];

    fn path(self) -> String {
        format!("{STATE}/journal/{}.json", format!("{self:?}").to_lowercase())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    pub swaps: Vec<Swap>,
    pub work: Work,
}

impl Document for Record {
    const NAME: &'static str = "journal";
    const FORMAT: u32 = 1;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Swap {
    pub path: String,
    pub before: bool,
    pub after: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub release: u64,
    pub reason: String,
}

pub struct Journal<'a> {
    disk: &'a dyn Disk,
    pub phase: Phase,
}

impl<'a> Journal<'a> {
    pub fn begin(disk: &'a dyn Disk, record: &Record) -> Result<Self> {
        disk.remove(&Phase::Failed.path())?;
        disk.remove(&reason_path())?;
        disk.remove(&etcd_log_path())?;
        disk.replace(&Phase::Staging.path(), &DiskFile::private(record.encode()))?;
        Ok(Self { disk, phase: Phase::Staging })
    }

    pub fn find(disk: &'a dyn Disk) -> Result<Option<(Self, Record)>> {
        let Some(phase) = Phase::OPEN.into_iter().find(|phase| disk.exists(&phase.path())) else { return Ok(None) };
        Ok(Some((Self { disk, phase }, state::load_from(disk, &phase.path())?)))
    }

    pub fn enter(&mut self, phase: Phase) -> Result<()> {
        self.disk.rename(&self.phase.path(), &phase.path())?;
        self.phase = phase;
        Ok(())
    }

    pub fn close(&self) -> Result<()> {
        Ok(self.disk.remove(&self.phase.path())?)
    }

    /// For when the old etcd has stopped. A change that is taken up again keeps the first note.
    pub fn note_etcd_log(&self) -> Result<()> {
        if !self.disk.exists(&etcd_log_path()) {
            self.disk.replace(&etcd_log_path(), &DiskFile::private(etcd::log_stamp(self.disk)))?;
        }
        Ok(())
    }

    /// Whether an etcd has written to its log since that note.
    pub fn etcd_has_run(&self) -> bool {
        let noted = fs_err::read_to_string(self.disk.locate(&etcd_log_path()));
        noted.is_ok_and(|noted| noted != etcd::log_stamp(self.disk))
    }

    /// The rollback goes on even where the reason cannot be kept.
    pub fn note_reason(&self, reason: &str) {
        if let Err(error) = self.disk.replace(&reason_path(), &DiskFile::private(reason)) {
            tracing::warn!("cannot record why the change failed: {error}");
        }
    }
}

pub fn is_open(disk: &dyn Disk) -> bool {
    Phase::OPEN.iter().any(|phase| disk.exists(&phase.path()))
}

fn etcd_log_path() -> String {
    format!("{STATE}/journal/etcd-log.txt")
}

fn reason_path() -> String {
    format!("{STATE}/journal/reason.txt")
}

pub fn reason(disk: &dyn Disk) -> String {
    fs_err::read_to_string(disk.locate(&reason_path())).unwrap_or_else(|_| "the cause could not be recorded".into())
}

pub fn last_failure(disk: &dyn Disk) -> Result<Option<Failure>> {
    if !disk.exists(&Phase::Failed.path()) {
        return Ok(None);
    }
    let record: Record = state::load_from(disk, &Phase::Failed.path())?;
    Ok(Some(Failure { release: record.work.release, reason: reason(disk) }))
}
