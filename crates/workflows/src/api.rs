//! The operator's connection to the API, for code that blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use kubeplumb_cluster::{Ledger, Member, Proof, challenge, crowd, members};
use tokio::runtime::Runtime;

const PATIENCE: Duration = Duration::from_secs(90);

pub struct Api {
    client: Client,
    runtime: Runtime,
}

/// The cluster at one moment.
pub struct Snapshot {
    pub members: Vec<Member>,
    pub ledger: Ledger,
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
        Ok(Self { client, runtime })
    }

    pub fn call<T, E: Into<anyhow::Error>>(&self, request: impl AsyncFnOnce(&Client) -> Result<T, E>) -> Result<T> {
        self.call_within(PATIENCE, request)
    }

    fn call_within<T, E: Into<anyhow::Error>>(
        &self,
        patience: Duration,
        request: impl AsyncFnOnce(&Client) -> Result<T, E>,
    ) -> Result<T> {
        let limited = async { tokio::time::timeout(patience, request(&self.client)).await };
        self.runtime.block_on(limited).context("the API did not answer")?.map_err(|error| readable(error.into()))
    }

    /// For what is safe to repeat, while an API server may be restarting.
    pub fn persist<T, E: Into<anyhow::Error>>(&self, request: impl AsyncFn(&Client) -> Result<T, E>) -> Result<T> {
        retry(Duration::from_secs(120), || self.call(&request))
    }

    /// Believes the signers that the control plane's nodes have pinned.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let read = async |client: &Client| {
            let members = members(client).await.context("cannot reach the cluster's API")?;
            let control_plane = members.iter().filter(|member| member.is_control_plane());
            let pinned = control_plane
                .filter_map(|member| Some((&member.report.as_ref()?.trust, member.ready)))
                .max_by_key(|(trust, ready)| (trust.sequence, *ready))
                .context("no control-plane node has a report from kubeplumb's agent; `kubeplumb apply --adopt` takes over a kubeadm cluster")?;
            anyhow::Ok(Snapshot { ledger: Ledger::read(client, pinned.0).await?, members })
        };
        self.call(read)
    }

    pub fn challenge<'a>(&self, nodes: impl IntoIterator<Item = &'a Member>) -> Result<BTreeMap<String, Proof>> {
        let with_agent = nodes.into_iter().filter(|member| member.report.is_some());
        let names: BTreeSet<String> = with_agent.map(|member| member.name.clone()).collect();
        self.call_within(PATIENCE + crowd::exchange(names.len()), async |client| challenge::ask(client, &names).await)
    }
}

/// kube prints a refusal as its whole Status object.
pub fn readable(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => anyhow!("the API refused a request: {}", status.message),
        _ => error,
    }
}

/// Between two looks at something that has been awaited since then. It is short at first, so that little time is lost.
pub fn pause(since: Instant) -> Duration {
    (since.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_millis(250))
}

pub fn retry<T>(patience: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    loop {
        match attempt() {
            Err(_) if began.elapsed() < patience => sleep(pause(began)),
            outcome => return outcome,
        }
    }
}
