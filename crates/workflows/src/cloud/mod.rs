//! What the commands do besides, for a cluster on a cloud.

pub(crate) mod artifacts;
pub(crate) mod build;
pub(crate) mod config;
pub mod joiner;
pub(crate) mod plan;
pub(crate) mod proof;
mod user_data;
pub(crate) mod workers;

use anyhow::{Context, Result, ensure};
use kubeplumb_clouds::Found;
use kubeplumb_cluster::{Trust, join_token, store};
use kubeplumb_infra::{CloudAccount, NO_ENDPOINT_YET};
use kubeplumb_node::artifact_server;
use kubeplumb_node::disk::Tree;
use kubeplumb_node::state::{self, Identity};
use kubeplumb_protocol::Bundle;
use kubeplumb_protocol::paths::PROGRAM;
use kubeplumb_spec::{Provider, Spec};
use serde_json::Value;

use crate::Site;
use crate::api::Api;
use crate::plan::Plan;

/// The cloud's files, as `render` shows them.
pub struct Preview {
    /// `None` where the machines already exist.
    pub template: Option<Value>,
    pub config: String,
}

/// Secrets are masked, and what `apply` has yet to make is left open.
pub fn preview(spec: &Spec, site: &Site) -> Result<Option<Preview>> {
    let Some(account) = site.provider().account() else { return Ok(None) };
    account.refresh()?;
    let config = config::Config::new(spec, &account.found()?)?.context("the spec names no cloud")?.masked;
    let template = fleet(spec, site).map(|_| {
        let terms = user_data::Terms {
            endpoint: NO_ENDPOINT_YET.into(),
            authority: "(made by apply)".into(),
            trust: Trust::default(),
            artifact_servers: Vec::new(),
        };
        let numbers = 1..=spec.groups[0].count;
        let control_plane = numbers.map(|number| kubeplumb_clouds::control_plane_name(&spec.name, number)).collect();
        let user_data = terms.scripts(spec, account, |_| "(secret)".into())?;
        account.driver()?.template(&kubeplumb_clouds::InfraSpec { control_plane, user_data })
    });
    Ok(Some(Preview { template: template.transpose()?, config }))
}

/// The cloud, where it is the one that makes the machines.
pub(crate) fn fleet<'a>(spec: &Spec, site: &'a Site) -> Option<&'a CloudAccount> {
    site.provider().account().filter(|_| matches!(spec.provider, Provider::Cloud(_)))
}

/// What this machine has on record.
pub(crate) fn known(site: &Site) -> Result<Found> {
    site.provider().account().map_or_else(|| Ok(Found::default()), CloudAccount::found)
}

/// The copy in the cluster, for a colleague with no credentials for its cloud.
pub(crate) fn shared(spec: &Spec, api: &Api) -> Result<Found> {
    if spec.provider.cloud().is_none() {
        return Ok(Found::default());
    }
    Ok(Found(api.call(store::cloud_facts)?))
}

pub(crate) async fn share(client: &kube::Client, site: &Site, plan: &Plan) -> Result<()> {
    let Some(account) = site.provider().account() else { return Ok(()) };
    store::put_cloud_facts(client, &account.found()?.0).await?;
    match &plan.works {
        Some(works) => join_token::publish(client, &works.tokens).await,
        None => Ok(()),
    }
}

/// Asks the machine itself.
pub(crate) fn provider_id(site: &Site, node: &str, bundle: &Bundle) -> Result<Option<String>> {
    let Some(platform) = bundle.platform() else { return Ok(None) };
    let said = site.feed(node, &[PROGRAM, "node", "identify", node], &serde_json::to_vec(platform)?[..])?;
    Ok(Some(String::from_utf8(said)?.trim().into()))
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
pub fn survivors(site: &Site) -> Result<Vec<String>> {
    site.provider().account().map_or_else(|| Ok(Vec::new()), |account| account.driver()?.survivors())
}

/// On a control-plane node, for as long as the process runs.
pub fn open_shelf() -> Result<()> {
    let Identity { address, provider_id: Some(_), .. } = state::load(&Tree::node())? else { return Ok(()) };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::spawn(move || {
        loop {
            let Err(error) = runtime.block_on(artifact_server::serve(address));
            tracing::warn!("new workers cannot fetch their programs here: {error:#}");
            std::thread::sleep(std::time::Duration::from_secs(5));
        }
    });
    Ok(())
}
