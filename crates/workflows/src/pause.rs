//! `pause` and `continue`.

use anyhow::{Result, ensure};
use kubeplumb_cluster::rollout::Rollout;
use kubeplumb_protocol::ReleaseFormat;
use serde::Serialize;

use crate::ClusterHandle;
use crate::operator::author;

#[derive(Serialize)]
pub struct Paused {
    pub paused: bool,
    /// The nodes whose turns have begun, and go on to their end.
    pub changing: Vec<String>,
}

pub fn set(cluster: &ClusterHandle, paused: bool) -> Result<Paused> {
    let by = paused.then(author).transpose()?;
    let (api, snapshot) = cluster.open()?;
    ensure!(
        snapshot.history.newest().is_some_and(|release| release.format > ReleaseFormat::Plain),
        "the cluster's controller is of kubeplumb 0.2.0, which cannot pause; `kubeplumb apply` upgrades it"
    );
    let rollout = api.retry(async |client| Rollout::set_paused(client, by.as_deref()).await)?;
    Ok(Paused { paused, changing: rollout.slots.into_keys().collect() })
}
