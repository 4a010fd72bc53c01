//! One pass: look, decide, record the decision, and only then act on it.

mod patch;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::api::PostParams;
use kube::{Client, Config};
use kubeplumb_protocol::{Bundle, Release};

use super::Home;
use crate::names::{BUNDLE_LABEL, CONTROL_PLANE, ROLLOUT};
use crate::rollout::{Rollout, Step, World, control_plane_runs, decide, next_in_line, workloads};
use crate::store::{self, BadBundle};
use crate::trial::Awaited;
use crate::{NodeInfo, Order, State, View, access, drain, event};

/// The rest wait for the next pass, so that turns go on while thousands of nodes are told of a release.
const PATCHES_EACH_PASS: usize = 256;

/// What a pass did to the Nodes.
#[derive(Default)]
pub struct Patched {
    pub nodes: Vec<Node>,
    /// Another write got in first. It may have been a heartbeat, which starts no pass.
    pub was_overtaken: bool,
}

pub struct Controller {
    client: Client,
    config: Config,
    name: String,
    home: Home,
    add_ons_tried: Option<Instant>,
    rollout: Rollout,
    rollout_version: Option<String>,
    /// By name.
    bundles: BTreeMap<String, Bundle>,
    /// For each group, the release whose Secret was last shared, and with whom.
    shared: BTreeMap<String, (u64, BTreeSet<String>)>,
}

impl Controller {
    pub async fn resume(client: Client, config: Config, name: &str, home: Home) -> Result<Self> {
        let shared = access::groups_with_a_share(&client).await?.into_iter().map(|group| (group, Default::default()));
        let mut controller = Self {
            client,
            config,
            name: name.into(),
            home,
            add_ons_tried: None,
            rollout: Rollout::default(),
            rollout_version: None,
            bundles: BTreeMap::new(),
            shared: shared.collect(),
        };
        controller.read_rollout().await.map(|()| controller)
    }

    pub fn is_busy(&self) -> bool {
        !self.rollout.settled || self.rollout.refusal.is_some()
    }

    pub fn rollout(&self) -> &Rollout {
        &self.rollout
    }

    pub async fn pass(&mut self, view: &View) -> Result<Patched> {
        let Some(head) = &view.map else { return Ok(Patched::default()) };
        if self.rollout.paused_by.is_some() {
            self.read_rollout_after_pause().await?;
        }
        let signed = store::signed_in(head).unwrap_or_default();
        let envelope = match (self.home.trust)()?.accept(&signed) {
            Ok((envelope, _)) => envelope,
            Err(refusal) => return self.refuse(refusal.to_string()).await.map(|()| Patched::default()),
        };
        let opened = match signed.open() {
            Ok(release) => self.load_bundles(&release, view).await?.map(|()| release),
            Err(unreadable) => Err(unreadable.into()),
        };
        let release = match opened {
            Ok(release) => self.share_secrets(&release, view).await.map(|()| release)?,
            // With no version, only control-plane nodes get turns. This one's turn brings a controller that reads it.
            Err(BadBundle::Format(_)) if envelope.agent.is_some() => {
                Release { sequence: envelope.sequence, ..Release::default() }
            }
            Err(bad) => return self.refuse(bad.to_string()).await.map(|()| Patched::default()),
        };

        let world = World {
            release: release.sequence,
            kubernetes: release.kubernetes(),
            bundles: &release.groups,
            strategy: release.strategy,
            gates: &release.gates,
            available: &self.available(&release, view).await?,
            drains: &self.drain(&release, view).await?,
            serving: &self.serving(&release, view).await,
            now: Timestamp::now().as_second(),
            nodes: &view.nodes,
        };
        let mut next = decide(&self.rollout, &world);
        // A held worker keeps a release from being good, and must not keep the add-ons old too.
        let is_through = next.settled
            && next.halt.is_none()
            && next.quorum_warning.is_none()
            && control_plane_runs(release.kubernetes(), &view.nodes);
        if (next.last_good != self.rollout.last_good || is_through && next.add_ons != release.kubernetes())
            && let Some(control_plane) = release.groups.get(CONTROL_PLANE)
        {
            store::put_kubeadm_configuration(&self.client, &self.bundles[&control_plane.name()]).await?;
        }
        if is_through && !release.groups.is_empty() {
            self.upgrade_add_ons(release.kubernetes(), &mut next).await?;
        }
        if !self.record(next).await? {
            return Ok(Patched { was_overtaken: true, ..Patched::default() });
        }

        let awaited = Awaited::in_cluster(&release.fixed, self.rollout.best_trial);
        let is_urgent = |node: &&NodeInfo| node.is_control_plane() || self.rollout.slots.contains_key(&node.name);
        let nodes = view.nodes.values().filter(is_urgent).chain(view.nodes.values().filter(|node| !is_urgent(node)));
        let next = next_in_line(&self.rollout, &world).map(|node| &node.name);
        let order = |name| Order { is_next: next == Some(name), ..self.rollout.order_for(name, view.nodes.len()) };
        let servers = patch::api_servers(&release, view);
        let patch = |node, name| self.patch_for(node, &release, order(name), awaited, servers.as_ref());
        let patches = nodes.filter_map(|node| Some((&node.name, patch(node, &node.name)?)));
        let sent = stream::iter(patches.take(PATCHES_EACH_PASS)).map(|(node, patch)| self.patch_node(node, patch));
        let patched: Vec<Option<Node>> = sent.buffer_unordered(16).try_collect().await?;
        let was_overtaken = patched.iter().any(Option::is_none);
        Ok(Patched { nodes: patched.into_iter().flatten().collect(), was_overtaken })
    }

