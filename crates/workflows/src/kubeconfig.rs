//! Short-lived credentials in the operator's own name.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::Cluster;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::operators;
use kubeplumb_protocol::endpoint::API_PORT;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::{Value, json};

use crate::ClusterHandle;
use crate::api::Api;
use crate::operator::author;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Admin,
    Viewer,
}

/// The private key is made here, and only the result holds it.
pub fn issue(cluster: &ClusterHandle, role: Role, validity: Duration) -> Result<Value> {
    if !cluster.has_kubeconfig() {
        // It has to name the CA that the cluster has now.
        cluster.must_be_here().and_then(|()| cluster.fetch_admin_kubeconfig())?;
    }
    let own = cluster.kubeconfig()?;
    let context = own.contexts.iter().find(|it| Some(&it.name) == own.current_context.as_ref());
    let name = context.and_then(|it| it.context.as_ref()).map(|it| it.cluster.clone()).unwrap_or_default();
    let mut entry =
        own.clusters.iter().find(|it| it.name == name).cloned().context("the kubeconfig names no cluster")?;
    let (api, operator) = (Api::new(own)?, author()?);

    // A loopback address is a tunnel's, for an operator who reaches the hosts' network only through that.
    if let Some(Cluster { server: Some(server), .. }) = &mut entry.cluster
        && !cluster.has_kubeconfig()
        && !server.starts_with("https://127.0.0.1:")
        && let Some(address) = virtual_ip(&api)?
    {
        *server = format!("https://{address}:{API_PORT}");
    }

    let mut request = CertificateParams::default();
    request.distinguished_name = DistinguishedName::new();
    let user = match role {
        Role::Admin => {
            let signer = cluster.home.signing_key()?.map(|key| key.signer());
            api.call(async |client| operators::bind_admin(client, &operator, signer.as_ref()).await)?
        }
        Role::Viewer => {
            request.distinguished_name.push(DnType::OrganizationName, operators::VIEWERS);
            api.call(operators::bind_viewers).map(|()| format!("{operator}:viewer"))?
        }
    };
    request.distinguished_name.push(DnType::CommonName, &user);
    let key = KeyPair::generate()?;
    let request = request.serialize_request(&key)?.pem()?;
    let certificate = api.call(async |client| operators::issue(client, &request, validity).await)?;
    let credentials = json!({
        "client-certificate-data": BASE64_STANDARD.encode(certificate),
        "client-key-data": BASE64_STANDARD.encode(key.serialize_pem()),
    });
    let context = format!("{user}@{name}");
    Ok(json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [entry],
        "users": [{"name": user, "user": credentials}],
        "contexts": [{"name": context, "context": {"cluster": name, "user": user}}],
        "current-context": context,
    }))
}

/// That of the last release which every node took.
fn virtual_ip(api: &Api) -> Result<Option<String>> {
    let history = api.snapshot()?.history;
    let reference = history.release(history.rollout.last_good).and_then(|it| it.groups.get(CONTROL_PLANE));
    Ok(reference.and_then(|it| Some(history.bundle(it).ok()?.virtual_ip()?.into())))
}
