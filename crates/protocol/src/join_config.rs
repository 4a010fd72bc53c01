use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use crate::Trust;
use crate::cloud::Platform;
use crate::request::Prepare;

/// What a cloud's worker gets in its user data. The digest of the one program that reads it stands beside it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JoinConfig {
    pub name_prefix: String,
    pub group: String,
    pub platform: Platform,
    pub endpoint: String,
    pub ca_base64: String,
    pub token: String,
    pub trust: Trust,
    pub artifact_servers: Vec<Ipv4Addr>,
    pub prepare: Prepare,
    pub ignored_preflight_errors: Vec<String>,
}

impl JoinConfig {
    pub const UNIT: &str = "kubeplumb-join.service";
    pub const SCRIPT: &str = "/var/lib/kubeplumb/join";
    pub const ARTIFACT_PORT: u16 = 6444;
}
