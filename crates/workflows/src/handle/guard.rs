//! Keeps other operators out while a cluster is changed.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use kubeplumb_cluster::lock::{Lock, Locked};
use tokio::task::JoinHandle;

use crate::ClusterHandle;
use crate::api::Api;
use crate::operator::author;

/// Prints an empty line and holds the lock while lines keep coming, or else prints who holds it.
const HOLD: &str = r#"file=/run/kubeplumb.lock; exec 9>>$file
flock -w 3 9 || { echo "$(cat $file)."; exit; }; echo "$0" >$file; echo
while [ -n "$(timeout 15 head -n1)" ]; do :; done"#;

/// Dropping it lets others in.
#[derive(Default)]
pub struct Guard {
    lease: Option<(Api, Arc<Lock>, JoinHandle<()>)>,
    on_machine: Option<Child>,
}

impl ClusterHandle {
    pub(crate) fn guard_api(&self) -> Result<Guard> {
        let (api, holder) = (self.connect()?, author()?);
        let lock = Arc::new(api.call(async |client| Lock::take(client, &holder).await)?);
        let kept = Arc::clone(&lock);
        let renewal = api.run(async |_| Some(tokio::spawn(async move { kept.keep().await })));
        Ok(Guard { lease: renewal.map(|renewal| (api, lock, renewal)), on_machine: None })
    }

    /// For work that may have no API: it also locks a file on the first control-plane machine that answers.
    pub fn guard_machines(&self) -> Result<Guard> {
        if self.infra.state()?.is_none() {
            return Ok(Guard::default());
        }
        let mut guard = match self.home.record()?.filter(|record| record.initialized).map(|_| self.guard_api()) {
            Some(Err(error)) if error.is::<Locked>() => return Err(error),
            Some(Ok(guard)) => guard,
            _ => Guard::default(),
        };
        let holder = format!("{} has held the lock since {:.0}", author()?, Timestamp::now());
        for host in self.infra.connect_control_plane()? {
            let mut command = host.command(&["sh", "-c", HOLD, &holder])?;
            let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
            let answer = BufReader::new(child.stdout.take().context("no pipe")?).lines().next().transpose()?;
            if answer.as_deref() == Some("") {
                let mut input = child.stdin.take().context("no pipe")?;
                std::thread::spawn(move || {
                    while writeln!(input, "held").is_ok() {
                        std::thread::sleep(Duration::from_secs(2));
                    }
                });
                guard.on_machine = Some(child);
                break;
            }
            child.wait()?;
            if let Some(holder) = answer {
                bail!(Locked(holder.trim_end_matches('.').into()));
            }
        }
        Ok(guard)
    }
}

impl Guard {
    /// Comes before each step, since a command that was suspended loses its lock.
    pub(crate) fn check(&self) -> Result<()> {
        let is_lost = self.lease.as_ref().is_some_and(|(_, _, renewal)| renewal.is_finished());
        ensure!(!is_lost, "another operator has taken the lock, so this command stops here; plan again");
        Ok(())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some((api, lock, renewal)) = &self.lease {
            renewal.abort();
            api.run(async |_| lock.release().await);
        }
        if let Some(mut child) = self.on_machine.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
