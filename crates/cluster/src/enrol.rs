//! The API's side of a node joining and leaving.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Node, NodeSpec, Secret, Taint};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use kubeplumb_bundle::Bundle;
use serde_json::{Value, json};

use crate::names::{
    CLAIMANT, CORDONED, DRIFT_CONDITION, GROUP_LABEL, MARKS_LABEL, UNINITIALIZED_TAINT, UNPROVED_TAINT,
};
use crate::{Annotation, Challenge, Member, Order, Proof, Report, marks, members, random_hex, store};

/// What a Node must have from the start, beside its group's labels and taints.
pub struct Reservation {
    pub pod_cidr: Option<String>,
    pub provider_id: Option<String>,
    /// For a machine that joins by itself: the digest of its key.
    pub claimant: Option<String>,
}

/// Makes the Node before its kubelet does, so that it never exists without its labels and taints.
pub async fn reserve(client: &Client, name: &str, reservation: Reservation, bundle: &Bundle) -> Result<()> {
    let Reservation { pod_cidr, provider_id, claimant } = reservation;
    let mut metadata = store::named(name);
    let own = [(GROUP_LABEL.into(), bundle.group.clone()), (MARKS_LABEL.into(), bundle.reference().name())];
    metadata.labels = Some(bundle.labels.clone().into_iter().chain(own).collect());
    metadata.annotations = claimant.map(|digest| [(CLAIMANT.into(), digest)].into());
    let taint = |key: &str| Taint { key: key.into(), effect: "NoSchedule".into(), ..Taint::default() };
    // A kubelet adds this only to a Node that it makes itself, and the cloud's controller passes over one without it.
    let uninitialized =
        provider_id.as_ref().map(|_| Taint { value: Some("true".into()), ..taint(UNINITIALIZED_TAINT) });
    let taints = Some(marks::taints(bundle).chain([taint(UNPROVED_TAINT)]).chain(uninitialized).collect());
    let spec = Some(NodeSpec { pod_cidr, provider_id, taints, ..NodeSpec::default() });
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
        let keys = [Order::key(), Report::key(), Challenge::key(), Proof::key(), CORDONED.into(), CLAIMANT.into()];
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

/// A bootstrap token.
#[derive(Clone, PartialEq, Eq)]
pub struct Token {
    id: String,
    secret: String,
}

impl Token {
    /// For one join.
    pub async fn issue(client: &Client) -> Result<Self> {
        let token = Self::random()?;
        let secret = token.secret(SignedDuration::from_mins(15), "system:bootstrappers:kubeadm:default-node-token");
        Self::api(client).create(&PostParams::default(), &secret).await?;
        Ok(token)
    }

    pub fn random() -> Result<Self> {
        Ok(Self::from_hex(&random_hex(11)?))
    }

    pub(crate) fn from_hex(digits: &str) -> Self {
        Self { id: digits[..6].into(), secret: digits[6..22].into() }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        text.split_once('.').map(|(id, secret)| Self { id: id.into(), secret: secret.into() })
    }

    pub fn reveal(&self) -> String {
        format!("{}.{}", self.id, self.secret)
    }

    pub async fn revoke(&self, client: &Client) -> Result<()> {
        Self::api(client).delete_opt(&self.object_name(), &DeleteParams::default()).await?;
        Ok(())
    }

    /// What makes the API accept it, as a member of `groups`.
    pub(crate) fn secret(&self, lifetime: SignedDuration, groups: &str) -> Secret {
        let fields = [
            ("token-id", self.id.as_str()),
            ("token-secret", &self.secret),
            ("expiration", &format!("{:.0}", Timestamp::now() + lifetime)),
            ("usage-bootstrap-authentication", "true"),
            ("auth-extra-groups", groups),
        ];
        Secret {
            metadata: store::named(&self.object_name()),
            type_: Some("bootstrap.kubernetes.io/token".into()),
            string_data: Some(fields.iter().map(|&(key, value)| (key.into(), value.into())).collect()),
            ..Secret::default()
        }
    }

    pub(crate) fn object_name(&self) -> String {
        format!("bootstrap-token-{}", self.id)
    }

    pub(crate) fn api(client: &Client) -> Api<Secret> {
        Api::namespaced(client.clone(), "kube-system")
    }
}
