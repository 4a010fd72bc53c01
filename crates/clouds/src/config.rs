//! The cloud controller's configuration, as far as kubeplumb derives it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// What only the cloud can tell: IDs, the account, and the cluster's own credential. Each driver has its own keys.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Found(pub BTreeMap<String, String>);

impl fmt::Debug for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// One line of the file. A list repeats its key.
#[derive(Clone, PartialEq, Eq)]
pub struct ConfigKey {
    pub section: String,
    pub key: String,
    /// `None` until the cloud has told it.
    pub value: Option<String>,
    pub is_secret: bool,
    /// `cloudConfig` may give it another value.
    pub is_default: bool,
}

impl ConfigKey {
    pub fn known(section: &str, key: &str, value: impl ToString) -> Self {
        let value = Some(value.to_string());
        Self { section: section.into(), key: key.into(), value, is_secret: false, is_default: false }
    }

    /// Its value is what `found` has under the same key.
    pub fn from(found: &Found, section: &str, key: &str) -> Self {
        Self { value: found.0.get(key).cloned(), ..Self::known(section, key, "") }
    }

    pub fn by_default(self) -> Self {
        Self { is_default: true, ..self }
    }

    pub fn secret(self) -> Self {
        Self { is_secret: true, ..self }
    }
}
