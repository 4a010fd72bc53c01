//! The little that a node may do beyond what every kubelet may.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::names::NAMESPACE;

const RBAC: &str = "rbac.authorization.k8s.io";
const AGENT: &str = "kubeplumb:agent";
const GROUP: &str = "kubeplumb:group:";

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
        let_get(client, namespace, AGENT, rule, &nodes).await?;
    }
    Ok(())
}

/// The namespace takes the releases and the groups' roles with it.
pub async fn uninstall(client: &Client) -> Result<()> {
    for (namespace, role) in [(None, "ClusterRole"), (Some("kube-system"), "Role")] {
        for kind in [&format!("{role}Binding"), role] {
            api_for(client, namespace, (RBAC, kind)).0.delete_opt(AGENT, &DeleteParams::default()).await?;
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
    let_get(client, Some(NAMESPACE), &format!("{GROUP}{group}"), rule, &users).await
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
    kind: (&str, &str),
    name: &str,
    mut object: Value,
) -> Result<()> {
    let (api, resource) = api_for(client, namespace, kind);
    object["apiVersion"] = resource.api_version.into();
    object["kind"] = resource.kind.into();
    object["metadata"] = json!({"name": name});
    api.patch(name, &PatchParams::apply("kubeplumb").force(), &Patch::Apply(object)).await?;
    Ok(())
}

fn api_for(client: &Client, namespace: Option<&str>, (group, kind): (&str, &str)) -> (Api<DynamicObject>, ApiResource) {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
    let api = match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    (api, resource)
}
