//! Makes one trial's pods, tells the agent of them, and removes them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::from_value;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use super::{LABEL, Stage, Surroundings, TrialAnswer, TrialRequest, lead, manifests};
use crate::health::Dns;
use crate::names::NAMESPACE;
use crate::rollout::workloads;
use crate::{Annotation, store};

const POLL: Duration = Duration::from_millis(50);
/// For what is probably just starting: cluster DNS, or a peer.
const START: Duration = Duration::from_secs(8);
/// Nothing listens there.
const PEER_PORT: u16 = 9;

pub struct Order {
    pub node: String,
    pub request: TrialRequest,
    /// The node's own API server, if it has one.
    pub api_server: Option<Client>,
    /// The request's, if the control plane has other nodes.
    pub lead: Option<super::Lead>,
    /// Another node on which pods are known to work, and its sandbox image. The asking node has no say in either.
    pub neighbour: Option<(String, String)>,
    pub has_peer_pod: AtomicBool,
    /// The available pods of each checked workload before the node's turn.
    pub available: BTreeMap<String, u64>,
}

/// Shared by all trials.
pub struct Maker {
    client: Client,
    writes: Semaphore,
    dns: Mutex<Option<(Instant, Dns)>>,
}

impl Maker {
    pub fn new(client: Client) -> Self {
        Self { client, writes: Semaphore::new(32), dns: Mutex::default() }
    }

    pub async fn make(&self, order: &Order) -> Result<()> {
        let stage = match tokio::try_join!(self.place_pod(order), self.surroundings(order)) {
            Ok((pod, surroundings)) => Stage::Made(Surroundings { pod, ..surroundings }),
            Err(error) => Stage::Refused(match error.downcast_ref() {
                Some(kube::Error::Api(status)) => format!("the API did not admit it: {}", status.message),
                _ => error.to_string(),
            }),
        };
        self.answer(order, stage).await
    }

