//! Asks agents to observe everything afresh. A report that was already there proves nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, ResourceExt};
use kubeplumb_protocol::random_hex;
use tokio::time::{Instant, sleep, timeout_at};

use crate::names::GROUP_LABEL;
use crate::slim::SlimNode;
use crate::{Annotation, Challenge, Proof, jitter};

/// The least. Where there are many nodes, they may still be returning after an outage.
pub const TIMEOUT: Duration = Duration::from_secs(10);

/// Leaves out the nodes that do not answer in time, and without waiting those whose Node is deleted.
pub async fn ask(client: &Client, nodes: &BTreeSet<String>, trial: bool) -> Result<BTreeMap<String, Proof>> {
    let challenge = Challenge { nonce: random_hex(16)?, trial };
    let posts = stream::iter(nodes).map(|node| challenge.post(client, node)).buffer_unordered(32);
    let posts = posts.map(|posted| match posted {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => other,
    });
    posts.try_collect::<()>().await?;

    let (mut awaited, mut challenged, mut proofs) = (nodes.clone(), BTreeSet::new(), BTreeMap::new());
    let api = Api::<SlimNode>::all(client.clone());
    let mut events = pin!(watcher(api, watcher::Config::default().labels(GROUP_LABEL)));
    let mut deadline = Instant::now() + TIMEOUT + jitter::spread(nodes.len());
    while !awaited.is_empty() && Instant::now() < deadline {
        let Ok(Some(event)) = timeout_at(deadline, events.next()).await else { break };
        match event {
            // An API server may be restarting.
            Err(_) => sleep(Duration::from_millis(500)).await,
            Ok(Event::Init) => challenged.clear(),
            // A Node that was deleted before the list is not in it, or has been made anew without a challenge.
            Ok(Event::InitDone) => awaited.retain(|name| challenged.contains(name)),
            Ok(Event::Delete(node)) => {
                awaited.remove(&node.name_any());
                proofs.remove(&node.name_any());
            }
            Ok(Event::InitApply(SlimNode(node)) | Event::Apply(SlimNode(node))) => {
                // This was read after our challenge was written, so the challenge on it is ours or a later one.
                let Some(asked) = Challenge::on(&node) else { continue };
                challenged.insert(node.name_any());
                if let Some(proof) = Proof::on(&node).filter(|proof| proof.nonce == asked.nonce)
                    && nodes.contains(&node.name_any())
                    && proofs.insert(node.name_any(), proof).is_none()
                {
                    awaited.remove(&node.name_any());
                    deadline = deadline.max(Instant::now() + Duration::from_secs(2));
                }
            }
        }
    }
    Ok(proofs)
}
