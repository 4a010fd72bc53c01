//! kubeplumb's namespace, and the little that a node may do beyond what every kubelet may.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Node;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind};
use kube::{Api, Client, Resource, ResourceExt};
use kubeplumb_protocol::plain;
use serde_json::{Value, json};

use crate::names::{BEARERS, NAMESPACE};
use crate::{objects, trial};

const RBAC: &str = "rbac.authorization.k8s.io";
const AGENT: &str = "kubeplumb:agent";
const JOIN: &str = "kubeplumb:join";
const GROUP: &str = "kubeplumb:group:";

fn objects() -> Vec<Value> {
    let nodes = json!([{"kind": "Group", "name": "system:nodes"}]);
    let lease = json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": ["kube-controller-manager"]});
    let grants = [
        (Some(NAMESPACE), json!({"apiGroups": [""], "resources": ["configmaps"]})),
        (None, json!({"apiGroups": [""], "resources": ["nodes/configz"]})),
        (Some("kube-system"), lease),
    ];
    let roles = grants.into_iter().flat_map(|(namespace, rule)| grant(namespace, json!({"name": AGENT}), rule, &nodes));
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
    [namespace, trial::priority_class()].into_iter().chain(roles).collect()
}

pub async fn install(client: &Client) -> Result<()> {
    let namespace = api_for(client, None, ("", "Namespace")).get_opt(NAMESPACE).await?;
    let is_going = namespace.is_some_and(|namespace| namespace.metadata.deletion_timestamp.is_some());
    ensure!(!is_going, "the namespace `{NAMESPACE}` is still being deleted");
    put_all(client, objects()).await
}

/// Names what `install` would make or put right. What the caller may not read is passed over.
pub async fn missing(client: &Client) -> Result<Vec<String>> {
    let look = async |wanted: Value| {
        let (api, object) = objects::typed(client, &wanted)?;
        let is_right = match api.get_opt(&object.name_any()).await {
            Err(kube::Error::Api(status)) if status.code == 403 => true,
            found => found?.is_some_and(|found| {
                let first_subject = |object: &Value| object["subjects"][0]["name"].clone();
                found.metadata.deletion_timestamp.is_none()
                    && found.data["rules"] == wanted["rules"]
                    && first_subject(&found.data) == first_subject(&wanted)
            }),
        };
        let namespace = object.namespace().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        anyhow::Ok((!is_right).then(|| format!("{} {namespace}{}", plain(&wanted["kind"]), object.name_any())))
    };
    // Side by side, each request would cost a TLS handshake.
    let mut missing = Vec::new();
    for object in objects() {
        missing.extend(look(object).await?);
    }
    Ok(missing)
}

/// The namespace takes the releases and the groups' roles with it.
pub async fn uninstall(client: &Client) -> Result<()> {
    let cluster_wide = [AGENT, JOIN].map(|name| (None, "ClusterRole", name));
    for (namespace, role, name) in cluster_wide.into_iter().chain([(Some("kube-system"), "Role", AGENT)]) {
        for kind in [&format!("{role}Binding"), role] {
            api_for(client, namespace, (RBAC, kind)).delete_opt(name, &DeleteParams::default()).await?;
        }
    }
    trial::lead::remove_policies(client, trial::LABEL).await?;
    let (classes, class) = objects::typed(client, &trial::priority_class())?;
    classes.delete_opt(&class.name_any(), &DeleteParams::default()).await?;
    let namespaces = api_for(client, None, ("", "Namespace"));
    namespaces.delete_opt(NAMESPACE, &DeleteParams::default()).await?;
    ensure!(namespaces.get_opt(NAMESPACE).await?.is_none(), "the namespace `{NAMESPACE}` is still being deleted");
    Ok(())
}

/// Lets these nodes, and no others, read their group's Secret.
pub(crate) async fn share_secret(client: &Client, group: &str, secret: &str, nodes: &BTreeSet<String>) -> Result<()> {
    let users = nodes.iter().map(|node| json!({"kind": "User", "name": format!("system:node:{node}")})).collect();
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": [secret]});
    put_all(client, grant(Some(NAMESPACE), json!({"name": format!("{GROUP}{group}")}), rule, &users)).await
}

/// Lets a machine that is joining read one Secret of its group. The right goes with its Node.
pub(crate) async fn share_with_newcomer(client: &Client, node: &Node, secret: &str) -> Result<()> {
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": [secret]});
    let user = json!([{"kind": "User", "name": format!("system:node:{}", node.name_any())}]);
    let metadata =
        json!({"name": format!("kubeplumb:node:{}", node.name_any()), "ownerReferences": [node.owner_ref(&())]});
    put_all(client, grant(Some(NAMESPACE), metadata, rule, &user)).await
}

/// Lets the groups' tokens ask to join, and nothing more.
pub(crate) async fn let_tokens_ask(client: &Client) -> Result<()> {
    let rule = json!({
        "apiGroups": ["certificates.k8s.io"],
        "resources": ["certificatesigningrequests"],
        "verbs": ["create", "get"],
    });
    put_all(client, grant(None, json!({"name": JOIN}), rule, &json!([{"kind": "Group", "name": BEARERS}]))).await
}

pub(crate) async fn groups_with_a_share(client: &Client) -> Result<Vec<String>> {
    let bindings = api_for(client, Some(NAMESPACE), (RBAC, "RoleBinding")).list(&Default::default()).await?;
    Ok(bindings
        .into_iter()
        .filter_map(|binding| Some(binding.metadata.name?.strip_prefix(GROUP)?.to_owned()))
        .collect())
}

pub(crate) async fn end_share(client: &Client, group: &str) -> Result<()> {
    for kind in ["RoleBinding", "Role"] {
        api_for(client, Some(NAMESPACE), (RBAC, kind))
            .delete_opt(&format!("{GROUP}{group}"), &DeleteParams::default())
            .await?;
    }
    Ok(())
}

/// A role and its binding. A rule that names no verb allows `get`.
fn grant(namespace: Option<&str>, mut metadata: Value, mut rule: Value, who: &Value) -> [Value; 2] {
    let (version, role) = (format!("{RBAC}/v1"), if namespace.is_some() { "Role" } else { "ClusterRole" });
    metadata["namespace"] = namespace.into();
    if rule["verbs"].is_null() {
        rule["verbs"] = json!(["get"]);
    }
    let reference = json!({"apiGroup": RBAC, "kind": role, "name": metadata["name"]});
    [
        json!({"apiVersion": version, "kind": role, "metadata": metadata, "rules": [rule]}),
        json!({"apiVersion": version, "kind": format!("{role}Binding"), "metadata": metadata, "roleRef": reference, "subjects": who}),
    ]
}

async fn put_all(client: &Client, objects: impl IntoIterator<Item = Value>) -> Result<()> {
    for object in objects.into_iter().collect::<Vec<_>>() {
        objects::put(client, &object).await?;
    }
    Ok(())
}

fn api_for(client: &Client, namespace: Option<&str>, (group, kind): (&str, &str)) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}
