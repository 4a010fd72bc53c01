//! Sends add-ons' objects to the API until it has taken them all, and waits for them to be ready.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::api::{DynamicObject, ListParams, ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use kubeplumb_cluster::failure::readable;
use kubeplumb_cluster::{backoff, health, list_nodes};
use kubeplumb_protocol::add_on::{AddOn, title};
use kubeplumb_protocol::{network_policy, plain};
use serde_json::Value;

use crate::Event;
use crate::add_ons::cloud;
use crate::add_ons::live::{self, AT_ONCE, Id, Kinds, LABEL, Object, TAKEN_OVER};
use crate::add_ons::readiness::{Stranded, shortfall};
use crate::apply::context::Running;

/// By name.
pub type AddOns = BTreeMap<String, AddOn>;

/// A container that exits soon after its start is ready until then.
const SETTLING: Duration = Duration::from_secs(3);

pub struct Convergence<'a> {
    running: Running<'a>,
    /// By add-on: the objects that it has taken over, as they were.
    taken: BTreeMap<String, Vec<(Api<DynamicObject>, DynamicObject)>>,
    altered: BTreeMap<String, BTreeSet<String>>,
}

/// What an add-on still waits for.
#[derive(Default)]
struct Wait {
    /// In objects and pods. While it falls, the add-on gets more time.
    amount: u64,
    cause: String,
    is_hopeless: bool,
    workload: Option<Value>,
}

impl<'a> Convergence<'a> {
    pub fn new(running: Running<'a>) -> Self {
        Self { running, taken: BTreeMap::new(), altered: BTreeMap::new() }
    }

    pub fn altered(&self, name: &str) -> BTreeSet<String> {
        self.altered.get(name).cloned().unwrap_or_default()
    }

    /// Returns why each add-on that did not get there did not.
    pub fn reach(&mut self, add_ons: &AddOns) -> Result<BTreeMap<String, String>> {
        let Running { plan, api, progress, .. } = self.running;
        let timeout = Duration::from_secs(plan.desired.strategy.timeout_seconds);
        let down = &api.retry(async |client| Stranded::read(client, &list_nodes(client).await?).await)?;
        let (mut sent, mut failures, mut open) = (BTreeSet::new(), BTreeMap::new(), add_ons.clone());
        let (mut least, mut advanced, mut troubled) = (u64::MAX, Instant::now(), None::<Instant>);
        let began = advanced;
        add_ons.keys().for_each(|name| drop(self.altered.remove(name)));
        while !open.is_empty() {
            let kinds = api.retry(async |client| Kinds::of(client, open.values()).await)?;
            let objects = BTreeMap::from_iter(open.iter().map(|(name, it)| (name.clone(), kinds.resolve(name, it))));
            let mut waits = api.run(async |client| self.send(client, &open, &objects, &mut sent).await);
            let live = api.retry(async |client| live::list(client, objects.values().flatten().flatten()).await)?;
            for (name, object) in objects.iter().flat_map(|(name, all)| all.iter().flatten().map(move |it| (name, it)))
            {
                let Some(live) = live.get(&object.id).filter(|live| shortfall(live, down) > 0) else { continue };
                let unready = || Wait {
                    cause: format!("{} is not ready", title(live)),
                    workload: Some(live.clone()),
                    ..Wait::default()
                };
                waits.entry(name.clone()).or_insert_with(unready).amount += shortfall(live, down);
            }
            let amount = waits.values().map(|wait| wait.amount).sum();
            if amount < least {
                (least, advanced) = (amount, Instant::now());
            }
            if waits.is_empty() && troubled.is_none_or(|at| at.elapsed() > SETTLING) {
                break;
            }
            // The enforcer's proof is a denied connection, which says more than waiting does.
            if waits.keys().any(|name| name != network_policy::SETTING) {
                troubled = Some(Instant::now());
            }
            for (name, Wait { cause, is_hopeless, workload, .. }) in waits {
                progress(Event::Node { name: &format!("addons.{name}"), doing: &format!("waiting, since {cause}") });
                if is_hopeless || advanced.elapsed() > timeout {
                    let detail =
                        workload.and_then(|it| api.call(async |client| pod_trouble(client, &it).await).ok()?);
                    open.remove(&name);
                    failures.insert(name, Vec::from_iter([cause].into_iter().chain(detail)).join(": "));
                }
            }
            sleep(backoff::pause(began) * 2);
        }
        for name in add_ons.keys() {
            let outcome = if failures.contains_key(name) { "failed" } else { "ready" };
            progress(Event::NodeDone { name: &format!("addons.{name}"), outcome });
        }
        Ok(failures)
    }

