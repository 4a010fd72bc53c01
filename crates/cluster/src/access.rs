//! The little that a node may do beyond what every kubelet may.

use std::collections::BTreeSet;

use anyhow::Result;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::names::NAMESPACE;

const RBAC: &str = "rbac.authorization.k8s.io";

pub async fn install(client: &Client) -> Result<()> {
    apply(client, None, ("", "Namespace"), NAMESPACE, json!({})).await?;
    let nodes = json!([{"kind": "Group", "name": "system:nodes"}]);
    for (namespace, rule) in [
        (Some(NAMESPACE), json!({"apiGroups": [""], "resources": ["configmaps"]})),
        (None, json!({"apiGroups": [""], "resources": ["nodes/configz"]})),
        (
            Some("kube-system"),
            json!({
                "apiGroups": ["coordination.k8s.io"],
                "resources": ["leases"],
                "resourceNames": ["kube-controller-manager"],
            }),
        ),
    ] {
        let_get(client, namespace, "kubeplumb:agent", rule, &nodes).await?;
    }
    Ok(())
}

/// Lets these nodes, and no others, read their group's Secret.
pub(crate) async fn share_secret(client: &Client, group: &str, secret: &str, nodes: &BTreeSet<String>) -> Result<()> {
    let users = nodes.iter().map(|node| json!({"kind": "User", "name": format!("system:node:{node}")})).collect();
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": [secret]});
    let_get(client, Some(NAMESPACE), &format!("kubeplumb:group:{group}"), rule, &users).await
}

async fn let_get(client: &Client, namespace: Option<&str>, name: &str, mut rule: Value, who: &Value) -> Result<()> {
    let role = if namespace.is_some() { "Role" } else { "ClusterRole" };
    rule["verbs"] = json!(["get"]);
    apply(client, namespace, (RBAC, role), name, json!({"rules": [rule]})).await?;
    let binding = json!({"roleRef": {"apiGroup": RBAC, "kind": role, "name": name}, "subjects": who});
    apply(client, namespace, (RBAC, &format!("{role}Binding")), name, binding).await
}

async fn apply(
    client: &Client,
    namespace: Option<&str>,
    (group, kind): (&str, &str),
    name: &str,
    mut object: Value,
) -> Result<()> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
    object["apiVersion"] = resource.api_version.as_str().into();
    object["kind"] = kind.into();
    object["metadata"] = json!({"name": name});
    let api: Api<DynamicObject> = match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    api.patch(name, &PatchParams::apply("kubeplumb").force(), &Patch::Apply(object)).await?;
    Ok(())
}
