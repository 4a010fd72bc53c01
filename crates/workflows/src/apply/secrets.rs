//! Writes every Secret again, as the API servers now would.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Client, ResourceExt};
use serde_json::json;

use crate::api::Api;

pub fn rewrite(api: &Api) -> Result<()> {
    let mut page = ListParams::default().limit(200);
    loop {
        page.continue_token = api.retry(async |client| rewrite_page(client, &page).await)?;
        if page.continue_token.is_none() {
            return Ok(());
        }
    }
}

/// Returns the next page's token. No Secret's data comes to this machine.
async fn rewrite_page(client: &Client, page: &ListParams) -> Result<Option<String>> {
    let listed = kube::Api::<Secret>::all(client.clone()).list_metadata(page).await?;
    let touch = async |secret: &kube::core::PartialObjectMeta<Secret>| {
        let api = kube::Api::<Secret>::namespaced(client.clone(), &secret.namespace().unwrap_or_default());
        // The API server stores an unchanged object again if it was stored with another key.
        match api.patch_metadata(&secret.name_any(), &PatchParams::default(), &Patch::Merge(json!({}))).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            patched => patched.map(drop),
        }
    };
    stream::iter(&listed.items).map(touch).buffer_unordered(8).try_collect::<()>().await?;
    Ok(listed.metadata.continue_.filter(|token| !token.is_empty()))
}
