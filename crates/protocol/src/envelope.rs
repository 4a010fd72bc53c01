//! A release as it is stored: a signed envelope that every version can read, and a body that only some can.

use crate::format::{Document, FormatError};
use crate::sha256;
use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{Program, Release, ReleaseFormat, Signer, SignerChange, SigningKey};

/// All that a node needs to trust a release and get the kubeplumb that reads it. Its fields never change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Envelope {
    pub cluster: String,
    pub sequence: u64,
    pub signer_changes: Vec<SignerChange>,
    pub agent: Option<Program>,
    /// SHA-256 of the stored body.
    pub body: String,
}

impl Document for Envelope {
    const NAME: &'static str = "release";
    const FORMAT: u32 = ReleaseFormat::Enveloped as u32;
}

impl Envelope {
    pub fn new(release: &Release, body: &str) -> Self {
        Self {
            cluster: release.cluster.clone(),
            sequence: release.sequence,
            signer_changes: release.signer_changes.clone(),
            agent: release.programs.get(Release::AGENT).cloned(),
            body: sha256(body),
        }
    }
}

/// Nothing in it is believed until a `Trust` accepts it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Signed {
    /// The envelope, or all of a plain release.
    pub text: String,
    pub signature: String,
    /// Empty for a plain release.
    pub body: String,
}

impl Release {
    pub fn sign(&self, key: &SigningKey) -> Result<Signed> {
        match (self.format, self.encode()) {
            (ReleaseFormat::Plain, text) => Signed::new(text, String::new(), key),
            (ReleaseFormat::Enveloped, body) => Signed::new(Envelope::new(self, &body).encode(), body, key),
        }
    }

    /// Whether that is an earlier release of this one's history, unaltered.
    pub fn vouches_for(&self, signed: &Signed) -> bool {
        self.earlier.contains(&signed.digest()) && matches!(signed.envelope(), Ok(Some(_)))
    }
}

impl Signed {
    const PURPOSE: &str = "release@kubeplumb";

    pub fn new(text: String, body: String, key: &SigningKey) -> Result<Self> {
        Ok(Self { signature: key.sign(Self::PURPOSE, &text)?, text, body })
    }

    pub fn digest(&self) -> String {
        sha256(&self.text)
    }

    pub fn signer(&self) -> Option<Signer> {
        Signer::behind(&self.signature, Self::PURPOSE, &self.text)
    }

    /// The signed text decides, since anyone who can write the ConfigMap can add or remove a body.
    pub fn format(&self) -> ReleaseFormat {
        #[derive(Deserialize)]
        struct Stamp {
            format: u32,
        }
        match serde_json::from_str(&self.text) {
            Ok(Stamp { format: 1 }) => ReleaseFormat::Plain,
            _ => ReleaseFormat::Enveloped,
        }
    }

    /// `None` if the body is not the one that the envelope names.
    pub fn envelope(&self) -> Result<Option<Envelope>, FormatError> {
        Ok(match self.format() {
            ReleaseFormat::Plain => Some(Envelope::new(&self.open()?, "")),
            ReleaseFormat::Enveloped => Some(Envelope::decode(&self.text)?).filter(|it| it.body == sha256(&self.body)),
        })
    }

    /// For one whose envelope has been accepted.
    pub fn open(&self) -> Result<Release, FormatError> {
        let format = self.format();
        let text = if format == ReleaseFormat::Plain { &self.text } else { &self.body };
        Ok(Release { format, ..Release::decode(text)? })
    }
}
