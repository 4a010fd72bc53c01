//! The cloud's controller and volume driver as add-ons. The control plane's bundle lists their objects, so they follow
//! its cloud config and its version, also in a rollback.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::api::{DeleteParams, DynamicObject};
use kube::{Client, ResourceExt};
use kubeplumb_cluster::objects::typed;
use kubeplumb_cluster::{ReleaseHistory, store};
use kubeplumb_protocol::add_on::{AddOn, is_secret};
use kubeplumb_protocol::cloud::{CONFIG_KEY, CONTROLLER, CONTROLLER_ADD_ON, DRIVER_ADD_ON, is_cloud_add_on};
use kubeplumb_protocol::paths::{ADD_ONS, CLOUD_CONFIG};
use kubeplumb_protocol::plain;
use kubeplumb_render::Rendered;
use serde_json::{Value, json};

use super::live::LABEL;

/// The ConfigMap in which 0.2.0's controller listed the objects that it had made.
const RECEIPT: &str = "add-ons";

/// Empty without a cloud.
pub fn of(Rendered { bundle, secrets }: &Rendered, salt: &str) -> Result<BTreeMap<String, Rendered>> {
    let Some((listed, config)) = bundle.text(ADD_ONS).zip(bundle.files.get(CLOUD_CONFIG)) else {
        return Ok(BTreeMap::new());
    };
    let mut objects: Vec<Value> = serde_json::from_str(listed)?;
    let mut secret = objects.extract_if(.., |it| is_secret(it)).next().context("the cloud config has no Secret")?;
    let config = secrets.bytes(&config.content).context("the cloud config is gone")?;
    secret["data"] = json!({CONFIG_KEY: BASE64_STANDARD.encode(config)});
    let (mut controller, mut driver): (Vec<_>, Vec<_>) =
        objects.into_iter().partition(|it| plain(&it["metadata"]["name"]).starts_with(CONTROLLER));

    // With a copy of its own, the driver can go back to a config that the controller has left behind.
    let (mut copy, name) = (secret.clone(), format!("{}-volumes", plain(&secret["metadata"]["name"])));
    copy["metadata"]["name"] = name.as_str().into();
    let volumes = driver.iter_mut().filter_map(|it| it.pointer_mut("/spec/template/spec/volumes")?.as_array_mut());
    let mounts = Vec::from_iter(volumes.flatten().filter_map(|volume| volume.pointer_mut("/secret/secretName")));
    let copy = (!mounts.is_empty()).then_some(copy);
    mounts.into_iter().for_each(|mounted| *mounted = name.as_str().into());
    driver.extend(copy);
    controller.push(secret);

    let pack = |(name, objects): (&str, Vec<Value>)| {
        let (bundle, secrets) = AddOn { namespace: "kube-system".into(), inputs: None, objects }.pack(name, salt)?;
        Ok((name.to_owned(), Rendered { bundle, secrets }))
    };
    let both = [(CONTROLLER_ADD_ON, controller), (DRIVER_ADD_ON, driver)];
    both.into_iter().filter(|(_, objects)| !objects.is_empty()).map(pack).collect()
}

/// For a viewer, who knows too little of the cloud to derive them.
pub fn as_published(history: &ReleaseHistory) -> Result<BTreeMap<String, Rendered>> {
    let published = history.newest().into_iter().flat_map(|it| &it.add_ons).filter(|(name, _)| is_cloud_add_on(name));
    published
        .map(|(name, it)| Ok((name.clone(), Rendered { bundle: history.bundle(it)?, secrets: Default::default() })))
        .collect()
}

/// Who but kubeplumb has changed an object that 0.2.0 made, and so gave no label. `None` for any other object.
pub fn editors(add_on: &str, live: &DynamicObject) -> Option<Vec<String>> {
    let managers = live.managed_fields().iter().filter(|it| it.subresource.as_deref() != Some("status"));
    let (own, others): (Vec<_>, _) = managers.filter_map(|it| it.manager.clone()).partition(|it| it == "kubeplumb");
    let is_inherited = is_cloud_add_on(add_on) && !live.labels().contains_key(LABEL) && !own.is_empty();
    is_inherited.then_some(others)
}

/// Deletes what 0.2.0 made and no add-on has taken on, such as a Secret with an earlier credential.
pub async fn prune_inherited(client: &Client) -> Result<()> {
    let Some(map) = store::config_maps(client).get_opt(RECEIPT).await? else { return Ok(()) };
    let receipt: Value = serde_json::from_str(store::entry(&map, "receipt.json").unwrap_or_default())?;
    for listed in receipt["objects"].as_array().into_iter().flatten() {
        let (api, object) = typed(client, listed)?;
        if api.get_opt(&object.name_any()).await?.is_some_and(|live| editors(CONTROLLER_ADD_ON, &live).is_some()) {
            api.delete_opt(&object.name_any(), &DeleteParams::background()).await?;
        }
    }
    Ok(store::config_maps(client).delete_opt(RECEIPT, &DeleteParams::default()).await.map(drop)?)
}
