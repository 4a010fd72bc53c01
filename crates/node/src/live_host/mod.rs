//! Carries out a transaction's restarts on the real node, and judges them.

mod reboot;
mod verdict;

use std::collections::BTreeMap;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow, bail, ensure};
use kubeplumb_protocol::paths::KUBELET_ROOT;
use kubeplumb_protocol::{Component, Reader};

use crate::change::{self, Host, Plan, Work};
use crate::disk::{Disk, Tree};
use crate::live::{Baseline, Live, Running, error_line, health, leader_elected, sysctl, systemd, without_secrets};
use crate::programs;
use crate::state::{self, Applied};

const POLL: Duration = Duration::from_millis(40);

/// Judges a change by what runs on the node, once its settings hold.
pub trait Gatekeeper {
    fn admit(&mut self, host: &mut LiveHost, work: &Work) -> Result<()>;
}

pub struct LiveHost<'a> {
    pub live: &'a mut Live,
    /// Each of these must stay the same process until the change commits.
    restarted: BTreeMap<Reader, Running>,
    gatekeeper: Option<&'a mut dyn Gatekeeper>,
    pod_exited: SystemTime,
    /// A kubelet that has never reached the API stops no pod, and an upgrade restarts it while the API may be away.
    kubelet_is_new: bool,
    /// The last one of the kubelet that was stopped.
    earlier_heartbeat: Option<i64>,
    /// When the last reader had finished starting.
    started: Instant,
}

impl<'a> LiveHost<'a> {
    pub fn new(live: &'a mut Live) -> Self {
        Self {
            gatekeeper: None,
            restarted: BTreeMap::new(),
            pod_exited: SystemTime::now(),
            kubelet_is_new: false,
            earlier_heartbeat: None,
            started: Instant::now(),
            live,
        }
    }

    /// For a change that was interrupted.
    pub fn resuming(live: &'a mut Live) -> Self {
        Self { kubelet_is_new: true, ..Self::new(live) }
    }

    pub fn gated_by(self, gatekeeper: &'a mut dyn Gatekeeper) -> Self {
        Self { gatekeeper: Some(gatekeeper), ..self }
    }

    /// Polls `sign` until it passes. An inner `Err` means not yet, and an outer one never.
    fn wait<T>(&mut self, work: &Work, what: &str, mut sign: impl FnMut(&mut Self) -> Result<Result<T>>) -> Result<T> {
        let (time_limit, began) = (time_limit(work), Instant::now());
        loop {
            match sign(self)? {
                Ok(value) => return Ok(value),
                Err(missing) if began.elapsed() > time_limit => {
                    let missing = error_line::pick(&format!("{missing:#}").replace('\n', " "));
                    bail!("{what} within {} s: {missing}", time_limit.as_secs());
                }
                Err(_) => sleep((began.elapsed() / 25).clamp(POLL / 4, POLL)),
            }
        }
    }

    fn ensure_alive(&self, reader: &Reader, running: Running) -> Result<()> {
        if running.is_alive() { Ok(()) } else { Err(self.death(reader, running.started - Duration::from_millis(50))) }
    }

    /// Quotes the reader's own last words.
    fn death(&self, reader: &Reader, since: SystemTime) -> anyhow::Error {
        let line = match reader {
            Reader::StaticPod(component) => self.pod_error(*component).unwrap_or_else(|error| format!("{error:#}")),
            unit => systemd::error_since(unit.unit().unwrap_or_default(), since),
        };
        anyhow!("{reader} exited: {}", without_secrets(line))
    }

    fn pod_error(&self, component: Component) -> Result<String> {
        // containerd may still be writing the log, and may not have noticed the exit.
        sleep(Duration::from_millis(500));
        let containers = self.live.cri.static_pod(component, &self.live.identity.name)?;
        match containers.iter().find(|container| container.has_exited()).or(containers.first()) {
            Some(container) => Ok(self.live.cri.details(container)?.error_line()),
            None => bail!("its container is gone"),
        }
    }
}

