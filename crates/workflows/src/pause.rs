//! `pause` and `continue`.

use anyhow::Result;
use kubeplumb_cluster::rollout::Rollout;
use serde::Serialize;

use crate::Site;
use crate::plan::author;

#[derive(Serialize)]
pub struct Paused {
    pub paused: bool,
    /// The nodes whose turns have begun, and go on to their end.
    pub changing: Vec<String>,
}

pub fn set(site: &Site, paused: bool) -> Result<Paused> {
    let by = paused.then(author).transpose()?;
    let rollout = site.open()?.0.persist(async |client| Rollout::set_paused(client, by.as_deref()).await)?;
    Ok(Paused { paused, changing: rollout.slots.into_keys().collect() })
}
