//! A scheduler or controller manager on standby does nothing, so a trial says nothing of it until it leads.

use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::api::admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding};
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, Client};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::LABEL;
use crate::{add_ons, health};

const SYSTEM: &str = "kube-system";

/// Asks that a control-plane node's own processes hold these Leases before its pod is made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lead {
    /// A holder's identity begins with its host's name.
    pub host: String,
    pub leases: Vec<String>,
}

/// A Lease that another host holds.
struct Foreign<'a> {
    name: &'a str,
    /// Since it was last renewed.
    age: Duration,
    lasts: Duration,
}

impl Lead {
    /// Writing a Lease would leave two leaders at work. One whose renewals are refused stops before its Lease lapses.
    pub(super) async fn take(&self, client: &Client, trial: &str) -> Result<()> {
        let Some(Foreign { lasts, .. }) = self.held_elsewhere(client).await? else { return Ok(()) };
        for object in self.policy(trial) {
            add_ons::put(client, &object).await?;
        }
        let began = Instant::now();
        while let Some(Foreign { name, age, .. }) = self.held_elsewhere(client).await? {
            if began.elapsed() > lasts * 2 + Duration::from_secs(30) {
                // A holder that still renews shows that this cluster has admission policies turned off.
                ensure!(age < lasts, "this node's {name} did not take the lead when it was free");
                break;
            }
            sleep(Duration::from_millis(250)).await;
        }
        remove_policies(client, &format!("{LABEL}={trial}")).await
    }

    /// A Lease that lapsed long ago is in no election.
    async fn held_elsewhere(&self, client: &Client) -> Result<Option<Foreign<'_>>> {
        let now = health::time_at_the_api(client).await?;
        for name in &self.leases {
            let lease = Api::<Lease>::namespaced(client.clone(), SYSTEM).get_opt(name).await?;
            if let Some(lease) = lease.and_then(|lease| lease.spec)
                && lease.holder_identity.is_some_and(|it| !it.is_empty() && !it.starts_with(&self.prefix()))
                && let Some(age) = lease.renew_time.map(|time| now.duration_since(time.0).unsigned_abs())
                && age < Duration::from_mins(5)
            {
                let lasts = Duration::from_secs(lease.lease_duration_seconds.unwrap_or(15).unsigned_abs().into());
                return Ok(Some(Foreign { name, age, lasts }));
            }
        }
        Ok(None)
    }

    fn prefix(&self) -> String {
        format!("{}_", self.host)
    }

    fn policy(&self, trial: &str) -> [Value; 2] {
        let object = |kind: &str, spec: Value| {
            let metadata = json!({"name": format!("kubeplumb-{trial}"), "labels": {LABEL: trial}});
            json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
        };
        let rule = json!({
            "apiGroups": ["coordination.k8s.io"], "apiVersions": ["v1"], "resources": ["leases"],
            "resourceNames": self.leases, "operations": ["UPDATE"],
        });
        let is_ours = format!("object.spec.holderIdentity.startsWith({})", json!(self.prefix()));
        let policy = json!({
            "failurePolicy": "Ignore",
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{
                "expression": format!("request.namespace != '{SYSTEM}' || {is_ours}"),
                "message": "kubeplumb is handing the lead to a node that it has changed, in order to try it",
            }],
        });
        let binding = json!({"policyName": format!("kubeplumb-{trial}"), "validationActions": ["Deny"]});
        [object("ValidatingAdmissionPolicy", policy), object("ValidatingAdmissionPolicyBinding", binding)]
    }
}

pub(super) async fn remove_policies(client: &Client, selector: &str) -> Result<()> {
    let (now, selected) = (DeleteParams::default(), ListParams::default().labels(selector));
    Api::<ValidatingAdmissionPolicyBinding>::all(client.clone()).delete_collection(&now, &selected).await?;
    Api::<ValidatingAdmissionPolicy>::all(client.clone()).delete_collection(&now, &selected).await?;
    Ok(())
}
