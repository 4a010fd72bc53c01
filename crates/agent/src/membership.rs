//! Asks the cloud about the machines that want to join, with this control-plane node's own cloud config.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use kubeplumb_node::disk::Tree;
use kubeplumb_node::state::{self, Applied};
use kubeplumb_protocol::cloud::Member;
use kubeplumb_protocol::paths::CLOUD_CONFIG;

pub fn ask_the_cloud(cluster: &str, provider_ids: &[String]) -> Result<BTreeMap<String, Member>> {
    let applied: Applied = state::load(&Tree::node())?;
    let platform = applied.bundle.platform().context("this node is on no cloud")?;
    kubeplumb_clouds::members(platform, cluster, &fs_err::read_to_string(CLOUD_CONFIG)?, provider_ids)
}
