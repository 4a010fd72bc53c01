//! Secret files travel beside a bundle, which holds only their salted digests.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Content, base64_text, sha256};

const SALT_BYTES: usize = 32;

/// A salt, then the content. With the salt kept here, a bundle gives nothing to guess against.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretValue(#[serde(with = "base64_text")] pub Vec<u8>);

impl fmt::Debug for SecretValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(secret)")
    }
}

/// One group's secret files, by digest.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secrets(pub BTreeMap<String, SecretValue>);

impl Secrets {
    /// The salt follows from the cluster's, so that an unchanged secret keeps its digest.
    pub fn add(&mut self, cluster_salt: &str, group: &str, path: &str, content: &[u8]) -> Content {
        let salt = Sha256::digest(format!("{group}\0{path}\0{cluster_salt}"));
        let salted = [&salt[..], content].concat();
        let digest = sha256(&salted);
        self.0.insert(digest.clone(), SecretValue(salted));
        Content::Secret(digest)
    }

    /// `None` for a secret that is missing, or is not the one that the bundle was signed with.
    pub fn bytes<'a>(&'a self, content: &'a Content) -> Option<&'a [u8]> {
        match content {
            Content::Text(text) => Some(text.as_bytes()),
            Content::Binary(bytes) => Some(bytes),
            Content::Secret(digest) => {
                let salted = self.0.get(digest).filter(|salted| sha256(&salted.0) == *digest)?;
                salted.0.get(SALT_BYTES..)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_altered_secret_is_not_handed_out() {
        let mut secrets = Secrets::default();
        let content = secrets.add("salt", "compute", "/etc/token", b"hunter2");
        assert_eq!(secrets.bytes(&content), Some(&b"hunter2"[..]));
        secrets.0.values_mut().for_each(|value| value.0.push(b'!'));
        assert_eq!(secrets.bytes(&content), None);
    }

    #[test]
    fn equal_secrets_have_unrelated_digests() {
        let digest = |salt, group| Secrets::default().add(salt, group, "/etc/token", b"hunter2");
        assert_eq!(digest("a", "compute"), digest("a", "compute"));
        assert_ne!(digest("a", "compute"), digest("b", "compute"));
        assert_ne!(digest("a", "compute"), digest("a", "infra"));
    }
}
