//! The API's side of a node joining and leaving.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Node, NodeSpec, Secret, Taint};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use kubeplumb_bundle::Bundle;
use serde_json::{Value, json};

use crate::names::{CORDONED, DRIFT_CONDITION, GROUP_LABEL, MARKS_LABEL, UNPROVED_TAINT};
use crate::{Annotation, Challenge, Member, Order, Proof, Report, marks, members, random_hex, store};

/// Makes the Node before its kubelet does, so that it never exists without its labels and taints.
pub async fn reserve(client: &Client, name: &str, pod_cidr: Option<String>, bundle: &Bundle) -> Result<()> {
    let mut metadata = store::named(name);
    let own = [(GROUP_LABEL.into(), bundle.group.clone()), (MARKS_LABEL.into(), bundle.reference().name())];
    metadata.labels = Some(bundle.labels.clone().into_iter().chain(own).collect());
    let unproved = Taint { key: UNPROVED_TAINT.into(), effect: "NoSchedule".into(), ..Taint::default() };
    let taints = Some(marks::taints(bundle).chain([unproved]).collect());
    let spec = Some(NodeSpec { pod_cidr, taints, ..NodeSpec::default() });
    store::made(Api::all(client.clone()).create(&PostParams::default(), &Node { metadata, spec, status: None }).await)
}

/// For a Node that its kubelet has registered, as the first one does.
pub async fn place(client: &Client, name: &str, group: &str) -> Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"labels": {GROUP_LABEL: group}}}));
    Api::<Node>::all(client.clone()).patch(name, &PatchParams::default(), &patch).await?;
    Ok(())
}

pub async fn forget(client: &Client, name: &str) -> Result<()> {
    Api::<Node>::all(client.clone()).delete_opt(name, &DeleteParams::default()).await?;
    Ok(())
}

/// Takes all that is kubeplumb's own off every Node. The labels and taints of its group stay.
pub async fn release_all(client: &Client) -> Result<()> {
    let api = Api::<Node>::all(client.clone());
    for Member { name, mut taints, resource_version, cordoned_by_controller, .. } in members(client).await? {
        taints.retain(|taint| taint.key != UNPROVED_TAINT);
        let keys = [Order::key(), Report::key(), Challenge::key(), Proof::key(), CORDONED.into()];
        let annotations: Value = keys.into_iter().map(|key| (key, Value::Null)).collect();
        let mut patch = json!({"metadata": {"resourceVersion": resource_version, "annotations": annotations}, "spec": {"taints": taints}});
        if cordoned_by_controller {
            patch["spec"]["unschedulable"] = false.into();
        }
        api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        let condition = json!({"status": {"conditions": [{"type": DRIFT_CONDITION, "$patch": "delete"}]}});
        api.patch_status(&name, &PatchParams::default(), &Patch::Strategic(condition)).await?;
        // Last, because it is how the Node is found again.
        let labels = json!({"metadata": {"labels": {GROUP_LABEL: null, MARKS_LABEL: null}}});
        api.patch(&name, &PatchParams::default(), &Patch::Merge(labels)).await?;
    }
    Ok(())
}

/// A bootstrap token for one join.
pub struct Token {
    id: String,
    secret: String,
}

impl Token {
    pub async fn issue(client: &Client) -> Result<Self> {
        let token = Self { id: random_hex(3)?, secret: random_hex(8)? };
        let expiry = Timestamp::now() + SignedDuration::from_mins(15);
        let fields = [
            ("token-id", token.id.as_str()),
            ("token-secret", &token.secret),
            ("expiration", &format!("{expiry:.0}")),
            ("usage-bootstrap-authentication", "true"),
            ("auth-extra-groups", "system:bootstrappers:kubeadm:default-node-token"),
        ];
        let secret = Secret {
            metadata: store::named(&token.object_name()),
            type_: Some("bootstrap.kubernetes.io/token".into()),
            string_data: Some(fields.iter().map(|&(key, value)| (key.into(), value.into())).collect()),
            ..Secret::default()
        };
        Self::api(client).create(&PostParams::default(), &secret).await?;
        Ok(token)
    }

    pub fn reveal(&self) -> String {
        format!("{}.{}", self.id, self.secret)
    }

    pub async fn revoke(&self, client: &Client) -> Result<()> {
        Self::api(client).delete_opt(&self.object_name(), &DeleteParams::default()).await?;
        Ok(())
    }

    fn object_name(&self) -> String {
        format!("bootstrap-token-{}", self.id)
    }

    fn api(client: &Client) -> Api<Secret> {
        Api::namespaced(client.clone(), "kube-system")
    }
}
