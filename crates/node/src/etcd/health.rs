//! etcd's size, alarms and members, and how its space is won back.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use kubeplumb_protocol::{EtcdHealth, plain};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::members::{OWN, call, call_within, client, status};

const ANSWER: Duration = Duration::from_secs(1);
/// These rewrite the whole database.
const WORK: Duration = Duration::from_secs(280);

pub struct Examination {
    pub health: EtcdHealth,
    /// Each other member that answers, by its ID.
    others: Vec<(Value, EtcdHealth)>,
}

impl Examination {
    /// The leader goes last, unless it is about to fill up.
    pub fn calls_for_defragmenting(&self) -> bool {
        let Self { health, others } = self;
        let others_go_first = health.is_leader && others.iter().any(|(_, other)| other.is_fragmented());
        health.is_fragmented() && health.lost_members.is_empty() && (!others_go_first || health.is_nearly_full())
    }
}

/// Needs no quorum, and adds nothing to etcd's log.
pub async fn examine() -> Result<Examination> {
    let (own, nothing) = (client(OWN).await?, json!({}));
    let metrics = timeout(ANSWER * 5, own.request_text(http::Request::get("/metrics").body(Vec::new())?)).await??;
    let quota = metrics.lines().find_map(|line| line.strip_prefix("etcd_server_quota_backend_bytes ")?.parse().ok());
    let quota: f64 = quota.context("etcd's metrics do not give its quota")?;
    // A negative one turns the quota off.
    let quota = if quota > 0.0 { quota as u64 } else { u64::MAX };
    let own_status = call(&own, "maintenance/status", &nothing).await?;
    let list = call(&own, "cluster/member/list", &nothing).await?;
    let members = list["members"].as_array().into_iter().flatten();
    let members = Vec::from_iter(members.filter(|member| member["ID"] != own_status["header"]["member_id"]));
    let ask = async |member: &&Value| timeout(ANSWER, status(member["clientURLs"][0].as_str()?)).await.ok()?.ok();
    let (mut health, mut others) = (health_of(&own_status, quota), Vec::new());
    for (member, answer) in members.iter().zip(join_all(members.iter().map(ask)).await) {
        match answer {
            Some(status) => others.push((member["ID"].clone(), health_of(&status, quota))),
            // One that never started has an address and no name.
            None => drop(health.lost_members.insert(plain(member.get("name").unwrap_or(&member["peerURLs"][0])))),
        }
    }
    Ok(Examination { health, others })
}

fn health_of(status: &Value, quota_bytes: u64) -> EtcdHealth {
    let number = |key: &str| status[key].as_str().and_then(|digits| digits.parse().ok()).unwrap_or_default();
    let is_raised = |alarm: &&str| status["errors"].to_string().contains(alarm);
    EtcdHealth {
        size_bytes: number("dbSize"),
        in_use_bytes: number("dbSizeInUse"),
        quota_bytes,
        is_leader: status["leader"] == status["header"]["member_id"],
        alarms: ["NOSPACE", "CORRUPT"].into_iter().filter(is_raised).map(String::from).collect(),
        ..EtcdHealth::default()
    }
}

/// A leader first hands over, so that the others go on taking writes.
pub async fn defragment() -> Result<EtcdHealth> {
    let (Examination { health, others }, own) = (examine().await?, client(OWN).await?);
    if let Some((id, _)) = others.first().filter(|_| health.is_leader) {
        tracing::info!("handing over etcd's lead");
        call(&own, "maintenance/transfer-leadership", &json!({"targetID": id})).await?;
    }
    call_within(WORK, &own, "maintenance/defragment", &json!({})).await?;
    Ok(examine().await?.health)
}

/// Drops every old revision. The API server does that by a write, which a full etcd refuses.
pub async fn compact() -> Result<()> {
    let (own, revision) = (client(OWN).await?, status(OWN).await?["header"]["revision"].take());
    match call_within(WORK, &own, "kv/compaction", &json!({"revision": revision, "physical": true})).await {
        Err(error) if format!("{error:#}").contains("has been compacted") => Ok(()),
        other => other.map(drop),
    }
}

pub async fn disarm_quota_alarms() -> Result<()> {
    let own = client(OWN).await?;
    let raised = call(&own, "maintenance/alarm", &json!({"action": "GET"})).await?;
    for alarm in raised["alarms"].as_array().into_iter().flatten().filter(|it| it["alarm"] == "NOSPACE") {
        let request = json!({"action": "DEACTIVATE", "alarm": "NOSPACE", "memberID": alarm["memberID"]});
        call(&own, "maintenance/alarm", &request).await?;
    }
    Ok(())
}