impl Host for LiveHost<'_> {
    fn set_sysctl(&mut self, name: &str, value: &str) -> Result<()> {
        sysctl::write(name, value)
    }

    fn reload_units(&mut self) -> Result<()> {
        systemd::systemctl(&["daemon-reload"]).map(drop)
    }

    fn is_outdated(&mut self, unit: &str) -> bool {
        let is = |name, value| systemd::property(unit, name).is_ok_and(|found| found == value);
        !(is("LoadState", "loaded") && is("NeedDaemonReload", "no"))
    }

    fn restart_unit(&mut self, reader: &Reader, work: &Work) -> Result<()> {
        let unit = reader.unit().unwrap_or_default();
        let (disk, run_job) = (Tree::node(), |verb| systemd::run_job(verb, unit, time_limit(work)));
        self.live.forget();
        self.restarted.remove(reader);
        let wanted = state::load::<Applied>(&disk).is_ok_and(|applied| applied.bundle.is_read_by(reader));
        // This fails for a unit that is not loaded, which has no failures to forget.
        let _ = systemd::systemctl(&["reset-failed", "--", unit]);
        if !wanted && matches!(reader, Reader::Unit(_)) {
            // Its last file has left the spec, and may have been the unit itself.
            return match (&*systemd::property(unit, "LoadState")?, &*systemd::property(unit, "ActiveState")?) {
                (_, "inactive" | "failed") => Ok(()),
                ("loaded", _) => run_job("try-restart")?,
                _ => run_job("stop")?,
            };
        }
        if *reader == Reader::Kubelet && work.upgrades {
            self.kubelet_is_new = true;
            programs::relabel()?;
        }
        if *reader == Reader::Kubelet && !work.state_files.is_empty() {
            run_job("stop")??;
            work.state_files.iter().try_for_each(|path| disk.remove(path))?;
        }

        let asked = SystemTime::now();
        if let Err(refusal) = run_job("restart")? {
            ensure!(!systemd::log_since(unit, asked).is_empty(), refusal);
            return Err(self.death(reader, asked));
        }
        let running = self.live.process(reader).map_err(|_| self.death(reader, asked))?;
        if *reader == Reader::Kubelet {
            self.earlier_heartbeat = health::stored_heartbeat(self.live);
        }
        let started = self.wait(work, &format!("{reader} did not start"), |host| {
            host.ensure_alive(reader, running)?;
            Ok(match reader {
                Reader::Kubelet => health::kubelet_started(running),
                Reader::Containerd => health::containerd_started(host.live, work.before.had_network),
                _ => Ok(()),
            })
        });
        let stops_pods = !work.upgrades && work.restarts.iter().any(|reader| reader.unit().is_none());
        if *reader == Reader::Kubelet && stops_pods && started.is_ok() {
            await_volumes_of_pods(unit, asked, running);
        }
        self.started = Instant::now();
        // containerd runs on when its CRI plugin rejects the configuration.
        match started {
            Err(error) if running.is_alive() => {
                Err(anyhow!("{error:#}; it logged: {}", without_secrets(systemd::error_since(unit, asked))))
            }
            other => other.map(|()| self.restarted.insert(reader.clone(), running)).map(drop),
        }
    }

    fn await_exit(&mut self, component: Component, work: &Work) -> Result<()> {
        let reader = Reader::StaticPod(component);
        self.restarted.remove(&reader);
        let pods = pods_with_a_cgroup(self.live, component);
        self.wait(work, &format!("{reader} did not stop"), |host| {
            let containers = host.live.cri.static_pod(component, &host.live.identity.name);
            Ok(containers.and_then(|containers| {
                let running = containers.iter().filter(|container| container.is_running());
                running.filter(|_| work.upgrades && host.kubelet_is_new).try_for_each(|it| host.live.cri.stop(it))?;
                ensure!(containers.iter().all(|container| container.has_exited()), "its container still runs");
                Ok(())
            }))
        })?;
        // A pod that keeps crashing can start once more, and that exit would be taken for its successor's.
        let at_latest = Instant::now() + Duration::from_secs(if self.kubelet_is_new { 0 } else { 10 });
        while Instant::now() < at_latest
            && self.live.cri.has_sandbox(component, &self.live.identity.name).unwrap_or(false)
        {
            sleep(POLL);
        }
        let _ = self.live.cri.forget_exits(component, &self.live.identity.name);
        // Given a pod's successor before it has cleaned up, the kubelet backs off for 10 s.
        let at_latest = Instant::now() + Duration::from_secs(2);
        while Instant::now() < at_latest && (pods.is_empty() || pods.iter().any(|uid| has_cgroup(uid))) {
            sleep(POLL);
        }
        // Its sweep for orphans takes the folder too, and can be one poll of 300 ms ahead of that clean-up.
        let was_swept = pods.iter().any(|uid| !Path::new(&format!("{KUBELET_ROOT}/pods/{uid}")).exists());
        sleep(Duration::from_millis(if was_swept { 600 } else { 120 }));
        self.pod_exited = SystemTime::now();
        Ok(())
    }

    fn await_start(&mut self, component: Component, work: &Work) -> Result<()> {
        let reader = Reader::StaticPod(component);
        let since = self.pod_exited;
        let appeared = self.wait(work, &format!("{reader} did not start"), |host| {
            let containers = host.live.cri.static_pod(component, &host.live.identity.name).unwrap_or_default();
            if containers.iter().any(|container| container.created() > since && container.has_exited()) {
                return Err(host.death(&reader, since));
            }
            Ok(host.live.process(&reader))
        });
        let running = appeared?;
        self.wait(work, &format!("{reader} did not become ready"), |host| {
            host.ensure_alive(&reader, running)?;
            Ok(health::static_pod_ready(host.live, component))
        })?;
        if matches!(component, Component::Etcd | Component::ApiServer) {
            for component in leader_elected::ALL {
                let _ = self.live.cri.forget_exits(component, &self.live.identity.name);
            }
        }
        self.restarted.insert(reader, running);
        self.started = Instant::now();
        Ok(())
    }

    fn await_leader_elected(&mut self, work: &Work) -> Result<()> {
        let Some(&api_server) = self.restarted.get(&Reader::StaticPod(Component::ApiServer)) else { return Ok(()) };
        for pod in work.before.elected.clone() {
            let what = format!("{} did not come back after the API server", pod.program());
            self.wait(work, &what, |host| Ok(leader_elected::came_through(host.live, pod, api_server)))?;
        }
        Ok(())
    }

    fn pass_gates(&mut self, work: &Work) -> Result<()> {
        self.gatekeeper.take().map_or(Ok(()), |gatekeeper| gatekeeper.admit(self, work))
    }

    fn is_in_boot(&mut self, id: &str) -> bool {
        systemd::boot_id().is_ok_and(|now| now == id)
    }

    fn reboot(&mut self, work: &Work) -> Result<()> {
        self.ask_for_reboot(work)
    }

    fn await_boot(&mut self, work: &Work) -> Result<()> {
        self.await_all_readers(work)
    }

    fn prove(&mut self, work: &Work) -> Result<()> {
        self.prove_and_watch(work)
    }
}

