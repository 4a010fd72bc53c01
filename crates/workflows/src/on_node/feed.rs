//! Watches this node's own Node, and nothing else.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::runtime::watcher::watch_object;
use kubeplumb_bundle::paths::KUBELET_KUBECONFIG;
use kubeplumb_node::live::{NodeFeed, api_client};
use tokio::runtime::Handle;
use tokio::sync::watch::{Sender, channel};
use tokio::time::{Instant, sleep};

pub fn start(runtime: &Handle, name: String) -> NodeFeed {
    let (sender, feed) = channel(None);
    runtime.spawn(async move {
        let mut last_error = String::new();
        let mut last_read = Instant::now();
        loop {
            let Err(error) = follow(&name, &sender).await;
            super::log_once(&mut last_error, &error);
            // What was last seen is no evidence of what is.
            if sender.send_replace(None).is_some() {
                last_read = Instant::now();
            }
            // Longer as the outage lasts, and at random, so that agents do not all return at once.
            let longest = (last_read.elapsed() / 10).clamp(Duration::from_secs(1), Duration::from_secs(10));
            sleep(longest.mul_f64(0.25 + 0.75 * fastrand::f64())).await;
        }
    });
    feed
}

async fn follow(name: &str, sender: &Sender<Option<Node>>) -> Result<Infallible> {
    let mut updates = pin!(watch_object(Api::<Node>::all(api_client(KUBELET_KUBECONFIG).await?), name));
    while let Some(node) = updates.try_next().await? {
        sender.send_replace(node);
    }
    bail!("the watch has ended")
}
