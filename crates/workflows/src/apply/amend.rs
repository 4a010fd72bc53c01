//! Gives kube-proxy and CoreDNS the spec's settings, and their earlier ones back if pods do not work with those.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Client, ResourceExt};
use kubeplumb_cluster::list_nodes;
use kubeplumb_protocol::sha256;
use serde_json::{Value, json};

use super::add_ons::witnesses;
use super::converge::pod_trouble;
use crate::Event;
use crate::add_ons::readiness::{Stranded, shortfall};
use crate::amendments::{self, Comparison, MANAGER, NAMESPACE, Part, Settings, UNTRIED};
use crate::api::STARTUP;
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
    fn roll(&self, part: Part, settings: &Settings, good_text: &str) -> Result<Option<String>> {
        let (text, began) = (&settings.text, Instant::now());
        self.patch_map(part, json!({"metadata": {"annotations": {UNTRIED: good_text}}, "data": {part.key(): text}}))?;
        let mut doing = "restarting its pods".to_owned();
        loop {
            if let Some(cause) = self.restart(part, settings, &doing)? {
                return Ok(Some(cause));
            }
            let Some(pod) = self.pod_on_other_text(part, text)? else { return Ok(None) };
            let cause = format!("the kubelet gave {pod} an older copy of its ConfigMap");
            if began.elapsed() > STARTUP.max(Duration::from_secs(self.plan.desired.strategy.timeout_seconds)) {
                return Ok(Some(cause));
            }
            doing = format!("restarting its pods again, since {cause}");
        }
    }

    /// A kubelet mounts ConfigMaps from a cache, which can be a minute behind once an API server has restarted.
    fn pod_on_other_text(&self, part: Part, text: &str) -> Result<Option<String>> {
        let selector = ListParams::default().labels(part.selector());
        let list =
            async |client: &Client| kube::Api::<Pod>::namespaced(client.clone(), NAMESPACE).list(&selector).await;
        let mut pods = self.api.retry(list)?.items;
        pods.retain(|pod| pod.metadata.deletion_timestamp.is_none());
        let hosts = BTreeSet::from_iter(pods.iter().filter_map(|pod| pod.spec.as_ref()?.node_name.as_ref()));
        let nodes = self.api.retry(list_nodes)?;
        let proofs = self.api.challenge(nodes.iter().filter(|node| node.ready && hosts.contains(&node.name)))?;
        let mounted = BTreeMap::from_iter(proofs.into_values().flat_map(|proof| proof.mounted_configs));
        let wanted = sha256(text);
        Ok(pods.iter().map(Pod::name_any).find(|name| mounted.get(name).is_some_and(|digest| *digest != wanted)))
    }

    /// Returns why its new pods did not all become ready.
    fn restart(&self, part: Part, Settings { text, replicas }: &Settings, doing: &str) -> Result<Option<String>> {
        let &Self { plan, api, progress, .. } = self;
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
        progress(Event::Node { name: part.name(), doing });
        let stranded = api.retry(async |client| Stranded::read(client, &nodes).await)?;
        let (mut least, mut advanced) = (u64::MAX, Instant::now());
        loop {
            let workload =
                serde_json::to_value(api.retry(async |client| part.workloads(client).get(part.name()).await)?)?;
            match shortfall(&workload, &stranded) {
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

fn terms() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() }
}
