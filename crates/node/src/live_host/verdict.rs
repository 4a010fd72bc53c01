//! Whether the node is well once a change's readers have restarted.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use kubeplumb_protocol::paths::JOINED;
use kubeplumb_protocol::{Component, Probe, Reader, Verdict, plain};

use super::LiveHost;
use crate::change::Work;
use crate::disk::{Disk, Tree};
use crate::live::health;
use crate::state::{self, Applied};
use crate::{certificates, proof, quota};

impl LiveHost<'_> {
    /// Fails unless each restarted process still runs, each setting holds, and the Node has no new condition.
    pub fn stays_well(&mut self, work: &Work) -> Result<()> {
        let applied: Applied = state::load(&Tree::node())?;
        self.wait(work, "the change was not proved", |host| host.all_is_well(&applied, work))
    }

    pub(super) fn prove_and_watch(&mut self, work: &Work) -> Result<()> {
        let applied: Applied = state::load(&Tree::node())?;
        let is_quota = |name: &String| matches!(applied.bundle.settings[name].probe, Probe::EmptyDirQuota { .. });
        match applied.bundle.empty_dir_quota() {
            Some(bytes) if work.prove.iter().any(is_quota) => quota::impose(bytes)?,
            unchanged_or_gone => quota::maintain(unchanged_or_gone)?,
        }
        crate::metadata_block::maintain(&applied.bundle)?;
        let what = "the change was not proved";
        self.wait(work, what, |host| host.all_is_well(&applied, work))?;
        if work.before.had_api && !(self.restarted.is_empty() && work.sysctls.is_empty()) {
            let own_server = self.restarted.keys().any(|reader| matches!(reader, Reader::StaticPod(_)));
            self.wait(work, what, |host| Ok(health::api_takes_writes(host.live, own_server)))?;
        }

        if let Some(token) = &work.before.pod_token
            && self.restarted.contains_key(&Reader::StaticPod(Component::ApiServer))
        {
            self.wait(work, what, |host| Ok(health::api_takes_token(host.live, token)))?;
        }

        // Every sign was good once. They must still be when a late exit or status would have shown.
        let has_restarted = |reader| self.restarted.contains_key(&reader);
        let said_ready = self.live.node().is_ok_and(|node| health::said_ready_after(&node, self.earlier_heartbeat));
        let until = match self.restarted.len() {
            0 => return Ok(()),
            // On a machine that has yet to join, kubeadm now puts containerd to a harder test.
            1 if has_restarted(Reader::Containerd) && !Tree::node().exists(JOINED) => return Ok(()),
            _ if work.watch_pressure => Instant::now() + Duration::from_secs(12),
            _ if has_restarted(Reader::StaticPod(Component::ControllerManager)) => {
                Instant::now() + Duration::from_secs(3)
            }
            1 if has_restarted(Reader::Kubelet) && said_ready => Instant::now(),
            _ => self.started + Duration::from_secs(1),
        };
        loop {
            sleep(until.saturating_duration_since(Instant::now()).min(Duration::from_millis(200)));
            let is_last = Instant::now() >= until;
            self.wait(work, what, |host| host.all_is_well(&applied, work))?;
            if is_last {
                return Ok(());
            }
        }
    }

    fn settings_hold(&mut self, applied: &Applied, work: &Work) -> Result<Result<()>> {
        for name in &work.prove {
            let seen = proof::observe(self.live, applied, &applied.bundle.settings[name]);
            match seen.verdict {
                Verdict::Holds => {}
                Verdict::Unknown => return Ok(Err(anyhow!("{name}: {}", seen.evidence))),
                Verdict::Differs => {
                    bail!("{name} is {}, not {} ({})", plain(&seen.observed), plain(&seen.declared), seen.evidence)
                }
            }
        }
        Ok(Ok(()))
    }

    fn node_is_well(&mut self, work: &Work) -> Result<Result<()>> {
        let node = match self.live.node() {
            Ok(node) => node,
            Err(unread) => return Ok(Err(unread)),
        };
        if let Some(kubelet) = self.restarted.get(&Reader::Kubelet)
            && let Err(silent) = health::kubelet_posted(&node, *kubelet)
        {
            return Ok(Err(silent));
        }
        let mut bad_conditions = health::bad_conditions(&node);
        let Some(new) = bad_conditions.find(|condition| !work.before.conditions.contains(&condition.type_)) else {
            return Ok(Ok(()));
        };
        let condition =
            anyhow!("the Node's {} is {}: {}", new.type_, new.status, new.message.as_deref().unwrap_or_default());
        // A kubelet is briefly not Ready as it starts, but pressure evicts pods while it lasts.
        if new.type_ == "Ready" { Ok(Err(condition)) } else { Err(condition) }
    }

    fn all_is_well(&mut self, applied: &Applied, work: &Work) -> Result<Result<()>> {
        for (reader, running) in &self.restarted {
            self.ensure_alive(reader, *running)?;
        }
        if let Err(missing) = self.settings_hold(applied, work)? {
            return Ok(Err(missing));
        }
        if let Some(Err(missing)) = work.renews.then(|| certificates::served_expiry(self.live)) {
            return Ok(Err(missing));
        }
        if let Some(manager) = self.restarted.get(&Reader::StaticPod(Component::ControllerManager))
            && let Err(missing) = health::controllers_have_a_leader(self.live, *manager)
        {
            return Ok(Err(missing));
        }
        if self.restarted.contains_key(&Reader::Kubelet) { self.node_is_well(work) } else { Ok(Ok(())) }
    }
}
