//! Objects of any kind, given as JSON.

use anyhow::{Context, Result};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

pub async fn put(client: &Client, object: &Value) -> Result<()> {
    let (api, object) = typed(client, object)?;
    api.patch(&object.name_any(), &PatchParams::apply("kubeplumb").force(), &Patch::Apply(&object)).await?;
    Ok(())
}

pub fn typed(client: &Client, object: &Value) -> Result<(Api<DynamicObject>, DynamicObject)> {
    let object: DynamicObject = serde_json::from_value(object.clone())?;
    let kind = ApiResource::from_gvk(&object.types.as_ref().context("an object has no kind")?.try_into()?);
    let api = match &object.metadata.namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &kind),
        None => Api::all_with(client.clone(), &kind),
    };
    Ok((api, object))
}
