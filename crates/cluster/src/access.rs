//! The little that a node may do beyond what every kubelet may.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Node;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::join_token::BEARERS;
use crate::names::NAMESPACE;

const RBAC: &str = "rbac.authorization.k8s.io";
const AGENT: &str = "kubeplumb:agent";
const JOIN: &str = "kubeplumb:join";
const GROUP: &str = "kubeplumb:group:";

pub async fn install(client: &Client) -> Result<()> {
    apply(client, None, ("", "Namespace"), json!({"metadata": {"name": NAMESPACE}})).await?;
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
        let_get(client, namespace, json!({"name": AGENT}), rule, &nodes).await?;
    }
    Ok(())
}

/// The namespace takes the releases and the groups' roles with it.
pub async fn uninstall(client: &Client) -> Result<()> {
    let cluster_wide = [AGENT, JOIN].map(|name| (None, "ClusterRole", name));
    for (namespace, role, name) in cluster_wide.into_iter().chain([(Some("kube-system"), "Role", AGENT)]) {
        for kind in [&format!("{role}Binding"), role] {
            api_for(client, namespace, (RBAC, kind)).0.delete_opt(name, &DeleteParams::default()).await?;
        }
    }
    let namespaces = api_for(client, None, ("", "Namespace")).0;
    namespaces.delete_opt(NAMESPACE, &DeleteParams::default()).await?;
    ensure!(namespaces.get_opt(NAMESPACE).await?.is_none(), "the namespace `{NAMESPACE}` is still being deleted");
    Ok(())
}

/// Lets these nodes, and no others, read their group's Secret.
pub(crate) async fn share_secret(client: &Client, group: &str, secret: &str, nodes: &BTreeSet<String>) -> Result<()> {
    let users = nodes.iter().map(|node| json!({"kind": "User", "name": format!("system:node:{node}")})).collect();
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": [secret]});
    let_get(client, Some(NAMESPACE), json!({"name": format!("{GROUP}{group}")}), rule, &users).await
}

/// Lets a machine that is joining read one Secret of its group. The right goes with its Node.
pub(crate) async fn share_with_newcomer(client: &Client, node: &Node, secret: &str) -> Result<()> {
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": [secret]});
    let user = json!([{"kind": "User", "name": format!("system:node:{}", node.name_any())}]);
    let metadata =
        json!({"name": format!("kubeplumb:node:{}", node.name_any()), "ownerReferences": [node.owner_ref(&())]});
    let_get(client, Some(NAMESPACE), metadata, rule, &user).await
}

/// Lets the groups' tokens ask to join, and nothing more.
pub(crate) async fn let_tokens_ask(client: &Client) -> Result<()> {
    let rule = json!({
        "apiGroups": ["certificates.k8s.io"],
        "resources": ["certificatesigningrequests"],
        "verbs": ["create", "get"],
    });
    grant(client, None, json!({"name": JOIN}), rule, &json!([{"kind": "Group", "name": BEARERS}])).await
}

pub(crate) async fn groups_with_a_share(client: &Client) -> Result<Vec<String>> {
    let bindings = api_for(client, Some(NAMESPACE), (RBAC, "RoleBinding")).0.list(&Default::default()).await?;
    Ok(bindings
        .into_iter()
        .filter_map(|binding| Some(binding.metadata.name?.strip_prefix(GROUP)?.to_owned()))
        .collect())
}

pub(crate) async fn end_share(client: &Client, group: &str) -> Result<()> {
    for kind in ["RoleBinding", "Role"] {
        api_for(client, Some(NAMESPACE), (RBAC, kind))
            .0
            .delete_opt(&format!("{GROUP}{group}"), &DeleteParams::default())
            .await?;
    }
    Ok(())
}

async fn let_get(
    client: &Client,
    namespace: Option<&str>,
    metadata: Value,
    mut rule: Value,
    who: &Value,
) -> Result<()> {
    rule["verbs"] = json!(["get"]);
    grant(client, namespace, metadata, rule, who).await
}

async fn grant(client: &Client, namespace: Option<&str>, metadata: Value, rule: Value, who: &Value) -> Result<()> {
    let role = if namespace.is_some() { "Role" } else { "ClusterRole" };
    apply(client, namespace, (RBAC, role), json!({"metadata": metadata, "rules": [rule]})).await?;
    let reference = json!({"apiGroup": RBAC, "kind": role, "name": metadata["name"]});
    let binding = json!({"metadata": metadata, "roleRef": reference, "subjects": who});
    apply(client, namespace, (RBAC, &format!("{role}Binding")), binding).await
}

async fn apply(client: &Client, namespace: Option<&str>, kind: (&str, &str), mut object: Value) -> Result<()> {
    let resource = api_for(client, namespace, kind).1;
    object["apiVersion"] = resource.api_version.into();
    object["kind"] = resource.kind.into();
    object["metadata"]["namespace"] = namespace.into();
    crate::add_ons::put(client, &object).await
}

fn api_for(client: &Client, namespace: Option<&str>, (group, kind): (&str, &str)) -> (Api<DynamicObject>, ApiResource) {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
    let api = match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    (api, resource)
}
