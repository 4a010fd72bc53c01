//! Gives kube-proxy and CoreDNS the spec's settings, and their earlier ones back if pods do not work with those.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Client, ResourceExt};
use kubeplumb_cluster::backoff::retry;
use kubeplumb_cluster::list_nodes;
use kubeplumb_protocol::sha256;
use serde_json::{Value, json};

use super::add_ons::witnesses;
use super::converge::pod_trouble;
use crate::Event;
use crate::add_ons::readiness::{Stranded, shortfall};
use crate::amendments::{self, Comparison, MANAGER, NAMESPACE, Part, Settings, UNTRIED};
use crate::api::{Api, STARTUP};
use crate::apply::context::Running;

impl Running<'_> {
    /// Returns what went wrong.
    pub fn amend(&self) -> Result<Vec<String>> {
        let &Self { plan, api, progress, .. } = self;
        let (history, mut problems) = (api.snapshot()?.history, Vec::new());
        let compared =
            api.retry(async |client| amendments::compare(client, &plan.desired.amendments, &history).await)?;
        let is_due =
            |it: &Comparison| it.is_due() || plan.observed.unamended.iter().any(|(name, _)| *name == it.part.name());
        for Comparison { part, present, wanted, untried_since, .. } in compared.into_iter().filter(is_due) {
            let witnesses = witnesses(api.retry(list_nodes)?, untried_since.is_some());
            let good = Settings { text: untried_since.unwrap_or(present.text), ..present };
            let mut failure = self.roll(part, &wanted, &good.text)?;
            if failure.is_none() {
                failure = self.broken_trial(&witnesses)?;
            }
            progress(Event::NodeDone {
                name: part.name(),
                outcome: if failure.is_some() { "failed" } else { "ready" },
            });
            if let Some(cause) = failure {
                let outcome = self
                    .roll(part, &good, &good.text)?
                    .map(|cause| format!("its earlier settings are back, but {cause}"));
                problems.push(format!("{}: {cause}; {}", part.name(), outcome.unwrap_or("it was rolled back".into())));
            }
            self.patch_map(part, json!({"metadata": {"annotations": {UNTRIED: null}}}))?;
        }
        Ok(problems)
    }

    /// Returns why its pods did not all come up with those settings.
    fn roll(&self, part: Part, Settings { text, replicas }: &Settings, good_text: &str) -> Result<Option<String>> {
        let &Self { plan, api, progress, .. } = self;
        self.patch_map(part, json!({"metadata": {"annotations": {UNTRIED: good_text}}, "data": {part.key(): text}}))?;
        let nodes = api.retry(list_nodes)?;
        let down = nodes.iter().filter(|node| node.is_down() && node.report.is_some()).count();
        // Its pods restart even where they were started for this text before, and have read a hand edit since.
        let stamp = sha256(format!("{text}{}", jiff::Timestamp::now()));
        let mut spec = json!({"template": {"metadata": {"annotations": {"kubeplumb.io/restart": stamp}}}});
        if part == Part::KubeProxy {
            // It has no probe, so without this a pod that exits at once would let the next one go.
            spec["minReadySeconds"] = 3.into();
            spec["updateStrategy"] = json!({"rollingUpdate": {"maxUnavailable": plan.desired.strategy.max_unavailable.among(nodes.len()) + down}});
        } else {
            spec["replicas"] = json!(replicas);
        }
        let patch = Patch::Merge(json!({"spec": spec}));
        api.retry(async |client| part.workloads(client).patch(part.name(), &terms(), &patch).await)?;

        // No pod can start while the operator has yet to bring a pod network.
        if part == Part::CoreDns && nodes.iter().all(|node| !node.ready) {
            return Ok(None);
        }
        progress(Event::Node { name: part.name(), doing: "restarting its pods" });
        let stranded = api.retry(async |client| Stranded::read(client, &nodes).await)?;
        match self.await_pods(part, &stranded)? {
            None => self.replace_outdated_pods(part, text, &stranded),
            failure => Ok(failure),
        }
    }

    /// A kubelet mounts ConfigMaps from a cache, which can be a minute behind once an API server has restarted.
    fn replace_outdated_pods(&self, part: Part, text: &str, stranded: &Stranded) -> Result<Option<String>> {
        let (mut least, mut advanced) = (usize::MAX, Instant::now());
        loop {
            let outdated = retry(STARTUP / 3, || outdated_pods(self.api, part, text))?;
            if outdated.len() < least {
                (least, advanced) = (outdated.len(), Instant::now());
            }
            let Some(first) = outdated.first() else { return Ok(None) };
            let cause = format!("the kubelet gave {first} an older copy of its ConfigMap");
            if advanced.elapsed() > STARTUP {
                return Ok(Some(cause));
            }
            (self.progress)(Event::Node { name: part.name(), doing: &format!("replacing a pod, since {cause}") });
            for name in &outdated {
                self.api.retry(async |client| pods(client).delete_opt(name, &DeleteParams::default()).await)?;
                // Until it is gone, its owner's status may still count it.
                retry(STARTUP, || {
                    let found = self.api.call(async |client| pods(client).get_metadata_opt(name).await)?;
                    ensure!(found.is_none(), "the pod {name} does not end");
                    Ok(())
                })?;
                if let Some(cause) = self.await_pods(part, stranded)? {
                    return Ok(Some(cause));
                }
            }
        }
    }

    /// Returns why they did not all become ready.
    fn await_pods(&self, part: Part, stranded: &Stranded) -> Result<Option<String>> {
        let &Self { plan, api, .. } = self;
        let (mut least, mut advanced) = (u64::MAX, Instant::now());
        loop {
            let workload =
                serde_json::to_value(api.retry(async |client| part.workloads(client).get(part.name()).await)?)?;
            match shortfall(&workload, stranded) {
                0 => return Ok(None),
                lacking if lacking < least => (least, advanced) = (lacking, Instant::now()),
                _ if advanced.elapsed().as_secs() < plan.desired.strategy.timeout_seconds => {}
                _ => {
                    return Ok(api
                        .retry(async |client| pod_trouble(client, &workload).await)?
                        .or(Some("it is not ready".into())));
                }
            }
            sleep(Duration::from_millis(400));
        }
    }

    fn patch_map(&self, part: Part, patch: Value) -> Result<()> {
        let (maps, patch) = (|client| kube::Api::<ConfigMap>::namespaced(client, NAMESPACE), Patch::Merge(patch));
        self.api.retry(async |client| maps(client.clone()).patch(part.name(), &terms(), &patch).await).map(drop)
    }
}

