//! Each control-plane node backs up its own member of etcd. The one whose controller leads also uploads.

mod take;

use std::convert::Infallible;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use kubeplumb_backup::{Bucket, Series, archive};
use kubeplumb_cluster::controller::Metrics;
use kubeplumb_cluster::{Annotation, Backup, BackupReport, store};
use kubeplumb_node::change;
use kubeplumb_node::disk::{Disk, DiskFile, Tree};
use kubeplumb_node::state::{self, Applied};
use kubeplumb_protocol::paths::ADMIN_KUBECONFIG;
use kubeplumb_protocol::request::shared_paths;
use kubeplumb_protocol::rotation::Rotation;
use kubeplumb_protocol::upkeep::{BUCKET_KEY, Backups, Destination, FOLDER};
use kubeplumb_protocol::{Bundle, Identity, Release, Trust};
use tokio::runtime::Handle;

use crate::reporter::Reporter;
use crate::runtime::log_once;

const ROUND: Duration = Duration::from_secs(2);
/// A node that has just joined has enough to do.
const FIRST_AFTER: Duration = Duration::from_secs(20);
/// The public keys that open the last backup, which the archive itself does not tell.
const RECIPIENTS: &str = "/var/lib/kubeplumb/backup-recipients";

struct Keeper {
    identity: Identity,
    api: Reporter,
    metrics: Metrics,
    started: Instant,
    head: Option<(Release, Trust)>,
    report: BackupReport,
    /// `None` until the Node is known to have it, or to have none.
    posted: Option<Option<BackupReport>>,
    failed: Option<Instant>,
    bucket_failed: Option<Instant>,
    /// The backup that was last offered to the bucket.
    offered: Option<String>,
}

pub fn run(identity: Identity, runtime: Handle, metrics: Metrics) -> Infallible {
    let (head, report, posted, failed, bucket_failed, offered) = Default::default();
    let (api, started, mut last_error) = (Reporter::new(runtime, ADMIN_KUBECONFIG), Instant::now(), String::new());
    let mut keeper = Keeper { identity, api, metrics, started, head, report, posted, failed, bucket_failed, offered };
    loop {
        if let Err(error) = keeper.round() {
            log_once(&mut last_error, &error);
        }
        std::thread::sleep(ROUND);
    }
}

impl Keeper {
    fn round(&mut self) -> Result<()> {
        // The agent pins each release that it accepts, so an idle controller need not ask the API.
        let pinned = state::load::<Trust>(&Tree::node())?;
        let release = match &self.head {
            Some((release, trust)) if *trust == pinned => release.clone(),
            _ => self.newest_release()?.0,
        };
        let Some(schedule) = &release.upkeep.backups else { return self.post(None) };
        // Its keys and files may be half changed.
        if change::is_open(&Tree::node()) {
            return Ok(());
        }
        let series = Series::new(&release.name, &release.cluster);
        let retry_after = schedule.every().unsigned_abs().min(Duration::from_mins(5)) / 3;
        let may_retry = |failed: Option<Instant>| failed.is_none_or(|when| when.elapsed() > retry_after);

        let bundle = state::load::<Applied>(&Tree::node())?.bundle;
        let terms = (schedule.settings(), bundle.reference().name());
        // `apply` waits for word of new settings, so that goes ahead of the slow work.
        let is_new = (&terms.0, &terms.1) != (&self.report.settings, &self.report.bundle);
        // A key that has been replaced may be lost.
        let recipients = archive::or_signers(&schedule.recipients, &pinned).unwrap_or_default().join("\n");
        let has_other_recipients = fs_err::read_to_string(RECIPIENTS).ok().as_ref() != Some(&recipients);
        let is_due = match newest(&series, &own_files()) {
            Some((time, _)) => {
                has_other_recipients
                    || Timestamp::now().duration_since(time) >= schedule.every()
                    || has_newer_keys(&bundle, time)
            }
            None => self.started.elapsed() > FIRST_AFTER,
        };
        if is_due && !is_new && may_retry(self.failed) {
            let (release, trust) = self.newest_release()?;
            let taken = take::take(&self.identity, (&release, &trust), schedule, &mut self.api)
                .and_then(|name| prune(&series, &name, schedule))
                .and_then(|()| Ok(Tree::node().replace(RECIPIENTS, &DiskFile::private(recipients))?));
            (self.failed, self.report.failure) = outcome(taken, "no backup was taken");
        }
        let last = newest(&series, &own_files());
        self.report.last =
            last.as_ref().map(|(time, name)| Backup { time: *time, location: format!("{FOLDER}/{name}") });

        if is_new {
            // A lower `keep` may be what makes room for the next.
            last.iter().try_for_each(|(_, name)| prune(&series, name, schedule))?;
            (self.report.settings, self.report.bundle) = terms;
            (self.report.bucket_failure, self.bucket_failed, self.offered) = (None, None, None);
            let stays = |it: &Backup| schedule.to.as_ref().is_some_and(|to| it.location.starts_with(&to.url));
            self.report.uploaded.take_if(|it| !stays(it));
        }
        let owed = last.filter(|(_, name)| !is_new && self.metrics.is_leader() && self.offered.as_ref() != Some(name));
        if let Some(to) = &schedule.to
            && (is_new || self.bucket_failed.is_some() || owed.is_some())
            && may_retry(self.bucket_failed)
        {
            let sent = self.use_bucket(to, &series, owed.map(|(_, name)| name), schedule);
            (self.bucket_failed, self.report.bucket_failure) = outcome(sent, "the bucket does not work");
        }
        self.post(Some(self.report.clone()))
    }

