//! The API's side of a node joining and leaving.

use std::net::IpAddr;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Node, NodeSpec, Pod, Secret, Taint};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use kubeplumb_protocol::{Bundle, random_hex};
use serde_json::{Value, json};

use crate::names::{
    ADDRESSES_LABEL, BUNDLE_LABEL, CLAIMANT, CONTROL_PLANE, CORDONED, DRIFT_CONDITION, GROUP_LABEL, SUCCEEDED_AT,
    UNINITIALIZED_TAINT, UNPROVED_TAINT,
};
use crate::node_addresses::is_pinned_to;
use crate::{Annotation, Challenge, NodeInfo, Order, Proof, Report, labels_and_taints, list_nodes, store};

/// The reason in the Ready condition of a Node whose machine was wiped by a restore.
const REJOINING: &str = "KubeplumbRejoining";

/// What a Node must have from the start, beside its group's labels and taints.
pub struct Reservation {
    /// In a dual-stack cluster, two with a comma between them.
    pub pod_cidr: Option<String>,
    pub provider_id: Option<String>,
    /// For a machine that joins by itself: the digest of its key.
    pub claimant: Option<String>,
}

/// Makes the Node before its kubelet does, so that it never exists without its labels and taints.
pub async fn reserve(client: &Client, name: &str, reservation: Reservation, bundle: &Bundle) -> Result<()> {
    let Reservation { pod_cidr, provider_id, claimant } = reservation;
    let mut metadata = store::named(name);
    let own = [(GROUP_LABEL.into(), bundle.group.clone()), (BUNDLE_LABEL.into(), bundle.reference().name())];
    metadata.labels = Some(bundle.labels.clone().into_iter().chain(own).collect());
    metadata.annotations = claimant.map(|digest| [(CLAIMANT.into(), digest)].into());
    let taint = |key: &str| Taint { key: key.into(), effect: "NoSchedule".into(), ..Taint::default() };
    // A kubelet adds this only to a Node that it makes itself, and the cloud's controller passes over one without it.
    let uninitialized =
        provider_id.as_ref().map(|_| Taint { value: Some("true".into()), ..taint(UNINITIALIZED_TAINT) });
    let taints = Some(labels_and_taints::taints(bundle).chain([taint(UNPROVED_TAINT)]).chain(uninitialized).collect());
    let pod_cidrs = pod_cidr.map(|ranges| Vec::from_iter(ranges.split(',').map(String::from)));
    let pod_cidr = pod_cidrs.as_ref().map(|ranges| ranges[0].clone());
    let spec = Some(NodeSpec { pod_cidr, pod_cidrs, provider_id, taints, ..NodeSpec::default() });
    store::made(Api::all(client.clone()).create(&PostParams::default(), &Node { metadata, spec, status: None }).await)
}

/// Gives a Node its group. A control-plane Node without its role, as after it was deleted, also gets kubeadm's labels and taint.
pub async fn place(client: &Client, name: &str, group: &str) -> Result<()> {
    let api = Api::<Node>::all(client.clone());
    loop {
        match api.patch(name, &PatchParams::default(), &Patch::Merge(placement(&api, name, group).await?)).await {
            // Controllers write to a new Node at once. A caller that began again would lose the same race.
            Err(kube::Error::Api(status)) if status.is_conflict() => {}
            outcome => return Ok(outcome.map(drop)?),
        }
    }
}

async fn placement(api: &Api<Node>, name: &str, group: &str) -> Result<Value> {
    let kubeplumb_protocol::Taint { key, effect, .. } = kubeplumb_protocol::Taint::of_control_plane();
    let mut patch = json!({"metadata": {"labels": {GROUP_LABEL: group}}});
    if group == CONTROL_PLANE
        && let node = api.get(name).await?
        && !node.labels().contains_key(&key)
    {
        let mut taints = node.spec.and_then(|spec| spec.taints).unwrap_or_default();
        taints.retain(|taint| taint.key != key || taint.effect != effect);
        taints.push(Taint { key: key.clone(), effect, ..Taint::default() });
        let labels =
            json!({GROUP_LABEL: group, key: "", "node.kubernetes.io/exclude-from-external-load-balancers": ""});
        let metadata = json!({"labels": labels, "resourceVersion": node.metadata.resource_version});
        patch = json!({"metadata": metadata, "spec": {"taints": taints}});
    }
    Ok(patch)
}

