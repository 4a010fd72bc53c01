use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::format::Document;

/// What a home and a backup know of their cluster.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    pub id: String,
    /// Empty where a viewer has fetched the record.
    pub salt: String,
    pub fixed: BTreeMap<String, String>,
    /// Whether the first node runs and the first release is out.
    #[serde(rename = "founded")]
    pub initialized: bool,
    /// kubeplumb took it over, and did not make it.
    pub adopted: bool,
    pub detached: bool,
}

impl Document for Record {
    const NAME: &'static str = "cluster record";
    /// The fields are those of format 1. The number stops 0.2.0, which would publish over a release that it cannot read.
    const FORMAT: u32 = 2;
}
