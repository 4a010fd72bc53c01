//! What the commands do besides, for a cluster on a cloud.

pub(crate) mod artifacts;
pub(crate) mod build;
pub(crate) mod user_data;
pub(crate) mod workers;

use anyhow::{Context, Result, ensure};
use kubeplumb_cluster::{join_token, store};
use kubeplumb_infra::NO_ENDPOINT_YET;
use kubeplumb_plan::Plan;
use kubeplumb_protocol::{Bundle, Trust};
use kubeplumb_spec::Spec;
use serde_json::Value;

use crate::ClusterHandle;
use crate::cloud_config::Config;

/// The cloud's files, as `render` shows them.
pub struct Preview {
    /// `None` where the machines already exist.
    pub template: Option<Value>,
    pub config: String,
}

/// Secrets are masked, and what `apply` has yet to make is left open.
pub fn preview(spec: &Spec, cluster: &ClusterHandle) -> Result<Option<Preview>> {
    let Some(account) = cluster.infra.account() else { return Ok(None) };
    account.refresh()?;
    let config = Config::new(spec, &account.found()?)?.context("the spec names no cloud")?.masked;
    let template = cluster.cloud().map(|_| {
        let user_data = user_data::UserData {
            endpoint: NO_ENDPOINT_YET.into(),
            authority: "(made by apply)".into(),
            trust: Trust::default(),
            artifact_servers: Vec::new(),
        };
        let numbers = 1..=spec.groups[0].count;
        let control_plane = numbers.map(|number| kubeplumb_clouds::control_plane_name(&spec.name, number)).collect();
        let user_data = user_data.scripts(spec, account, |_| "(secret)".into())?;
        account.driver()?.template(&kubeplumb_clouds::InfraSpec { control_plane, user_data, ..Default::default() })
    });
    Ok(Some(Preview { template: template.transpose()?, config }))
}

pub(crate) async fn share(client: &kube::Client, cluster: &ClusterHandle, plan: &Plan) -> Result<()> {
    let Some(account) = cluster.infra.account() else { return Ok(()) };
    store::put_cloud_facts(client, &account.found()?.0).await?;
    match &plan.observed.cloud {
        Some(cloud) => join_token::publish(client, &cloud.tokens).await,
        None => Ok(()),
    }
}

/// Some of a cloud config follows from the cloud's state, which a rollback does not bring back.
pub(crate) fn check_rollback(present: &Bundle, past: &Bundle) -> Result<()> {
    let declared = |bundle: &Bundle, name: &str| bundle.settings.get(name).map(|setting| setting.declared.clone());
    for (name, harm) in [
        ("cloudConfig.global.multizone", "have the controller delete the nodes of other zones"),
        ("cloudConfig.Global.application-credential-id", "bring back a credential that no longer works"),
    ] {
        let is_same = declared(present, name) == declared(past, name);
        ensure!(is_same, "that release has another `{name}`, which could {harm}: edit the spec and apply instead");
    }
    Ok(())
}

/// What `destroy` would leave in the cloud.
pub fn survivors(cluster: &ClusterHandle) -> Result<Vec<String>> {
    cluster.infra.account().map_or_else(|| Ok(Vec::new()), |account| account.driver()?.survivors())
}