/// For a machine that was wiped and will join again. Its Node keeps its labels, taints and pod range.
pub async fn await_rejoin(client: &Client, name: &str) -> Result<()> {
    let api = Api::<Node>::all(client.clone());
    // kubeadm does not join under the name of a Node that is Ready.
    let unknown = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown", "reason": REJOINING}]}});
    api.patch_status(name, &PatchParams::default(), &Patch::Strategic(unknown)).await?;
    let annotations = json!({Order::key(): null, Report::key(): null, Challenge::key(): null, Proof::key(): null});
    api.patch(name, &PatchParams::default(), &Patch::Merge(json!({"metadata": {"annotations": annotations}}))).await?;
    forget_addresses(client, name).await?;
    // kubeadm finds etcd's members by their mirror pods.
    let mirrors = ListParams::default().labels("tier=control-plane").fields(&format!("spec.nodeName={name}"));
    let pods = Api::<Pod>::namespaced(client.clone(), "kube-system");
    pods.delete_collection(&DeleteParams::default().grace_period(0), &mirrors).await?;
    Ok(())
}

/// For a Node whose machine already runs, and may have got its serving certificate. Nothing would hold it to its address again.
pub async fn forget_other_addresses(client: &Client, name: &str, address: IpAddr) -> Result<()> {
    let node = Api::<Node>::all(client.clone()).get(name).await?;
    if is_pinned_to(&node, address) { Ok(()) } else { forget_addresses(client, name).await }
}

/// For a Node whose machine may be another now, and needs a serving certificate for its own address.
async fn forget_addresses(client: &Client, name: &str) -> Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"labels": {ADDRESSES_LABEL: null}}}));
    Ok(Api::<Node>::all(client.clone()).patch(name, &PatchParams::default(), &patch).await.map(drop)?)
}

/// An autoscaled group's size does not show that a machine has a successor, so its Node must.
pub async fn expect_successor(client: &Client, name: &str, size: u32) -> Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {SUCCEEDED_AT: size.to_string()}}}));
    Ok(Api::<Node>::all(client.clone()).patch(name, &PatchParams::default(), &patch).await.map(drop)?)
}

/// Before a bare machine joins: deletes the Node of its name, unless that waits for this very machine.
pub async fn clear_name(client: &Client, name: &str, reservation: &Reservation) -> Result<()> {
    let Some(node) = Api::<Node>::all(client.clone()).get_opt(name).await? else { return Ok(()) };
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let spec = node.spec.clone().unwrap_or_default();
    let fits = |wanted: &Option<String>, found| wanted.is_none() || *wanted == found;
    let waits = conditions.any(|condition| condition.reason.as_deref() == Some(REJOINING))
        && fits(&reservation.pod_cidr, spec.pod_cidrs.map(|ranges| ranges.join(",")))
        && fits(&reservation.provider_id, spec.provider_id);
    if waits { Ok(()) } else { forget(client, name).await }
}

pub async fn forget(client: &Client, name: &str) -> Result<()> {
    Api::<Node>::all(client.clone()).delete_opt(name, &DeleteParams::default()).await?;
    Ok(())
}

/// Takes all that is kubeplumb's own off every Node. The labels and taints of its group stay.
pub async fn release_all(client: &Client) -> Result<()> {
    let api = Api::<Node>::all(client.clone());
    for NodeInfo { name, mut taints, resource_version, cordoned_by_controller, .. } in list_nodes(client).await? {
        taints.retain(|taint| taint.key != UNPROVED_TAINT);
        let keys = [Order::key(), Report::key(), Challenge::key(), Proof::key()].into_iter();
        let keys = keys.chain([CORDONED, CLAIMANT, SUCCEEDED_AT].map(String::from));
        let annotations: Value = keys.map(|key| (key, Value::Null)).collect();
        let mut patch = json!({"metadata": {"resourceVersion": resource_version, "annotations": annotations}, "spec": {"taints": taints}});
        if cordoned_by_controller {
            patch["spec"]["unschedulable"] = false.into();
        }
        api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        let condition = json!({"status": {"conditions": [{"type": DRIFT_CONDITION, "$patch": "delete"}]}});
        api.patch_status(&name, &PatchParams::default(), &Patch::Strategic(condition)).await?;
        // Last, because it is how the Node is found again.
        let labels = json!({"metadata": {"labels": {GROUP_LABEL: null, BUNDLE_LABEL: null, ADDRESSES_LABEL: null}}});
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
