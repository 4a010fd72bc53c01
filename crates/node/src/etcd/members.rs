//! etcd's members, through their JSON gateways.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use kube::config::{AuthInfo, KubeConfigOptions};
use kube::{Client, Config};
use kubeplumb_protocol::etcd_version;
use kubeplumb_protocol::paths::PKI;
use serde_json::{Value, json};

use super::MEMBER;

pub(super) const OWN: &str = "https://127.0.0.1:2379";

/// The member may be dead, or gone already. One that never started has an address and no name.
pub async fn remove_member(name: &str, address: IpAddr) -> Result<()> {
    let client = client(OWN).await?;
    let peer = json!([format!("https://{address}:2380")]);
    let list = call(&client, "cluster/member/list", &json!({})).await?;
    let members = list["members"].as_array().context("etcd lists no members")?;
    for member in members.iter().filter(|member| member["name"] == name || member["peerURLs"] == peer) {
        call(&client, "cluster/member/remove", &json!({"ID": member["ID"]})).await?;
    }
    Ok(())
}

/// False while this node's member is a learner, or does not answer.
pub async fn is_voting() -> bool {
    status(OWN).await.is_ok_and(|status| status["isLearner"] != true)
}

/// Whether another member is seen to run the minor version that this node's does. If so, the cluster keeps that version.
pub async fn has_member_on_minor() -> Result<bool> {
    let minor = |status: &Value| Some(etcd_version(status["version"].as_str()?)?.0);
    let own = status(OWN).await?;
    let list = call(&client(OWN).await?, "cluster/member/list", &json!({})).await?;
    let others = list["members"].as_array().into_iter().flatten().filter(|it| it["ID"] != own["header"]["member_id"]);
    for url in others.filter_map(|member| member["clientURLs"][0].as_str()) {
        if status(url).await.is_ok_and(|other| minor(&other) == minor(&own)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Has this member write a snapshot, so that the next minor version replays no change of members. etcd 3.6 takes one
/// in the middle of its first replay, and from its second start lacks the members that joined later in the log.
pub async fn advance_to_snapshot() -> Result<()> {
    let client = client(OWN).await?;
    if call(&client, "cluster/member/list", &json!({})).await?["members"][1].is_null() {
        return Ok(());
    }
    let newest = || {
        let files = fs_err::read_dir(format!("{MEMBER}/snap")).into_iter().flatten().flatten();
        files.map(|file| file.path()).filter(|path| path.extension().is_some_and(|it| it == "snap")).max()
    };
    let (before, deadline) = (newest(), Instant::now() + Duration::from_secs(600));
    // Listing alarms adds an entry to the log, and changes nothing.
    let question = json!({"action": "GET"});
    while newest() == before {
        ensure!(Instant::now() < deadline, "etcd wrote no snapshot: first apply a lower `snapshot-count` for it");
        try_join_all((0..32).map(|_| call(&client, "maintenance/alarm", &question))).await?;
    }
    Ok(())
}

/// Whether this node's member lets that client in. It must be answering its own.
pub async fn accepts(user: AuthInfo) -> Result<bool> {
    let mut config = config(OWN).await?;
    config.auth_info = user;
    let client = Client::try_from(config)?;
    match call(&client, "maintenance/status", &json!({})).await {
        Err(silence) if silence.is::<tokio::time::error::Elapsed>() => Err(silence),
        answer => status(OWN).await.map(|_| answer.is_ok()),
    }
}

pub(super) async fn status(server: &str) -> Result<Value> {
    call(&client(server).await?, "maintenance/status", &json!({})).await
}

pub(super) async fn client(server: &str) -> Result<Client> {
    Ok(config(server).await?.try_into()?)
}

async fn config(server: &str) -> Result<Config> {
    let file = |name| format!("{PKI}/etcd/{name}");
    let cluster = json!({"server": server, "certificate-authority": file("ca.crt")});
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
    Ok(config)
}

pub(super) async fn call(client: &Client, method: &str, body: &Value) -> Result<Value> {
    call_within(Duration::from_secs(15), client, method, body).await
}

pub(super) async fn call_within(time_limit: Duration, client: &Client, method: &str, body: &Value) -> Result<Value> {
    let request = http::Request::post(format!("/v3/{method}")).body(body.to_string().into_bytes())?;
    let reply = tokio::time::timeout(time_limit, client.request(request)).await;
    reply.context("etcd did not answer")?.with_context(|| format!("etcd refused {method}"))
}
