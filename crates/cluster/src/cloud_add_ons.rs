//! Whether the cloud's controller and volume driver do the work that no node's agent can see.

use anyhow::Result;
use jiff::Timestamp;
use kube::{Client, ResourceExt};
use kubeplumb_protocol::cloud::CONTROLLER;
use kubeplumb_protocol::paths::ADD_ONS;
use kubeplumb_protocol::{Bundle, plain};
use serde_json::{Value, json};

use crate::health::time_at_the_api;
use crate::objects::typed;

pub struct AddOnStatus {
    pub object: String,
    pub wanted: &'static str,
    pub found: &'static str,
}

pub async fn statuses(client: &Client, bundle: &Bundle) -> Result<Vec<AddOnStatus>> {
    let name = json!({"name": CONTROLLER, "namespace": "kube-system"});
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": name});
    let (mut statuses, now) = (Vec::new(), time_at_the_api(client).await?);
    let objects: Vec<Value> = serde_json::from_str(bundle.text(ADD_ONS).unwrap_or("[]"))?;
    for listed in objects.into_iter().chain([lease]) {
        let (wanted, otherwise, holds): (_, _, &dyn Fn(&Value) -> bool) = match listed["kind"].as_str() {
            Some("Lease") => ("held", "not held", &|lease| is_held(lease, now)),
            Some("Deployment") => ("available", "not available", &is_rolled_out),
            Some("StorageClass") => ("the default", "not the default", &is_default),
            _ => continue,
        };
        let (api, object) = typed(client, &listed)?;
        let present = api.get_opt(&object.name_any()).await?.map(serde_json::to_value).transpose()?;
        let found = present.map_or("missing", |present| if holds(&present) { wanted } else { otherwise });
        statuses.push(AddOnStatus {
            object: format!("{}/{}", plain(&listed["kind"]), object.name_any()),
            wanted,
            found,
        });
    }
    Ok(statuses)
}

/// A leader renews it every few seconds.
fn is_held(lease: &Value, now: Timestamp) -> bool {
    let renewed = lease["spec"]["renewTime"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    renewed.is_some_and(|renewed| now.duration_since(renewed).as_secs() < 60)
}

fn is_rolled_out(deployment: &Value) -> bool {
    let status = &deployment["status"];
    status["observedGeneration"] == deployment["metadata"]["generation"]
        && status["updatedReplicas"] == status["replicas"]
        && status["availableReplicas"].as_u64() > Some(0)
}

fn is_default(class: &Value) -> bool {
    class["metadata"]["annotations"]["storageclass.kubernetes.io/is-default-class"] == "true"
}
