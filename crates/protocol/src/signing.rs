//! OpenSSH keys, and signatures that `ssh-keygen -Y verify` can check too.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use ssh_key::rand_core::UnwrapErr;
use ssh_key::{Algorithm, HashAlg, LineEnding, PrivateKey, PublicKey, SshSig};

/// A public key without its comment, so that equal keys compare equal.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Signer(String);

impl Signer {
    fn of(key: &PublicKey) -> Self {
        Self(PublicKey::from(key.key_data().clone()).to_openssh().expect("a parsed key can be written"))
    }

    /// Who made the signature, if it is good for this purpose and text.
    pub fn behind(signature: &str, purpose: &str, text: &str) -> Option<Self> {
        let signature = SshSig::from_pem(signature).ok()?;
        let key = PublicKey::from(signature.public_key().clone());
        key.verify(purpose, text.as_bytes(), &signature).ok().map(|()| Self::of(&key))
    }

    pub fn fingerprint(&self) -> String {
        PublicKey::from_openssh(&self.0)
            .map_or_else(|_| self.0.clone(), |key| key.fingerprint(HashAlg::Sha256).to_string())
    }
}

impl FromStr for Signer {
    type Err = anyhow::Error;

    fn from_str(line: &str) -> Result<Self> {
        Ok(Self::of(&PublicKey::from_openssh(line.trim()).context("this is no OpenSSH public key")?))
    }
}

impl fmt::Display for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone)]
pub struct SigningKey(PrivateKey);

impl SigningKey {
    pub fn generate() -> Result<Self> {
        Ok(Self(PrivateKey::random(&mut UnwrapErr(getrandom::SysRng), Algorithm::Ed25519)?))
    }

    pub fn parse(text: &str, passphrase: impl FnOnce() -> Result<String>) -> Result<Self> {
        let key = PrivateKey::from_openssh(text.trim_start_matches('\u{feff}').trim())
            .context("this is no OpenSSH private key; `ssh-keygen -t ed25519` makes one")?;
        if key.is_encrypted() {
            return Ok(Self(key.decrypt(passphrase()?).context("the passphrase is wrong")?));
        }
        Ok(Self(key))
    }

    pub fn to_openssh(&self) -> Result<String> {
        Ok(self.0.to_openssh(LineEnding::LF)?.to_string())
    }

    pub fn signer(&self) -> Signer {
        Signer::of(self.0.public_key())
    }

    pub fn sign(&self, purpose: &str, text: &str) -> Result<String> {
        let signature = self.0.sign(purpose, HashAlg::Sha512, text.as_bytes()).context("this key cannot sign")?;
        Ok(signature.to_pem(LineEnding::LF)?)
    }
}

pub fn random_hex(bytes: usize) -> Result<String> {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random)?;
    Ok(hex::encode(random))
}
