//! Stored documents are JSON with a `format` number.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub trait Document: Serialize + DeserializeOwned {
    const NAME: &'static str;
    /// The newest. Every earlier one is read too.
    const FORMAT: u32;

    /// The one to write, which is older while older programs must still read it.
    fn format(&self) -> u32 {
        Self::FORMAT
    }

    fn encode(&self) -> String {
        #[derive(Serialize)]
        struct Stamped<'a, T> {
            format: u32,
            #[serde(flatten)]
            body: &'a T,
        }
        let stamped = Stamped { format: self.format(), body: self };
        serde_json::to_string(&stamped).expect("documents have only string keys")
    }

    /// Refuses a later format whole, so that no part of a document is ever skipped.
    fn decode(text: &str) -> Result<Self, FormatError> {
        #[derive(Deserialize)]
        struct Stamped {
            format: u32,
            #[serde(flatten)]
            body: serde_json::Map<String, serde_json::Value>,
        }
        let damaged = |cause| FormatError::Damaged { name: Self::NAME, cause };
        let Stamped { format, body } = serde_json::from_str(text).map_err(damaged)?;
        if !(1..=Self::FORMAT).contains(&format) {
            return Err(FormatError::Unknown { name: Self::NAME, format });
        }
        serde_json::from_value(body.into()).map_err(damaged)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("the {name} is damaged: {cause}")]
    Damaged { name: &'static str, cause: serde_json::Error },
    #[error("the {name} has format {format}, which needs a newer kubeplumb")]
    Unknown { name: &'static str, format: u32 },
}
