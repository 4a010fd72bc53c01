use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::format::Document;

/// Which node a machine is. It comes with the bootstrap, and is never taken from the API.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    pub name: String,
    pub group: String,
    pub address: IpAddr,
    /// Only on a cloud.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
}

impl Document for Identity {
    const NAME: &'static str = "identity";
    const FORMAT: u32 = 1;
}
