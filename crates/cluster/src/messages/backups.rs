//! What a control-plane node says of its scheduled backups.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BackupReport {
    /// Those that it follows, by their names in the spec.
    pub settings: BTreeMap<String, Value>,
    /// The bundle that it had the bucket's key from.
    pub bundle: String,
    pub last: Option<Backup>,
    pub failure: Option<String>,
    /// The newest that the bucket listed.
    pub uploaded: Option<Backup>,
    pub bucket_failure: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Backup {
    pub time: Timestamp,
    /// A path on the node, or a URL.
    pub location: String,
}