/// Why a static pod does not serve, in its own words if it has exited.
pub fn trouble_with(live: &mut Live, component: Component) -> Option<String> {
    let (reader, unready) = (Reader::StaticPod(component), health::static_pod_ready(live, component).err()?);
    Some(match live.process(&reader) {
        Ok(_) => format!("{reader} is not ready: {unready}"),
        Err(_) => LiveHost::new(live).death(&reader, SystemTime::now()).to_string(),
    })
}

/// For one wait. The rest of the node's time is for its other readers, and for going back.
pub fn time_limit(work: &Work) -> Duration {
    Duration::from_secs((work.timeout_seconds / 3).max(45))
}

/// A new kubelet that loses a pod's manifest before it has listed the pod's volumes waits two minutes for them.
/// Without an API it lists them too, but does not say so.
fn await_volumes_of_pods(unit: &str, since: SystemTime, kubelet: Running) {
    let has_listed = || systemd::log_since(unit, since).contains("Finished populating initial desired state of world");
    let at_latest = Instant::now() + Duration::from_secs(10);
    while Instant::now() < at_latest && kubelet.is_alive() && !has_listed() {
        sleep(POLL * 5);
    }
}

/// Removing its cgroup is the last of the kubelet's work on a pod that has stopped.
fn has_cgroup(pod_uid: &str) -> bool {
    Path::new(&format!("/run/systemd/transient/kubepods-burstable-pod{pod_uid}.slice")).exists()
}

fn pods_with_a_cgroup(live: &Live, component: Component) -> Vec<String> {
    let containers = live.cri.static_pod(component, &live.identity.name).unwrap_or_default();
    let uids = containers.into_iter().filter_map(|mut container| container.labels.remove("io.kubernetes.pod.uid"));
    uids.filter(|uid| has_cgroup(uid)).collect()
}

impl Live {
    /// A change that was undone is an error too.
    pub fn carry_out(&mut self, mut plan: Plan) -> Result<()> {
        plan.work.before = Baseline::measure(self);
        match change::execute(&plan, &Tree::node(), &mut LiveHost::new(self))? {
            Some(failure) => bail!(failure.reason),
            None => Ok(()),
        }
    }

    pub fn finish_interrupted_change(&mut self) -> Result<()> {
        let disk = Tree::node();
        if let Some(transaction) = change::interrupted(&disk)? {
            transaction.finish(&mut LiveHost::resuming(self))?;
        }
        Ok(())
    }
}
