//! A scheduler or controller manager on standby does nothing, so a trial says nothing of it until it leads.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding};
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{LABEL, Lead};
use crate::health::{self, SYSTEM};
use crate::objects;

impl Lead {
    /// Writing a Lease would leave two leaders at work. One whose renewals are refused stops before its Lease lapses.
    pub(super) async fn take(&self, client: &Client, trial: &str) -> Result<()> {
        let elect = async {
            for object in self.policy(trial) {
                objects::put(client, &object).await?;
            }
            try_join_all(self.leases.iter().map(|name| self.await_lease(client, name))).await
        };
        let elected = elect.await;
        remove_policies(client, &format!("{LABEL}={trial}")).await.and(elected.map(drop))
    }

    async fn await_lease(&self, client: &Client, name: &str) -> Result<()> {
        let read = async || {
            let lease = Api::<Lease>::namespaced(client.clone(), SYSTEM).get_opt(name).await?;
            anyhow::Ok(lease.and_then(|lease| lease.spec).unwrap_or_default())
        };
        let mut seen = read().await?;
        let now = health::time_at_the_api(client).await?;
        // A Lease that lapsed long ago is in no election.
        if seen.renew_time.as_ref().is_none_or(|time| now.duration_since(time.0).as_mins() >= 5) {
            return Ok(());
        }
        let lasts = Duration::from_secs(seen.lease_duration_seconds.unwrap_or(15).unsigned_abs().into());
        let (began, mut changed) = (Instant::now(), Instant::now());
        while began.elapsed() < lasts * 2 + Duration::from_secs(30) {
            sleep(Duration::from_millis(250)).await;
            let lease = read().await?;
            // Only a renewal counts, since the process that was stopped had the same host.
            if lease != seen {
                if lease.holder_identity.as_ref().is_some_and(|holder| holder.starts_with(&self.prefix())) {
                    return Ok(());
                }
                (seen, changed) = (lease, Instant::now());
            }
        }
        // Another holder that still renews shows that this cluster has admission policies turned off.
        ensure!(changed.elapsed() < lasts, "this node's {name} did not take the lead when it was free");
        Ok(())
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

/// It does not give up, since a policy that stayed would leave no leader once its host is down.
pub(crate) fn sweep_policies(client: Client, selector: String) {
    tokio::spawn(async move {
        while remove_policies(&client, &selector).await.is_err() {
            sleep(Duration::from_secs(2)).await;
        }
    });
}

pub(crate) async fn remove_policies(client: &Client, selector: &str) -> Result<()> {
    let (now, selected) = (DeleteParams::default(), ListParams::default().labels(selector));
    let remove = async {
        Api::<ValidatingAdmissionPolicyBinding>::all(client.clone()).delete_collection(&now, &selected).await?;
        Api::<ValidatingAdmissionPolicy>::all(client.clone()).delete_collection(&now, &selected).await
    };
    match remove.await {
        // The API group can be turned off.
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => Ok(other.map(drop)?),
    }
}
