//! The Nodes and one ConfigMap, kept fresh by watches. After an error, list anew.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, timeout_at};

use crate::names::GROUP_LABEL;
use crate::slim::SlimNode;
use crate::{NodeInfo, store};

enum Update {
    Node(Box<Event<SlimNode>>),
    Map(Box<Event<ConfigMap>>),
}

pub struct View {
    pub nodes: BTreeMap<String, NodeInfo>,
    pub map: Option<ConfigMap>,
    updates: BoxStream<'static, watcher::Result<Update>>,
    unlisted: usize,
}

impl View {
    pub async fn list(client: &Client, config_map: &str) -> Result<Self> {
        let nodes = watcher(Api::all(client.clone()), watcher::Config::default().labels(GROUP_LABEL));
        let only_one = watcher::Config::default().fields(&format!("metadata.name={config_map}"));
        let map = watcher(store::config_maps(client), only_one);
        let updates = stream::select(
            nodes.map_ok(|event| Update::Node(event.into())),
            map.map_ok(|event| Update::Map(event.into())),
        );
        let mut view = Self { nodes: BTreeMap::new(), map: None, updates: updates.boxed(), unlisted: 2 };
        while view.unlisted > 0 {
            let update = view.updates.next().await;
            view.take(update)?;
        }
        Ok(view)
    }

    /// Waits for a change, then takes those that follow it closely. A kubelet's heartbeat is none.
    pub async fn follow(&mut self, time_limit: Duration) -> Result<()> {
        let deadline = Instant::now() + time_limit;
        while let Ok(update) = timeout_at(deadline, self.updates.next()).await {
            if self.take(update)? || Instant::now() >= deadline {
                // The caller goes through every node, so the more there are, the more it is given at once.
                let rest = Duration::from_micros(20 * self.nodes.len() as u64).max(Duration::from_millis(3));
                let end = Instant::now() + rest;
                while let Ok(update) = timeout_at(end, self.updates.next()).await {
                    self.take(update)?;
                }
                break;
            }
        }
        Ok(())
    }

    /// Returns whether it is news. A write's own answer may be taken before the watch has caught up with it.
    pub(crate) fn put(&mut self, node: &Node) -> bool {
        let Some(member) = NodeInfo::of(node) else { return false };
        let Some(known) = self.nodes.get_mut(&member.name) else {
            return self.nodes.insert(member.name.clone(), member).is_none();
        };
        let version = |member: &NodeInfo| member.resource_version.as_ref()?.parse::<u64>().ok();
        if version(&member).zip(version(known)).is_some_and(|(offered, known)| offered < known) {
            return false;
        }
        known.resource_version.clone_from(&member.resource_version);
        let is_news = *known != member;
        *known = member;
        is_news
    }

    fn take(&mut self, update: Option<watcher::Result<Update>>) -> Result<bool> {
        match update.context("a watch has ended")?? {
            Update::Node(event) => match *event {
                Event::Apply(node) | Event::InitApply(node) => return Ok(self.put(&node.0)),
                Event::Delete(node) => drop(self.nodes.remove(&node.name_any())),
                Event::InitDone => self.unlisted -= 1,
                Event::Init => {}
            },
            Update::Map(event) => match *event {
                Event::Apply(map) | Event::InitApply(map) => self.map = Some(map),
                Event::Delete(_) => self.map = None,
                Event::InitDone => self.unlisted -= 1,
                Event::Init => {}
            },
        }
        Ok(true)
    }
}
