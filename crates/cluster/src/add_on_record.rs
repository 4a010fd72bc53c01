//! How far each add-on has got. It only points to releases, so whoever can write it cannot have an object made.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use kube::api::PostParams;
use serde::{Deserialize, Serialize};

use crate::store;

pub(crate) const NAME: &str = "applied-add-ons";
const KEY: &str = "record.json";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AddOnRecord {
    /// By name.
    pub applied: BTreeMap<String, AppliedAddOn>,
    /// The releases in which an add-on, kube-proxy or CoreDNS was rolled back.
    pub failed: BTreeSet<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AppliedAddOn {
    /// The release whose version of it last became ready.
    pub ready_in: Option<u64>,
    /// A change of it was begun, and has come to no good end.
    pub is_changing: bool,
    /// The fields that the API, or a webhook, stored with another value than it was given.
    pub altered: BTreeSet<String>,
}

impl AddOnRecord {
    pub(crate) fn in_map(map: Option<&ConfigMap>) -> Self {
        map.and_then(|map| serde_json::from_str(store::entry(map, KEY)?).ok()).unwrap_or_default()
    }

    pub async fn write(&self, client: &Client) -> Result<()> {
        let (api, map) = (store::config_maps(client), store::config_map(NAME, [(KEY, serde_json::to_string(self)?)]));
        store::made(api.create(&PostParams::default(), &map).await)?;
        Ok(api.replace(NAME, &PostParams::default(), &map).await.map(drop)?)
    }
}