    async fn upgrade_add_ons(&mut self, version: &str, next: &mut Rollout) -> Result<()> {
        if next.add_ons.is_empty() {
            next.add_ons = version.into();
        }
        if next.add_ons == version || self.add_ons_tried.is_some_and(|tried| tried.elapsed().as_secs() < 10) {
            return Ok(());
        }
        let (upgrade, target) = (self.home.upgrade_add_ons, version.to_owned());
        match tokio::task::spawn_blocking(move || upgrade(&target)).await? {
            Ok(()) => (next.add_ons, next.add_on_failure) = (version.into(), None),
            Err(error) => next.add_on_failure = Some(format!("{error:#}")),
        }
        self.add_ons_tried = Some(Instant::now());
        Ok(())
    }

    async fn refuse(&mut self, reason: String) -> Result<()> {
        if self.rollout.refusal.as_ref() != Some(&reason) {
            tracing::warn!("{reason}");
            event::warn(&self.client, &self.name, "ReleaseRefused", &reason).await?;
        }
        self.record(Rollout { refusal: Some(reason), ..self.rollout.clone() }).await.map(drop)
    }

    async fn read_rollout(&mut self) -> Result<()> {
        let map = store::config_maps(&self.client).get_opt(ROLLOUT).await?;
        self.rollout = Rollout::in_map(map.as_ref());
        self.rollout_version = map.and_then(|map| map.metadata.resource_version);
        Ok(())
    }

    /// Returns false where `pause` or `continue` has written the rollout first.
    async fn record(&mut self, next: Rollout) -> Result<bool> {
        if next == self.rollout {
            return Ok(true);
        }
        let api = store::config_maps(&self.client);
        let mut map = next.to_map();
        map.metadata.resource_version = self.rollout_version.take();
        let written = match map.metadata.resource_version {
            Some(_) => api.replace(ROLLOUT, &PostParams::default(), &map).await,
            None => api.create(&PostParams::default(), &map).await,
        };
        let written = match written {
            Err(kube::Error::Api(status)) if status.is_conflict() => return self.read_rollout_after_pause().await,
            other => other?,
        };
        tracing::info!(release = next.release, slots = ?next.slots.keys(), halt = ?next.halt, settled = next.settled);
        (self.rollout, self.rollout_version) = (next, written.metadata.resource_version);
        Ok(true)
    }

    /// Any other change is another leader's, which the Nodes as last seen may be older than.
    async fn read_rollout_after_pause(&mut self) -> Result<bool> {
        let known = self.rollout.clone();
        self.read_rollout().await?;
        let expected = Rollout { paused_by: self.rollout.paused_by.clone(), ..known };
        ensure!(self.rollout == expected, "another controller has written the rollout");
        Ok(false)
    }

