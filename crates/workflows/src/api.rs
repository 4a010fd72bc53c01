//! The operator's connection to the API, for code that blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use backon::BlockingRetryable;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use kubeplumb_cluster::backoff::pauses;
use kubeplumb_cluster::failure::{Failure, readable};
use kubeplumb_cluster::{NodeInfo, Proof, ReleaseHistory, challenge, jitter, list_nodes};
use kubeplumb_plan::Snapshot;
use tokio::runtime::Runtime;

/// For a machine that has only just booted or joined.
pub const STARTUP: Duration = Duration::from_secs(180);
const TIMEOUT: Duration = Duration::from_secs(90);
const RETRY_TIMEOUT: Duration = Duration::from_secs(120);
/// How long an API server that has just started may deny what it will allow.
const WARM_UP: Duration = Duration::from_secs(30);

pub struct Api {
    client: Client,
    runtime: Runtime,
    seen: Mutex<Seen>,
}

/// What earlier requests tell of when an API server started.
#[derive(Clone, Copy, Default)]
struct Seen {
    success: bool,
    last_outage: Option<Instant>,
}

impl Api {
    pub fn new(kubeconfig: Kubeconfig) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let client = runtime.block_on(async {
            let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
            config.connect_timeout = Some(Duration::from_secs(5));
            // It would retry an eviction that a budget refuses.
            config.default_retry = false;
            if matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost")) {
                config.proxy_url = None;
            }
            anyhow::Ok(Client::try_from(config)?)
        })?;
        Ok(Self { client, runtime, seen: Mutex::default() })
    }

    pub fn call<T, E: Into<anyhow::Error>>(&self, request: impl AsyncFnOnce(&Client) -> Result<T, E>) -> Result<T> {
        self.call_within(TIMEOUT, request)
    }

    /// For work that keeps its own time limits.
    pub fn run<T>(&self, work: impl AsyncFnOnce(&Client) -> T) -> T {
        self.runtime.block_on(work(&self.client))
    }

    fn call_within<T, E: Into<anyhow::Error>>(
        &self,
        time_limit: Duration,
        request: impl AsyncFnOnce(&Client) -> Result<T, E>,
    ) -> Result<T> {
        let limited = async { tokio::time::timeout(time_limit, request(&self.client)).await };
        let answer = self.runtime.block_on(limited).context("the API did not answer");
        let outcome = answer.and_then(|answer| answer.map_err(|error| readable(error.into())));
        let mut seen = self.seen.lock().expect("no holder panics");
        seen.success |= outcome.is_ok();
        if outcome.as_ref().is_err_and(|error| Failure::of(error) == Failure::Outage) {
            seen.last_outage = Some(Instant::now());
        }
        outcome
    }

    /// For what is safe to repeat. Fails at once on a refusal that waiting cannot mend.
    pub fn retry<T, E: Into<anyhow::Error>>(&self, request: impl AsyncFn(&Client) -> Result<T, E>) -> Result<T> {
        self.retry_saying(request, |line| eprintln!("{line}"))
    }

    fn retry_saying<T, E: Into<anyhow::Error>>(
        &self,
        request: impl AsyncFn(&Client) -> Result<T, E>,
        mut say: impl FnMut(String),
    ) -> Result<T> {
        let (began, mut said) = (Instant::now(), BTreeSet::new());
        let may_pass = |error: &anyhow::Error| match Failure::of(error) {
            Failure::Lasting => false,
            Failure::Denied => self.may_be_warming_up(began),
            _ => true,
        };
        let announce = |error: &anyhow::Error, _| {
            if said.insert(Failure::of(error)) {
                say(format!("warning: trying again for up to {} s: {error:#}", RETRY_TIMEOUT.as_secs()));
            }
        };
        (|| self.call(&request)).retry(pauses(RETRY_TIMEOUT)).sleep(sleep).when(may_pass).notify(announce).call()
    }

    /// A connection that has had no success yet may lead to an API server that kubeadm has only just started.
    fn may_be_warming_up(&self, first_attempt: Instant) -> bool {
        let Seen { success, last_outage } = *self.seen.lock().expect("no holder panics");
        last_outage.max((!success).then_some(first_attempt)).is_some_and(|start| start.elapsed() < WARM_UP)
    }

    /// Believes the signers that the control plane's nodes have pinned.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let read = async |client: &Client| {
            let nodes = list_nodes(client).await.context("cannot reach the cluster's API")?;
            let control_plane = nodes.iter().filter(|node| node.is_control_plane());
            if let Some(NodeInfo { name, .. }) = control_plane.clone().find(|node| node.is_too_new) {
                anyhow::bail!(kubeplumb_cluster::NeedsNewer(format!("the report of {name}")));
            }
            let pinned = control_plane
                .filter_map(|node| Some((&node.report.as_ref()?.trust, node.ready)))
                .max_by_key(|(trust, ready)| (trust.sequence, *ready))
                .context("no control-plane node has a report from kubeplumb's agent; `kubeplumb apply --adopt` takes over a kubeadm cluster")?;
            anyhow::Ok(Snapshot { history: ReleaseHistory::read(client, pinned.0).await?, nodes })
        };
        self.call(read)
    }

    pub fn challenge<'a>(&self, nodes: impl IntoIterator<Item = &'a NodeInfo>) -> Result<BTreeMap<String, Proof>> {
        self.challenge_with(nodes, false)
    }

    /// With `trial`, each agent also begins a new trial before it answers.
    pub fn challenge_with<'a>(
        &self,
        nodes: impl IntoIterator<Item = &'a NodeInfo>,
        trial: bool,
    ) -> Result<BTreeMap<String, Proof>> {
        let with_agent = nodes.into_iter().filter(|node| node.report.is_some());
        let names: BTreeSet<String> = with_agent.map(|node| node.name.clone()).collect();
        self.call_within(TIMEOUT + jitter::exchange(names.len()), async |client| {
            challenge::ask(client, &names, trial).await
        })
    }
}

#[cfg(test)]
pub mod fake;
#[cfg(test)]
mod tests;
