//! The cluster's own record of itself and its machines, as a signer has signed it. Nodes do not act on it.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::{Signer, SigningKey};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::names::{NAMESPACE, STATE};
use crate::{objects, store};

const PURPOSE: &str = "kubeplumb-state";
const TEXT_KEY: &str = "state.json";
const SIGNATURE_KEY: &str = "signature";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignedState {
    pub text: String,
    signature: String,
}

impl SignedState {
    pub fn new(text: String, key: &SigningKey) -> Result<Self> {
        Ok(Self { signature: key.sign(PURPOSE, &text)?, text })
    }

    /// `None` if it was altered.
    pub fn signer(&self) -> Option<Signer> {
        Signer::behind(&self.signature, PURPOSE, &self.text)
    }

    /// It is for the caller to say whose signature counts.
    pub async fn read(client: &Client) -> kube::Result<Option<Self>> {
        Ok(store::config_maps(client).get_opt(STATE).await?.as_ref().and_then(Self::in_map))
    }

    pub(crate) fn in_map(map: &ConfigMap) -> Option<Self> {
        Some(Self { text: store::entry(map, TEXT_KEY)?.into(), signature: store::entry(map, SIGNATURE_KEY)?.into() })
    }

    pub async fn publish(&self, client: &Client) -> Result<()> {
        let (metadata, data) = (
            json!({"name": STATE, "namespace": NAMESPACE}),
            json!({TEXT_KEY: self.text, SIGNATURE_KEY: self.signature}),
        );
        objects::put(client, &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))
            .await
            .map(drop)
    }
}

/// With its secrets, for where only root can read it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StateCopy {
    pub signed: SignedState,
    pub salt: String,
    pub facts: BTreeMap<String, String>,
}

impl Document for StateCopy {
    const NAME: &'static str = "copy of the cluster state";
    const FORMAT: u32 = 1;
}