    async fn available(&self, release: &Release, view: &View) -> Result<BTreeMap<String, u64>> {
        if !view.nodes.values().any(|node| node.waits_for(release.sequence)) {
            return Ok(BTreeMap::new());
        }
        let found = workloads::read(&self.client, release.gates.workloads.iter()).await?;
        Ok(found.into_iter().map(|(name, workload)| (name, workload.available)).collect())
    }

    /// The release's bundles, and those that Nodes have their labels from.
    async fn load_bundles(&mut self, release: &Release, view: &View) -> Result<Result<(), BadBundle>> {
        let marked = view.nodes.values().filter_map(|node| node.labels.get(BUNDLE_LABEL));
        let mut needed: BTreeSet<String> = BTreeSet::from_iter(marked).into_iter().cloned().collect();
        for reference in release.groups.values() {
            if !self.bundles.contains_key(&reference.name()) {
                match store::bundle(&self.client, reference).await? {
                    Ok(bundle) => self.bundles.insert(reference.name(), bundle),
                    Err(bad) => return Ok(Err(bad)),
                };
            }
            needed.insert(reference.name());
        }
        self.bundles.retain(|name, _| needed.contains(name));
        for name in needed {
            if !self.bundles.contains_key(&name) {
                let map = store::config_maps(&self.client).get_opt(&name).await?;
                let bundle = store::bundle_in(map.as_ref(), &name, store::digest_in_name(&name));
                self.bundles.extend(bundle.ok().map(|bundle| (name, bundle)));
            }
        }
        Ok(Ok(()))
    }

    async fn share_secrets(&mut self, release: &Release, view: &View) -> Result<()> {
        let has_secrets =
            |group: &str| release.groups.get(group).is_some_and(|it| self.bundles[&it.name()].has_secrets());
        for group in self.shared.keys().filter(|group| !has_secrets(group)) {
            access::end_share(&self.client, group).await?;
        }
        self.shared.retain(|group, _| has_secrets(group));
        for (group, reference) in release.groups.iter().filter(|(group, _)| has_secrets(group)) {
            let nodes = view.nodes.values().filter(|node| node.group == *group).map(|node| node.name.clone());
            let wanted = (release.sequence, nodes.collect());
            if self.shared.get(group) != Some(&wanted) {
                access::share_secret(&self.client, group, &reference.name(), &wanted.1).await?;
                self.shared.insert(group.clone(), wanted);
            }
        }
        Ok(())
    }

    async fn drain(&self, release: &Release, view: &View) -> Result<BTreeMap<String, Option<String>>> {
        let slots = self.rollout.slots.iter();
        let draining =
            slots.filter(|(_, slot)| slot.release == release.sequence && matches!(slot.step, Step::Draining(_)));
        let cordoned = draining.filter_map(|(name, _)| view.nodes.get(name)).filter(|node| {
            node.unschedulable && node.state_for(release.sequence) == Some(&State::Waiting { drain: true })
        });
        let evict = async |node: &NodeInfo| Ok((node.name.clone(), drain::evict(&self.client, node).await?));
        stream::iter(cordoned).map(evict).buffer_unordered(16).try_collect().await
    }

    /// A Node stays Ready for most of a minute after it dies, so each API server is asked. Its /readyz covers its etcd.
    async fn serving(&self, release: &Release, view: &View) -> BTreeSet<String> {
        let control_plane = || view.nodes.values().filter(|node| node.is_control_plane());
        if !control_plane().any(|node| node.waits_for(release.sequence) || node.wants_upkeep(false)) {
            return BTreeSet::new();
        }
        let ask = async |node: &NodeInfo| {
            let client = super::api_server_of(node, &self.config)?;
            let answer = client.request_text(http::Request::get("/readyz").body(Vec::new()).ok()?);
            tokio::time::timeout(Duration::from_secs(3), answer).await.ok()?.ok().map(|_| node.name.clone())
        };
        join_all(control_plane().map(ask)).await.into_iter().flatten().collect()
    }
}