    /// Puts back, as they were, the objects that these add-ons have just taken over.
    pub fn give_back<'b>(&mut self, names: impl Iterator<Item = &'b String>) -> Result<()> {
        for (api, before) in names.flat_map(|name| self.taken.remove(name)).flatten() {
            self.running.api.retry(async |_| {
                let mut before = before.clone();
                before.metadata.resource_version = api.get_metadata(&before.name_any()).await?.resource_version();
                api.replace(&before.name_any(), &PostParams::default(), &before).await
            })?;
        }
        Ok(())
    }

    /// One try for each object that is not among `sent`.
    async fn send(
        &mut self,
        client: &Client,
        open: &AddOns,
        objects: &BTreeMap<String, Vec<Option<Object>>>,
        sent: &mut BTreeSet<Id>,
    ) -> BTreeMap<String, Wait> {
        let (mut waits, mut due) = (BTreeMap::<String, Wait>::new(), Vec::new());
        let mut wait = |name: &String, cause: String, is_hopeless: bool| {
            let wait = waits.entry(name.clone()).or_insert(Wait { cause: cause.clone(), ..Wait::default() });
            wait.amount += 1;
            if is_hopeless {
                (wait.cause, wait.is_hopeless) = (cause, true);
            }
        };
        for (name, add_on) in open {
            for (written, object) in add_on.objects.iter().zip(&objects[name]) {
                match object {
                    Some(object) => due.extend((!sent.contains(&object.id)).then_some((name, object))),
                    None => wait(name, format!("the API has no kind {}", plain(&written["kind"])), false),
                }
            }
            // A failure shows when its objects are sent.
            let is_own =
                add_on.objects.iter().any(|it| it["kind"] == "Namespace" && it["metadata"]["name"] == add_on.namespace);
            if !is_own && due.iter().any(|(_, it)| it.body["metadata"]["namespace"] == add_on.namespace) {
                let metadata = ObjectMeta { name: Some(add_on.namespace.clone()), ..ObjectMeta::default() };
                let _ = Api::all(client.clone())
                    .create(&PostParams::default(), &Namespace { metadata, ..Default::default() })
                    .await;
            }
        }
        due.sort_by_key(|(_, object)| rank(&object.body));
        for equals in due.chunk_by(|a, b| rank(&a.1.body) == rank(&b.1.body)) {
            let results: Vec<_> =
                stream::iter(equals).map(|(name, object)| put(name, object)).buffered(AT_ONCE).collect().await;
            for (&(name, object), result) in equals.iter().zip(results) {
                match result {
                    Ok((taken, stored)) => {
                        sent.insert(object.id.clone());
                        self.taken.entry(name.clone()).or_default().extend(taken.map(|it| (object.api.clone(), it)));
                        let stored = serde_json::to_value(stored).unwrap_or_default();
                        self.altered.entry(name.clone()).or_default().extend(object.differences(&stored));
                    }
                    Err(error) => match object.refusal(&error) {
                        Some(cause) => wait(name, cause, true),
                        None => wait(
                            name,
                            format!("{} is not taken: {}", title(&object.body), readable(error.into())),
                            false,
                        ),
                    },
                }
            }
        }
        waits
    }
}

/// Returns the object as it was, if that was no add-on's, and as it is.
async fn put(add_on: &str, object: &Object) -> kube::Result<(Option<DynamicObject>, DynamicObject)> {
    let before = object.api.get_opt(object.name()).await?;
    let was_taken = before.as_ref().is_some_and(|it| it.annotations().contains_key(TAKEN_OVER));
    let foreign = before.filter(|it| !it.labels().contains_key(LABEL));
    let is_taken = foreign.as_ref().is_some_and(|it| cloud::editors(add_on, it).is_none());
    let stored = object.put(was_taken || is_taken, false).await?;
    Ok((foreign, stored))
}

/// What others need goes first. What would stand in their way until it runs goes last.
fn rank(object: &Value) -> u8 {
    match object["kind"].as_str().unwrap_or_default() {
        "CustomResourceDefinition" | "Namespace" => 0,
        "DaemonSet" | "Deployment" | "StatefulSet" | "Job" | "CronJob" | "Pod" => 2,
        "APIService" | "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => 3,
        _ => 1,
    }
}

pub(super) async fn pod_trouble(client: &Client, workload: &Value) -> Result<Option<String>> {
    let Some(labels) = workload["spec"]["selector"]["matchLabels"].as_object() else { return Ok(None) };
    let selector = Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={}", plain(value)))).join(",");
    let pods = Api::<Pod>::namespaced(client.clone(), &plain(&workload["metadata"]["namespace"]));
    Ok(pods.list(&ListParams::default().labels(&selector)).await?.iter().find_map(health::unreadiness))
}