    pub async fn remove(&self, order: &Order) -> Result<()> {
        let _permit = self.writes.acquire().await?;
        let name = order.request.name(&order.node);
        if order.lead.is_some() {
            lead::sweep_policies(self.client.clone(), format!("{LABEL}={name}"));
        }
        if order.api_server.is_some() || order.has_peer_pod.load(Ordering::Relaxed) {
            self.remove_all(&format!("{LABEL}={name}")).await?;
        } else {
            self.api::<Pod>().delete_opt(&name, &DeleteParams::default().grace_period(0)).await?;
        }
        match TrialAnswer::remove(&self.client, &order.node).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            other => Ok(other?),
        }
    }

    /// Owners go first, or they would replace what they own.
    pub async fn remove_all(&self, selector: &str) -> Result<()> {
        let (now, selected) = (DeleteParams::background().grace_period(0), ListParams::default().labels(selector));
        self.api::<Deployment>().delete_collection(&now, &selected).await?;
        self.api::<ReplicaSet>().delete_collection(&now, &selected).await?;
        self.api::<Pod>().delete_collection(&now, &selected).await?;
        self.api::<Service>().delete_collection(&now, &selected).await?;
        self.api::<EndpointSlice>().delete_collection(&now, &selected).await?;
        Ok(())
    }

    async fn answer(&self, order: &Order, stage: Stage) -> Result<()> {
        let _permit = self.writes.acquire().await?;
        Ok(TrialAnswer { nonce: order.request.nonce.clone(), stage }.post(&self.client, &order.node).await?)
    }

    /// Returns its name, or `None` if the scheduler finds the node full.
    async fn place_pod(&self, order @ Order { node, request, .. }: &Order) -> Result<Option<String>> {
        let name = request.name(node);
        let pod: Pod = from_value(manifests::pod(&name, &name, node, &request.image))?;
        let Some(api_server) = &order.api_server else {
            let _permit = self.writes.acquire().await?;
            return store::made(self.api().create(&PostParams::default(), &pod).await).map(|()| Some(name));
        };
        // The controller manager may talk to another API server, and would not pass a refusal on.
        let dry_run = PostParams { dry_run: true, ..PostParams::default() };
        Api::namespaced(api_server.clone(), NAMESPACE).create(&dry_run, &pod).await?;
        if let Some(lead) = &order.lead {
            self.answer(order, Stage::Electing).await?;
            lead.take(&self.client, &name).await?;
            self.answer(order, Stage::Pending("the controller manager made no pod".into())).await?;
        }
        let deployment: Deployment = from_value(manifests::deployment(&name, node, &request.image))?;
        store::made(self.api().create(&PostParams::default(), &deployment).await)?;
        store::made(
            self.api::<Service>().create(&PostParams::default(), &from_value(manifests::service(&name))?).await,
        )?;
        let own = ListParams::default().labels(&format!("{LABEL}={name}"));

        let (began, mut said) = (Instant::now(), String::new());
        loop {
            let pods = self.api::<Pod>().list(&own).await?;
            let awaited = match pods.iter().find(|pod| pod.name_any() != peer_name(&name)) {
                None => "the controller manager made no pod for a Deployment".to_owned(),
                Some(pod) if pod.spec.as_ref().is_some_and(|it| it.node_name.is_some()) => {
                    if !self.api::<EndpointSlice>().list(&own).await?.items.is_empty() {
                        return Ok(Some(pod.name_any()));
                    }
                    "the controller manager made no EndpointSlice for its Service".into()
                }
                Some(pod) => {
                    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
                    match conditions.find_map(|condition| condition.message.as_ref()) {
                        Some(reason) if reason.contains("Too many pods") => return Ok(None),
                        Some(reason) => format!("the scheduler did not place it: {reason}"),
                        None => "the scheduler did not place it".into(),
                    }
                }
            };
            if began.elapsed() > Duration::from_secs(2) && awaited != said {
                self.answer(order, Stage::Pending(awaited.clone())).await?;
                said = awaited;
            }
            sleep((began.elapsed() / 20).clamp(POLL, POLL * 10)).await;
        }
    }

    async fn surroundings(&self, order: &Order) -> Result<Surroundings> {
        let began = Instant::now();
        let mut dns = self.dns().await?;
        while dns.ready.is_empty() && began.elapsed() < START {
            sleep(POLL * 2).await;
            dns = self.dns().await?;
        }
        let checked = workloads::read(&self.client, order.available.keys()).await?;
        let mut found = Surroundings {
            service: dns.service.clone().filter(|_| !dns.ready.is_empty()),
            peers: dns.elsewhere_than(&order.node).take(3).collect(),
            shortfall: workloads::shortfall(&order.available, &checked),
            reaction_seconds: checked.values().map(|workload| workload.reaction_seconds).max().unwrap_or(0),
            ..Surroundings::default()
        };
        if let Some(neighbour) = order.neighbour.as_ref().filter(|_| found.service.is_some() && found.peers.is_empty())
        {
            // A neighbour that starts no pod is no fault of this node's.
            found.peers.extend(timeout(START, self.start_peer(order, neighbour)).await.into_iter().flatten().flatten());
            found.peers_refuse = true;
        }
        Ok(found)
    }

    async fn start_peer(&self, order: &Order, (neighbour, image): &(String, String)) -> Result<Option<SocketAddr>> {
        order.has_peer_pod.store(true, Ordering::Relaxed);
        let trial = order.request.name(&order.node);
        let name = peer_name(&trial);
        let mut pod = manifests::pod(&name, &trial, neighbour, image);
        pod["spec"]["containers"][0]["name"] = "peer".into();
        pod["spec"]["automountServiceAccountToken"] = false.into();
        store::made(self.api::<Pod>().create(&PostParams::default(), &from_value(pod)?).await)?;
        loop {
            sleep(POLL).await;
            let status = self.api::<Pod>().get(&name).await?.status.unwrap_or_default();
            if status.pod_ip.is_some() || status.phase.as_deref() == Some("Failed") {
                return Ok(status
                    .pod_ip
                    .and_then(|address| Some((address.parse::<std::net::IpAddr>().ok()?, PEER_PORT).into())));
            }
        }
    }

    /// Read once for all the trials of a moment.
    async fn dns(&self) -> Result<Dns> {
        let mut known = self.dns.lock().await;
        match known.as_ref().filter(|(read, _)| read.elapsed() < POLL * 4) {
            Some((_, dns)) => Ok(dns.clone()),
            None => Ok(known.insert((Instant::now(), Dns::read(&self.client).await?)).1.clone()),
        }
    }

    fn api<K>(&self) -> Api<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + DeserializeOwned,
    {
        Api::namespaced(self.client.clone(), NAMESPACE)
    }
}

fn peer_name(trial: &str) -> String {
    format!("{trial}-peer")
}
