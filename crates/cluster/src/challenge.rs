//! Asks agents to observe everything afresh. A report that was already there proves nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, sleep, timeout_at};

use crate::names::GROUP_LABEL;
use crate::slim::SlimNode;
use crate::{Annotation, Challenge, Proof, crowd, random_hex};

/// The least. Where there are many nodes, they may still be returning after an outage.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// Leaves out the nodes that do not answer in time.
pub async fn ask(client: &Client, nodes: &BTreeSet<String>) -> Result<BTreeMap<String, Proof>> {
    let challenge = Challenge { nonce: random_hex(16)? };
    let posts = stream::iter(nodes).map(|node| challenge.post(client, node)).buffer_unordered(32);
    posts.try_collect::<()>().await?;

    let mut proofs = BTreeMap::new();
    let api = Api::<SlimNode>::all(client.clone());
    let mut updates = pin!(watcher(api, watcher::Config::default().labels(GROUP_LABEL)).applied_objects());
    let mut deadline = Instant::now() + PATIENCE + crowd::spread(nodes.len());
    while proofs.len() < nodes.len() && Instant::now() < deadline {
        let Ok(Some(node)) = timeout_at(deadline, updates.next()).await else { break };
        // An API server may be restarting.
        let Ok(SlimNode(node)) = node else {
            sleep(Duration::from_millis(500)).await;
            continue;
        };
        // This was read after our challenge was written, so the challenge on it is ours or a later one.
        if let Some((asked, proof)) = Challenge::on(&node).zip(Proof::on(&node))
            && proof.nonce == asked.nonce
            && nodes.contains(&node.name_any())
            && proofs.insert(node.name_any(), proof).is_none()
        {
            deadline = deadline.max(Instant::now() + Duration::from_secs(2));
        }
    }
    Ok(proofs)
}
