//! Credentials for people and pipelines. An admin's rights are bound to its name, so that they can be taken away.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::{CertificateSigningRequest as Request, CertificateSigningRequestSpec};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, RoleBinding};
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use kubeplumb_protocol::{Signer, sha256};
use serde_json::{Value, json};

use crate::names::NAMESPACE;
use crate::objects;

pub const VIEWERS: &str = "kubeplumb:viewers";
/// On every role and binding here. For an admin's, its value tells the signer.
const LABEL: &str = "kubeplumb.io/operator";
const NO_KEY: &str = "no-key";
const RBAC: &str = "rbac.authorization.k8s.io/v1";
/// Those of the cluster's own parts. A viewer sees nothing of the workloads.
const VIEWED: [&str; 3] = [NAMESPACE, "kube-system", "kube-flannel"];

fn mark(signer: &Signer) -> String {
    format!("{:.12}", sha256(signer.to_string()))
}

/// Returns the user's name, which has the signer's key in it so that a later holder of `operator` gains nothing.
pub async fn bind_admin(client: &Client, operator: &str, signer: Option<&Signer>) -> Result<String> {
    let mark = signer.map_or(NO_KEY.into(), mark);
    let user = format!("{operator}:{mark}");
    let metadata = json!({"name": format!("kubeplumb:admin:{:.12}", sha256(&user)), "labels": {LABEL: mark}});
    objects::put(client, &binding(metadata, "cluster-admin", json!({"kind": "User", "name": user}))).await?;
    Ok(user)
}

pub async fn bind_viewers(client: &Client) -> Result<()> {
    let rule = |group: &str, resources: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": ["get", "list"]});
    let in_namespaces = json!([
        rule("", &["configmaps", "pods", "services"]),
        rule("apps", &["daemonsets", "deployments"]),
        rule("coordination.k8s.io", &["leases"]),
        rule("discovery.k8s.io", &["endpointslices"]),
    ]);
    let (name, local_name, viewers) =
        (VIEWERS, "kubeplumb:viewers:namespace", json!({"kind": "Group", "name": VIEWERS}));
    let metadata = |name: &str| json!({"name": name, "labels": {LABEL: "viewer"}});
    for (name, rules) in [(name, json!([rule("", &["nodes"])])), (local_name, in_namespaces)] {
        objects::put(
            client,
            &json!({"apiVersion": RBAC, "kind": "ClusterRole", "metadata": metadata(name), "rules": rules}),
        )
        .await?;
    }
    objects::put(client, &binding(metadata(name), name, viewers.clone())).await?;
    for namespace in VIEWED {
        if Api::<Namespace>::all(client.clone()).get_opt(namespace).await?.is_some() {
            let mut metadata = metadata(name);
            metadata["namespace"] = namespace.into();
            objects::put(client, &binding(metadata, local_name, viewers.clone())).await?;
        }
    }
    Ok(())
}

fn binding(metadata: Value, role: &str, subject: Value) -> Value {
    let kind = if metadata["namespace"].is_null() { "ClusterRoleBinding" } else { "RoleBinding" };
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
    json!({"apiVersion": RBAC, "kind": kind, "metadata": metadata, "roleRef": role, "subjects": [subject]})
}

/// An admin's credential that was made with no key may be that of a signer who has just left.
pub async fn unbind_all_but(client: &Client, signers: &BTreeSet<Signer>, keeps_keyless: bool) -> Result<()> {
    let kept: Vec<String> =
        signers.iter().map(mark).chain(["viewer".into()]).chain(keeps_keyless.then(|| NO_KEY.into())).collect();
    let others = ListParams::default().labels(&format!("{LABEL},{LABEL} notin ({})", kept.join(",")));
    Api::<ClusterRoleBinding>::all(client.clone()).delete_collection(&DeleteParams::default(), &others).await?;
    Ok(())
}

/// The caller's own rights may go with it, so it comes last.
pub async fn unbind_all(client: &Client) -> Result<()> {
    let (now, all) = (DeleteParams::default(), ListParams::default().labels(LABEL));
    for namespace in VIEWED {
        Api::<RoleBinding>::namespaced(client.clone(), namespace).delete_collection(&now, &all).await?;
    }
    Api::<ClusterRole>::all(client.clone()).delete_collection(&now, &all).await?;
    Api::<ClusterRoleBinding>::all(client.clone()).delete_collection(&now, &all).await?;
    Ok(())
}

/// Has the cluster sign a client's certificate. It and `request` are PEM.
pub async fn issue(client: &Client, request: &str, validity: Duration) -> Result<Vec<u8>> {
    let metadata = ObjectMeta { generate_name: Some("kubeplumb-operator-".into()), ..ObjectMeta::default() };
    let spec = CertificateSigningRequestSpec {
        request: ByteString(request.into()),
        signer_name: "kubernetes.io/kube-apiserver-client".into(),
        usages: Some(vec!["digital signature".into(), "client auth".into()]),
        expiration_seconds: Some(validity.as_secs().try_into()?),
        ..Default::default()
    };
    let api = Api::<Request>::all(client.clone());
    let name = api.create(&PostParams::default(), &Request { metadata, spec, status: None }).await?.name_any();
    let approval = json!({"status": {"conditions": [{"type": "Approved", "status": "True", "reason": "Kubeplumb"}]}});
    api.patch_approval(&name, &PatchParams::default(), &Patch::Merge(approval)).await?;
    for attempt in 1..=75 {
        tokio::time::sleep(Duration::from_millis(20) * attempt).await;
        if let Some(ByteString(certificate)) = api.get(&name).await?.status.and_then(|status| status.certificate) {
            return Ok(certificate);
        }
    }
    bail!("the controller manager has not signed the request {name}; see `kubeplumb status`")
}
