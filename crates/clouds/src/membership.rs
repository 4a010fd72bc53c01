//! Asks the cloud who a machine is. It runs on a control-plane node, with the rights that the cloud's controller has.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use kubeplumb_protocol::cloud::{Member, Platform};
use kubeplumb_syntax::gcfg;

use crate::{Instance, aws, gce, name_prefix, openstack};

/// By providerID, those that are live machines of the cluster. `config` is the text of the cloud config.
pub fn members(
    platform: &Platform,
    cluster: &str,
    config: &str,
    provider_ids: &[String],
) -> Result<BTreeMap<String, Member>> {
    let sections = gcfg::parse("", config).sections.into_iter().filter(|it| it.name.eq_ignore_ascii_case("global"));
    let keys = sections.flat_map(|it| it.variables).filter_map(|it| Some((it.name.to_lowercase(), it.value?)));
    let keys: BTreeMap<String, String> = keys.collect();
    // A stranger has chosen these, and they become part of a request's path.
    let is_plain =
        |id: &&str| id.chars().all(|c| c.is_ascii_alphanumeric() || "-.:/".contains(c)) && !id.contains("..");
    let asked: Vec<&str> = provider_ids.iter().map(String::as_str).filter(is_plain).collect();
    let found = match platform {
        Platform::OpenStack => openstack::live_machines(keys, &asked)?,
        Platform::Aws => aws::live_machines(cluster, keys.get("region").context("the config has no region")?, &asked)?,
        Platform::Gce { project } => gce::live_machines(cluster, project, &asked)?,
    };
    let member = |(id, Instance { name, group, private, .. }): (String, Instance)| {
        let address = private.filter(|_| name.starts_with(&name_prefix(cluster, &group)))?;
        Some((id, Member { name, group, address }))
    };
    Ok(found.into_iter().filter_map(member).collect())
}
