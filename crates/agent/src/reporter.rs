//! The agent's calls to the API. It writes only what has changed.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, NodeCondition};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use kubeplumb_cluster::names::DRIFT_CONDITION;
use kubeplumb_cluster::{Annotation, Report, State, event};
use kubeplumb_node::live::api_client;
use serde_json::json;
use tokio::runtime::Handle;

pub struct Reporter {
    runtime: Handle,
    kubeconfig: String,
    client: Option<Client>,
    /// What Events have already been made of.
    announced_drift: String,
    announced_state: (u64, State),
}

impl Reporter {
    pub fn new(runtime: Handle, kubeconfig: &str) -> Self {
        Self {
            runtime,
            kubeconfig: kubeconfig.into(),
            client: None,
            announced_drift: String::new(),
            announced_state: Default::default(),
        }
    }

    pub fn call<T, E: Into<anyhow::Error>>(&mut self, request: impl AsyncFnOnce(&Client) -> Result<T, E>) -> Result<T> {
        self.runtime.block_on(async {
            let client = match self.client.take() {
                Some(client) => client,
                None => api_client(&self.kubeconfig).await?,
            };
            let reply = tokio::time::timeout(Duration::from_secs(10), request(&client)).await?.map_err(Into::into)?;
            self.client = Some(client);
            Ok(reply)
        })
    }

    pub fn post(&mut self, node: &Node, report: &Report) -> Result<()> {
        let name = node.name_any();
        if Report::on(node).as_ref() != Some(report) {
            self.call(async |client| report.post(client, &name).await)?;
        }

        let drift = report.drift.iter().map(|item| item.message.as_str()).collect::<Vec<_>>().join("; ");
        self.set_condition(node, &drift)?;
        if !drift.is_empty() && drift != self.announced_drift {
            self.call(async |client| event::warn(client, &name, "Drift", &drift).await)?;
        }
        self.announced_drift = drift;

        let state = (report.release, report.state.clone());
        let trouble = match &report.state {
            State::Failed(message) => Some(("ReleaseFailed", message)),
            State::Refused(message) => Some(("ReleaseRefused", message)),
            State::Blocked(message) => Some(("ReleaseBlocked", message)),
            _ => None,
        };
        if let Some((reason, message)) = trouble.filter(|_| state != self.announced_state) {
            self.call(async |client| event::warn(client, &name, reason, message).await)?;
        }
        self.announced_state = state;
        Ok(())
    }

    fn set_condition(&mut self, node: &Node, drift: &str) -> Result<()> {
        let (status, reason, message) = match drift {
            "" => ("False", "AsApplied", "the node is as kubeplumb left it"),
            found => ("True", "Drifted", found),
        };
        let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let is_posted = |posted: &NodeCondition| {
            posted.type_ == DRIFT_CONDITION && posted.status == status && posted.message.as_deref() == Some(message)
        };
        if conditions.any(is_posted) {
            return Ok(());
        }
        let now = Time(Timestamp::now());
        let patch = Patch::Strategic(json!({"status": {"conditions": [{
            "type": DRIFT_CONDITION, "status": status, "reason": reason, "message": message,
            "lastHeartbeatTime": now, "lastTransitionTime": now,
        }]}}));
        let name = node.name_any();
        self.call(async |client| {
            Api::<Node>::all(client.clone()).patch_status(&name, &PatchParams::default(), &patch).await
        })
        .map(drop)
    }
}
