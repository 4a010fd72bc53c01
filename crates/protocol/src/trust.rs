//! What a node has pinned on its own disk, and the releases that it therefore accepts.

use std::collections::BTreeSet;

use crate::format::{Document, FormatError};
use serde::{Deserialize, Serialize};

use crate::{Envelope, Signed, Signer};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trust {
    pub cluster: String,
    pub signers: BTreeSet<Signer>,
    /// The newest release that was accepted.
    pub sequence: u64,
    pub digest: String,
}

impl Document for Trust {
    const NAME: &'static str = "trust";
    const FORMAT: u32 = 1;
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the release is not signed")]
    Unsigned,
    #[error("the release was altered after it was signed")]
    Altered,
    #[error("the release belongs to another cluster ({0})")]
    OtherCluster(String),
    #[error("the release is signed by {0}, which is not among the cluster's signers")]
    UnknownSigner(String),
    #[error("release {offered} is replayed: release {accepted} has already been accepted")]
    Replayed { offered: u64, accepted: u64 },
    #[error("release {0} has already been accepted with another content")]
    Reused(u64),
    #[error(transparent)]
    Format(#[from] FormatError),
}

impl Trust {
    pub fn initial(cluster: &str, signers: BTreeSet<Signer>) -> Self {
        Self { cluster: cluster.to_owned(), signers, ..Self::default() }
    }

    /// Returns the release's envelope, and what to pin from now on.
    pub fn accept(&self, signed: &Signed) -> Result<(Envelope, Self), Refusal> {
        let envelope = || signed.envelope()?.ok_or(Refusal::Altered);
        // It stays good when root on the node replaces a lost key.
        if signed.digest() == self.digest {
            return Ok((envelope()?, self.clone()));
        }
        if signed.signature.is_empty() {
            return Err(Refusal::Unsigned);
        }
        let author = signed.signer().ok_or(Refusal::Altered)?;
        let release = envelope()?;
        if release.cluster != self.cluster {
            return Err(Refusal::OtherCluster(release.cluster));
        }
        if release.sequence < self.sequence {
            return Err(Refusal::Replayed { offered: release.sequence, accepted: self.sequence });
        }
        if release.sequence == self.sequence {
            return Err(Refusal::Reused(release.sequence));
        }

        let mut signers = &self.signers;
        let mut since = self.sequence;
        for change in &release.signer_changes {
            if change.since > since && change.signer(&self.cluster).is_some_and(|signer| signers.contains(&signer)) {
                (signers, since) = (&change.signers, change.since);
            }
        }
        if !signers.contains(&author) {
            return Err(Refusal::UnknownSigner(author.fingerprint()));
        }
        let next =
            Self { signers: signers.clone(), sequence: release.sequence, digest: signed.digest(), ..self.clone() };
        Ok((release, next))
    }
}