    fn newest_release(&mut self) -> Result<(Release, Trust)> {
        let signed = self.api.call(store::head)?.context("no release has been published")?;
        let opened = state::load::<Trust>(&Tree::node())?.accept(&signed).map_err(anyhow::Error::from);
        match opened.and_then(|(_, trust)| Ok((signed.open()?, trust))) {
            Ok(head) => Ok(self.head.insert(head).clone()),
            // Whoever can spoil the ConfigMap must not stop the backups.
            Err(refusal) => self.head.clone().ok_or(refusal),
        }
    }

    /// With nothing to upload it rehearses, so that a wrong key shows at once on every node that may come to lead.
    fn use_bucket(
        &mut self,
        to: &Destination,
        series: &Series,
        name: Option<String>,
        schedule: &Backups,
    ) -> Result<()> {
        let bucket = Bucket::new(to, &fs_err::read(BUCKET_KEY)?)?;
        let mut stored = bucket.list(series.prefix())?;
        // A node whose own backups have been failing may come to lead.
        let latest = newest(series, &stored).map(|(time, _)| time);
        let fresh = name.as_ref().filter(|name| series.time_of(name) >= latest);
        match fresh.filter(|name| !stored.contains(name)) {
            Some(name) => {
                bucket.upload(name, &Path::new(FOLDER).join(name))?;
                stored.push(name.clone());
            }
            None => bucket.rehearse(&format!("{}trial-by-{}", series.prefix(), self.identity.name))?,
        }
        self.report.uploaded =
            newest(series, &stored).map(|(time, name)| Backup { time, location: bucket.url_of(&name) });
        for old in fresh.iter().flat_map(|fresh| series.surplus(&stored, fresh, schedule.keep as usize)) {
            bucket.delete(old)?;
        }
        self.offered = name.or(self.offered.take());
        Ok(())
    }

    fn post(&mut self, report: Option<BackupReport>) -> Result<()> {
        if self.posted.as_ref() != Some(&report) {
            let node = &self.identity.name;
            match &report {
                Some(report) => self.api.call(async |client| report.post(client, node).await)?,
                None => self.api.call(async |client| BackupReport::remove(client, node).await)?,
            }
            self.posted = Some(report);
        }
        Ok(())
    }
}

/// After a rotation the older backups would bring the old keys back, so a new one must not wait.
fn has_newer_keys(bundle: &Bundle, backup: Timestamp) -> bool {
    let written = |path: String| Timestamp::try_from(fs_err::metadata(path).ok()?.modified().ok()?).ok();
    let since = backup + Duration::from_secs(1)..Timestamp::now();
    Rotation::of(bundle).is_none() && shared_paths(bundle).into_iter().filter_map(written).any(|it| since.contains(&it))
}

fn own_files() -> Vec<String> {
    let files = fs_err::read_dir(FOLDER).into_iter().flatten().flatten();
    files.filter_map(|file| file.file_name().into_string().ok()).collect()
}

/// One from the future was taken while the clock was wrong, and says nothing of when the next is due.
fn newest(series: &Series, names: &[String]) -> Option<(Timestamp, String)> {
    let soon = Timestamp::now() + Duration::from_mins(1);
    names.iter().filter_map(|name| Some((series.time_of(name).filter(|time| *time < soon)?, name.clone()))).max()
}

fn prune(series: &Series, fresh: &str, schedule: &Backups) -> Result<()> {
    let files = own_files();
    let mut surplus = series.surplus(&files, fresh, schedule.keep as usize).into_iter();
    Ok(surplus.try_for_each(|name| fs_err::remove_file(Path::new(FOLDER).join(name)))?)
}

fn outcome(result: Result<()>, what: &str) -> (Option<Instant>, Option<String>) {
    let cause = result.err().map(|error| format!("{error:#}")).inspect(|cause| tracing::error!("{what}: {cause}"));
    (cause.is_some().then(Instant::now), cause)
}
