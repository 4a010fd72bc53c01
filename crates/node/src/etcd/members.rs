//! etcd's list of members, through the JSON gateway of this node's own member.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::config::KubeConfigOptions;
use kube::{Client, Config};
use kubeplumb_bundle::paths::PKI;
use serde_json::{Value, json};

/// The member may be dead, or gone already. One that never started has an address and no name.
pub async fn remove_member(name: &str, address: IpAddr) -> Result<()> {
    let client = client().await?;
    let peer = json!([format!("https://{address}:2380")]);
    let list = call(&client, "list", &json!({})).await?;
    let members = list["members"].as_array().context("etcd lists no members")?;
    for member in members.iter().filter(|member| member["name"] == name || member["peerURLs"] == peer) {
        call(&client, "remove", &json!({"ID": member["ID"]})).await?;
    }
    Ok(())
}

async fn client() -> Result<Client> {
    let file = |name| format!("{PKI}/etcd/{name}");
    let cluster = json!({"server": "https://127.0.0.1:2379", "certificate-authority": file("ca.crt")});
    let user =
        json!({"client-certificate": file("healthcheck-client.crt"), "client-key": file("healthcheck-client.key")});
    let kubeconfig = serde_json::from_value(json!({
        "clusters": [{"name": "etcd", "cluster": cluster}],
        "users": [{"name": "etcd", "user": user}],
        "contexts": [{"name": "etcd", "context": {"cluster": "etcd", "user": "etcd"}}],
        "current-context": "etcd",
    }))?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    (config.proxy_url, config.default_retry) = (None, false);
    Ok(config.try_into()?)
}

async fn call(client: &Client, verb: &str, body: &Value) -> Result<Value> {
    let request = http::Request::post(format!("/v3/cluster/member/{verb}")).body(body.to_string().into_bytes())?;
    let reply = tokio::time::timeout(Duration::from_secs(15), client.request(request)).await;
    reply.context("etcd did not answer")?.with_context(|| format!("etcd refused to {verb} members"))
}
