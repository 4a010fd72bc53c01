//! What `verify` reads back from the cloud and the API, where no node's agent can see it.

use anyhow::Result;
use kubeplumb_clouds::{Comparison, Inspection, USER_DATA};
use kubeplumb_cluster::cloud_add_ons;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_plan::Desired;
use kubeplumb_protocol::paths::ADD_ONS;
use kubeplumb_protocol::{Observation, Verdict};
use kubeplumb_spec::Spec;

use crate::ClusterHandle;
use crate::api::Api;
use crate::verify::{NO_NODE, Row};

/// A row for each setting of each running machine.
pub fn each_machine(cluster: &ClusterHandle) -> Result<Vec<Row>> {
    let is_here = !cluster.is_remote()?;
    let Some(account) = cluster.cloud().filter(|_| is_here) else { return Ok(Vec::new()) };
    let rows = |Inspection { name, settings, .. }| {
        let own = move |it| Row { node: name.clone(), ..row(it, "reported by the cloud's API, of this machine") };
        // The node's agent proves a setting of the same name.
        let renamed = |it: Comparison| match &*it.setting {
            "machine.dataVolume" => Comparison { setting: "machine.dataVolume.size".into(), ..it },
            _ => it,
        };
        settings.into_iter().map(renamed).map(own)
    };
    Ok(account.driver()?.inspect()?.into_iter().flat_map(rows).collect())
}

/// What new machines would get, and how many there are.
pub fn machines(spec: &Spec, cluster: &ClusterHandle) -> Result<Vec<Row>> {
    let is_here = !cluster.is_remote()?;
    let Some(account) = cluster.cloud().filter(|_| is_here) else { return Ok(Vec::new()) };
    let status = account.status()?;
    let mut compared = account.driver()?.compare(&account.infra_spec(&[])?)?;
    compared.retain(|it| it.setting != USER_DATA && it.setting != "count" && it.wanted.is_some());
    let mut count = |group: &str, wanted: u32| {
        let found = status.instances.iter().filter(|instance| instance.group == group).count();
        let (wanted, found) = (Some(wanted.to_string()), Some(found.to_string()));
        compared.push(Comparison { group: group.into(), setting: "count".into(), wanted, found });
    };
    spec.groups.iter().filter(|group| group.order.autoscale.is_none()).for_each(|it| count(&it.name, it.count));
    // One that has left the spec stays while it has machines.
    status.sizes.keys().filter(|name| spec.groups.iter().all(|it| it.name != **name)).for_each(|name| count(name, 0));
    Ok(compared.into_iter().map(|it| row(it, "reported by the cloud's API")).collect())
}

pub(crate) fn add_ons(desired: &Desired, api: &Api) -> Result<Vec<Row>> {
    let bundle = &desired.groups[CONTROL_PLANE].bundle;
    if bundle.text(ADD_ONS).is_none() {
        return Ok(Vec::new());
    }
    let statuses = api.retry(async |client| cloud_add_ons::statuses(client, bundle).await)?;
    let comparison = |cloud_add_ons::AddOnStatus { object, wanted, found }| Comparison {
        group: CONTROL_PLANE.into(),
        setting: format!("addOns.{object}"),
        wanted: Some(wanted.into()),
        found: Some(found.into()),
    };
    Ok(statuses.into_iter().map(|it| row(comparison(it), "reported by the Kubernetes API")).collect())
}

fn row(Comparison { group, setting, wanted, found }: Comparison, evidence: &str) -> Row {
    let verdict = if wanted == found { Verdict::Holds } else { Verdict::Differs };
    let seen = Observation { declared: wanted.into(), observed: found.into(), verdict, evidence: evidence.into() };
    Row { node: NO_NODE.into(), group, setting, seen, is_excused: false }
}
