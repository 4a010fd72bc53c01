//! Secrets' encryption with a key that only the control plane's disks and the backups hold.
//!
//! Every such node has two configurations with that key. A bundle names one, and so holds no secret.

use serde::{Deserialize, Serialize};

use crate::Bundle;

pub const FLAG: &str = "encryption-provider-config";
pub const SETTING: &str = "encryptSecrets";

/// With it, the API server reads encrypted Secrets and writes plain ones.
pub const READING: &str = "/etc/kubernetes/pki/encryption-reading.json";
pub const WRITING: &str = "/etc/kubernetes/pki/encryption-writing.json";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Encryption {
    /// The API server's configuration, which may also be the spec's own.
    pub file: Option<String>,
    /// What holds of every Secret in etcd.
    pub is_complete: Option<bool>,
}

impl Encryption {
    pub fn of(bundle: &Bundle) -> Self {
        let declared = |name| bundle.settings.get(name).map(|setting| &setting.declared);
        Self {
            file: declared(Bundle::ENCRYPTION).and_then(|path| Some(path.as_str()?.into())),
            is_complete: declared(SETTING).and_then(|on| on.as_bool()),
        }
    }

    pub fn has_own_key(&self) -> bool {
        matches!(self.file.as_deref(), Some(READING | WRITING))
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
