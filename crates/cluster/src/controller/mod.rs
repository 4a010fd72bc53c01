//! Paces rollouts, and keeps Nodes' labels and taints in step. It cannot author a release.

mod leader;
mod pass;
mod view;

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use kube::{Client, Config};
use tokio::time::{sleep, timeout};

use crate::Trust;

/// What the controller needs from the node that it runs on.
#[derive(Clone, Copy)]
pub struct Home {
    pub trust: fn() -> Result<Trust>,
    /// Brings kubeadm's own objects to a Kubernetes version. It blocks.
    pub upgrade_add_ons: fn(&str) -> Result<()>,
}

/// Runs until an error, after which the caller starts it again with new credentials.
pub async fn run(config: Config, name: &str, home: Home) -> Result<Infallible> {
    let client = Client::try_from(config.clone())?;
    let mut lease = leader::Lease::new(&client, name);
    lease.acquire().await?;
    tracing::info!("leading");
    tokio::select! {
        lost = lease.keep() => lost,
        failed = lead(client, config, name, home) => failed,
    }
}

async fn lead(client: Client, config: Config, name: &str, home: Home) -> Result<Infallible> {
    // The rollout is read first, so that no Node is seen as it was before the rollout was written.
    let mut controller = pass::Controller::resume(client.clone(), config, name, home).await?;
    let mut view = view::View::list(&client).await?;
    loop {
        timeout(Duration::from_secs(120), controller.pass(&view)).await??;
        // Lets a burst of updates arrive as one.
        sleep(Duration::from_millis(20)).await;
        view.follow(Duration::from_secs(if controller.is_busy() { 1 } else { 5 })).await?;
    }
}