fn pods(client: &Client) -> kube::Api<Pod> {
    kube::Api::namespaced(client.clone(), NAMESPACE)
}

/// Those that were started on another text, as their nodes' agents see it.
fn outdated_pods(api: &Api, part: Part, text: &str) -> Result<Vec<String>> {
    let selector = ListParams::default().labels(part.selector());
    let mut own = api.call(async |client| pods(client).list(&selector).await)?.items;
    own.retain(|pod| part.owns(pod) && pod.metadata.deletion_timestamp.is_none());
    let hosts = BTreeSet::from_iter(own.iter().filter_map(|pod| pod.spec.as_ref()?.node_name.as_ref()));
    let mut nodes = api.call(list_nodes)?;
    nodes.retain(|node| node.ready && node.report.is_some() && hosts.contains(&node.name));
    let proofs = api.challenge(&nodes)?;
    if let Some(silent) = nodes.iter().find(|node| !proofs.contains_key(&node.name)) {
        bail!("the agent of {} does not say which configuration {} runs on", silent.name, part.name());
    }
    let (mounted, wanted) = (BTreeMap::from_iter(proofs.into_values().flat_map(|it| it.mounted_configs)), sha256(text));
    Ok(own.iter().map(Pod::name_any).filter(|name| mounted.get(name).is_some_and(|it| *it != wanted)).collect())
}

fn terms() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() }
}
