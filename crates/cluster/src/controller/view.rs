//! The Nodes and the newest release, kept fresh by watches. After an error the controller lists anew.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, ResourceExt};

use crate::names::{GROUP_LABEL, HEAD};
use crate::{Member, Signed, store};

enum Update {
    Node(Box<Event<Node>>),
    Head(Box<Event<ConfigMap>>),
}

pub struct View {
    pub nodes: BTreeMap<String, Member>,
    pub head: Option<Signed>,
    updates: BoxStream<'static, watcher::Result<Update>>,
    unlisted: usize,
}

impl View {
    pub async fn list(client: &Client) -> Result<Self> {
        let nodes = watcher(Api::all(client.clone()), watcher::Config::default().labels(GROUP_LABEL));
        let only_head = watcher::Config::default().fields(&format!("metadata.name={HEAD}"));
        let head = watcher(store::config_maps(client), only_head);
        let updates = stream::select(
            nodes.map_ok(|event| Update::Node(event.into())),
            head.map_ok(|event| Update::Head(event.into())),
        );
        let mut view = Self { nodes: BTreeMap::new(), head: None, updates: updates.boxed(), unlisted: 2 };
        while view.unlisted > 0 {
            let update = view.updates.next().await;
            view.take(update)?;
        }
        Ok(view)
    }

    /// Waits for an update, then takes all that have arrived.
    pub async fn follow(&mut self, patience: Duration) -> Result<()> {
        let mut next = tokio::time::timeout(patience, self.updates.next()).await.ok();
        while let Some(update) = next {
            self.take(update)?;
            next = self.updates.next().now_or_never();
        }
        Ok(())
    }

    fn take(&mut self, update: Option<watcher::Result<Update>>) -> Result<()> {
        match update.context("a watch has ended")?? {
            Update::Node(event) => match *event {
                Event::Apply(node) | Event::InitApply(node) => {
                    self.nodes.extend(Member::of(&node).map(|member| (node.name_any(), member)));
                }
                Event::Delete(node) => drop(self.nodes.remove(&node.name_any())),
                Event::InitDone => self.unlisted -= 1,
                Event::Init => {}
            },
            Update::Head(event) => match *event {
                Event::Apply(map) | Event::InitApply(map) => {
                    self.head = Some(store::signed_in(&map).unwrap_or_default())
                }
                Event::Delete(_) => self.head = None,
                Event::InitDone => self.unlisted -= 1,
                Event::Init => {}
            },
        }
        Ok(())
    }
}
