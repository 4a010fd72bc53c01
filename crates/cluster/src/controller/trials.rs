//! Keeps a trial pod for each agent that asks for one, for as long as it asks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kube::{Client, Config};
use kubeplumb_protocol::TrialOutcome;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::rollout::Rollout;
use crate::trial::maker::{Maker, Order};
use crate::trial::{LABEL, TrialRequest, lead};
use crate::{NodeInfo, View};

/// An agent that asks for longer than this has died.
const LONGEST: Duration = Duration::from_mins(10);

pub struct Trials {
    maker: Arc<Maker>,
    config: Config,
    /// By node. Dropping the sender ends the node's task.
    wanted: BTreeMap<String, watch::Sender<Option<Arc<Order>>>>,
    tasks: JoinSet<()>,
}

impl Trials {
    /// Removes what the last leader left of trials that have ended.
    pub async fn resume(client: Client, config: Config, view: &View) -> Result<Self> {
        let open = view.nodes.values().filter_map(|node| Some(node.trial_request.as_ref()?.name(&node.name)));
        let open: Vec<String> = open.chain(["none".into()]).collect();
        let ended = format!("{LABEL},{LABEL} notin ({})", open.join(","));
        lead::sweep_policies(client.clone(), ended.clone());
        let maker = Maker::new(client);
        // Rollouts must go on even where this is refused, since one may be the cure.
        if let Err(error) = maker.remove_all(&ended).await {
            tracing::warn!("cannot remove old trial pods: {error}");
        }
        Ok(Self { maker: Arc::new(maker), config, wanted: BTreeMap::new(), tasks: JoinSet::new() })
    }

    pub fn serve(&mut self, view: &View, rollout: &Rollout) {
        while self.tasks.try_join_next().is_some() {}
        self.wanted.retain(|name, _| view.nodes.contains_key(name));
        for node in view.nodes.values() {
            let served = self.wanted.get(&node.name).and_then(|sender| sender.borrow().clone());
            if served.as_ref().map(|order| &order.request) == node.trial_request.as_ref() {
                continue;
            }
            let order = node.trial_request.clone().map(|request| Arc::new(self.order(node, request, view, rollout)));
            let sender = self.wanted.entry(node.name.clone()).or_insert_with(|| {
                let (sender, orders) = watch::channel(None);
                self.tasks.spawn(serve_node(self.maker.clone(), orders));
                sender
            });
            sender.send_replace(order);
        }
    }

    fn order(&self, node: &NodeInfo, request: TrialRequest, view: &View, rollout: &Rollout) -> Order {
        let neighbour = |other: &NodeInfo| {
            let last = other.report.as_ref()?.trial.as_ref()?;
            let is_sound = other.ready && last.outcome == TrialOutcome::Passed;
            let is_free = other.name != node.name && !rollout.slots.contains_key(&other.name);
            let image = other.report.as_ref().filter(|_| is_sound && is_free)?.sandbox_image.clone()?;
            Some((other.name.clone(), image))
        };
        let has_rivals = |_: &_| view.nodes.values().any(|other| other.is_control_plane() && other.name != node.name);
        Order {
            node: node.name.clone(),
            lead: request.lead.clone().filter(|_| node.is_control_plane()).filter(has_rivals),
            request,
            api_server: node.is_control_plane().then(|| super::api_server_of(node, &self.config)).flatten(),
            neighbour: view.nodes.values().find_map(neighbour),
            has_peer_pod: false.into(),
            available: rollout.slots.get(&node.name).map(|slot| slot.available.clone()).unwrap_or_default(),
        }
    }
}

/// One trial is removed before the node's next is made, so that their answers cannot cross.
async fn serve_node(maker: Arc<Maker>, mut orders: watch::Receiver<Option<Arc<Order>>>) {
    while orders.changed().await.is_ok() {
        let Some(order) = orders.borrow_and_update().clone() else { continue };
        let mut successors = orders.clone();
        let make = async {
            while maker.make(&order).await.is_err() {
                sleep(Duration::from_secs(1)).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            () = make => {}
            _ = timeout(LONGEST, successors.changed()) => {}
        }
        for _ in 0..5 {
            match maker.remove(&order).await {
                Ok(()) => break,
                Err(error) => tracing::warn!("cannot remove the trial pod of {}: {error}", order.node),
            }
            sleep(Duration::from_secs(1)).await;
        }
    }
}
