//! Watches this node's own Node, and nothing else.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{Annotation, Order, jitter};
use kubeplumb_node::live::api_client;
use kubeplumb_protocol::Identity;
use tokio::runtime::Handle;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep, timeout};

use crate::runtime::log_once;

const TIMEOUT: Duration = Duration::from_secs(30);

/// Subscribe to read it.
pub fn start(runtime: &Handle, identity: &Identity, kubeconfig: &str) -> Sender<Option<Node>> {
    let feed = Sender::new(None);
    let sender = feed.clone();
    let (Identity { name, group, .. }, kubeconfig) = (identity.clone(), kubeconfig.to_owned());
    runtime.spawn(async move {
        let mut last_error = String::new();
        let (mut last_read, mut nodes) = (Instant::now(), 0);
        loop {
            let Err(error) = follow(&name, &kubeconfig, &sender).await;
            log_once(&mut last_error, &error);
            // What was last seen is no evidence of what is.
            if let Some(node) = sender.send_replace(None) {
                last_read = Instant::now();
                // The control plane's few do not queue with the rest: a rollout waits for them.
                nodes = Order::on(&node).filter(|_| group != CONTROL_PLANE).unwrap_or_default().nodes;
            }
            sleep(jitter::pause(nodes, last_read.elapsed(), &mut fastrand::Rng::new())).await;
        }
    });
    feed
}

/// kube's own watcher comes back at once when a server that is stopping ends its watch, and so would every node.
async fn follow(name: &str, kubeconfig: &str, sender: &Sender<Option<Node>>) -> Result<Infallible> {
    let api = Api::<Node>::all(api_client(kubeconfig).await?);
    let only = format!("metadata.name={name}");
    loop {
        let mut listed = timeout(TIMEOUT, api.list(&ListParams::default().fields(&only))).await??;
        sender.send_replace(listed.items.pop().map(without_bulk));

        let (began, seconds) = (Instant::now(), fastrand::u32(200..290));
        let watch = async {
            let terms = WatchParams::default().fields(&only).timeout(seconds).disable_bookmarks();
            let mut events = pin!(api.watch(&terms, &listed.metadata.resource_version.unwrap_or_default()).await?);
            while let Some(event) = events.try_next().await? {
                match event {
                    WatchEvent::Added(node) | WatchEvent::Modified(node) => {
                        sender.send_replace(Some(without_bulk(node)))
                    }
                    WatchEvent::Deleted(_) => sender.send_replace(None),
                    WatchEvent::Bookmark(_) => continue,
                    WatchEvent::Error(status) => bail!("the watch has failed: {}", status.message),
                };
            }
            Ok(())
        };
        let asked = Duration::from_secs(seconds.into());
        timeout(asked + TIMEOUT, watch).await??;
        ensure!(began.elapsed() + TIMEOUT > asked, "the API server has ended the watch");
    }
}

fn without_bulk(mut node: Node) -> Node {
    node.metadata.managed_fields = None;
    node.status.iter_mut().for_each(|status| status.images = None);
    node
}
