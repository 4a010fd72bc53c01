//! Paces rollouts, and keeps Nodes' labels and taints in step. It cannot author a release.

mod cloud;
mod leader;
mod metrics;
mod pass;
mod serving;
mod trials;

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use kube::{Client, Config};
use kubeplumb_protocol::Trust;
use tokio::time::timeout;

use crate::names::HEAD;
use crate::{NodeInfo, View};

pub use metrics::Metrics;

const FIRST_RETRY: Duration = Duration::from_millis(50);

/// What the controller needs from the node that it runs on.
#[derive(Clone, Copy)]
pub struct Home {
    pub trust: fn() -> Result<Trust>,
    pub is_on_a_cloud: bool,
    pub ask_the_cloud: crate::admission::AskTheCloud,
    /// Brings kubeadm's own objects to a Kubernetes version. It blocks.
    pub upgrade_add_ons: fn(&str) -> Result<()>,
}

/// Runs until an error, after which the caller starts it again with new credentials.
pub async fn run(config: Config, name: &str, home: Home, metrics: &Metrics) -> Result<Infallible> {
    let client = Client::try_from(config.clone())?;
    let for_requests = client.clone();
    let mut lease = leader::Lease::new(&client, name);
    lease.acquire().await?;
    tracing::info!("leading");
    let ended = tokio::select! {
        lost = lease.keep() => lost,
        failed = cloud::serve(&for_requests, home), if home.is_on_a_cloud => failed,
        failed = serving::approve(&for_requests, home) => failed,
        failed = lead(client, config, name, home, metrics) => failed,
    };
    metrics.clear();
    ended
}

async fn lead(client: Client, config: Config, name: &str, home: Home, metrics: &Metrics) -> Result<Infallible> {
    // The rollout is read first, so that no Node is seen as it was before the rollout was written.
    let mut controller = pass::Controller::resume(client.clone(), config.clone(), name, home).await?;
    let mut view = View::list(&client, HEAD).await?;
    let mut trials = trials::Trials::resume(client, config, &view).await?;
    let mut retry = FIRST_RETRY;
    loop {
        trials.serve(&view, controller.rollout());
        let patched = timeout(Duration::from_secs(120), controller.pass(&view)).await??;
        // Without them the next pass could send the same patches again.
        patched.nodes.iter().for_each(|node| _ = view.put(node));
        metrics.set(controller.rollout(), &view.nodes);
        let time_limit = match controller.is_busy() {
            _ if !patched.nodes.is_empty() => Duration::ZERO,
            _ if patched.was_overtaken => retry,
            true => Duration::from_secs(1),
            false => Duration::from_secs(5),
        };
        view.follow(time_limit).await?;
        // It grows, in case the watch has stalled.
        retry = if patched.was_overtaken { (retry * 2).min(Duration::from_secs(1)) } else { FIRST_RETRY };
    }
}

/// A client of that control-plane node's own API server.
fn api_server_of(node: &NodeInfo, config: &Config) -> Option<Client> {
    let mut config = config.clone();
    config.cluster_url = format!("https://{}:6443", node.address.as_ref()?).parse().ok()?;
    Client::try_from(config).ok()
}
