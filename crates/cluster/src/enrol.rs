//! The API's side of a node joining and leaving.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Node, NodeSpec, Secret, Taint};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use kubeplumb_bundle::Bundle;
use serde_json::json;

use crate::names::{GROUP_LABEL, MARKS_LABEL, UNPROVED_TAINT};
use crate::{marks, random_hex, store};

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
