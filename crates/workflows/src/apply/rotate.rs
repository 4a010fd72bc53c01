//! The steps between a rotation's releases.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use kubeplumb_infra::each_in_parallel;
use kubeplumb_plan::RotationStep;
use kubeplumb_protocol::paths::PKI;
use kubeplumb_protocol::request::KeepNewKeys;
use serde_json::{Value, json};

use crate::Event;
use crate::apply::context::Running;
use crate::home::AUTHORITY;

pub const TOKEN_SECRETS: &str = "type=kubernetes.io/service-account-token";
/// Kubernetes' clients read their token's file again after a minute, and give no sign of it.
const RELOAD: Duration = Duration::from_secs(60);

impl Running<'_> {
    pub fn rotate(&self, step: RotationStep) -> Result<()> {
        let &Self { plan, cluster, api, progress } = self;
        match step {
            RotationStep::SendKeys => {
                let request = KeepNewKeys(plan.desired.new_keys.clone().context("no new keys were made")?);
                each_in_parallel(cluster.control_plane()?, |host| host.call(&request))
            }
            RotationStep::ShareAuthority => {
                let host = cluster.healthy_control_plane(plan.observed.snapshot.nodes.iter())?;
                let trusted = host.read_file(&format!("{PKI}/ca.crt"))?;
                api.retry(async |client| put_cluster_info(client, &trusted).await)?;
                cluster.home.save(AUTHORITY, &trusted)?;
                cluster.share_state(Some(api), None)
            }
            RotationStep::ReissueTokens => {
                api.retry(empty_token_secrets)?;
                api.retry(async |client| {
                    let is_empty = |it: &&Secret| it.data.as_ref().is_none_or(|data| !data.contains_key("token"));
                    let empty = token_secrets(client).await?.iter().find(is_empty).map(ResourceExt::name_any);
                    ensure!(empty.is_none(), "the Secret {} has no token yet", empty.unwrap_or_default());
                    Ok(())
                })
            }
            RotationStep::AwaitTokenReload => {
                progress(Event::Step("giving pods a minute to read their new tokens"));
                std::thread::sleep(RELOAD);
                Ok(())
            }
            // The controller makes those of a cloud's groups again, from the new ones that this plan has drawn.
            RotationStep::RevokeJoinTokens => api.retry(async |client| {
                let tokens = ListParams::default().fields("type=bootstrap.kubernetes.io/token");
                let secrets = Api::<Secret>::namespaced(client.clone(), "kube-system");
                secrets.delete_collection(&DeleteParams::default(), &tokens).await.map(drop)
            }),
        }
    }
}

/// kubeadm gives a node that joins the CA from here, whatever it was told before.
async fn put_cluster_info(client: &Client, trusted: &[u8]) -> Result<()> {
    let maps = Api::<ConfigMap>::namespaced(client.clone(), "kube-public");
    let Some(text) = maps.get_opt("cluster-info").await?.and_then(|map| map.data?.remove("kubeconfig")) else {
        return Ok(());
    };
    let mut kubeconfig: Value = serde_saphyr::from_str(&text)?;
    let data = kubeconfig.pointer_mut("/clusters/0/cluster/certificate-authority-data");
    *data.context("cluster-info names no CA")? = BASE64_STANDARD.encode(trusted).into();
    let patch = json!({"data": {"kubeconfig": serde_saphyr::to_string(&kubeconfig)?}});
    Ok(maps.patch("cluster-info", &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)?)
}

async fn token_secrets(client: &Client) -> Result<Vec<Secret>> {
    Ok(Api::all(client.clone()).list(&ListParams::default().fields(TOKEN_SECRETS)).await?.items)
}

/// The controller manager signs a new token for a Secret that has none.
async fn empty_token_secrets(client: &Client) -> Result<()> {
    for secret in token_secrets(client).await? {
        let api = Api::<Secret>::namespaced(client.clone(), &secret.namespace().unwrap_or_default());
        let patch = Patch::Merge(json!({"data": {"token": null}}));
        match api.patch_metadata(&secret.name_any(), &PatchParams::default(), &patch).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => {}
            patched => drop(patched?),
        }
    }
    Ok(())
}
