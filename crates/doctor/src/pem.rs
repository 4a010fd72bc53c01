//! PEM files, as Go reads them, and the keys in them.

use base64::prelude::{BASE64_STANDARD, Engine};

const ED25519: [u8; 5] = [6, 3, 0x2b, 0x65, 0x70];
/// A private key that is shorter leaves out its public part.
const LEAST_WHOLE_KEY: usize = 110;

pub struct Block {
    pub label: String,
    pub der: Vec<u8>,
    pub is_encrypted: bool,
}

/// Go passes over a block that is malformed.
pub fn blocks(pem: &[u8]) -> Vec<Block> {
    let text = format!("\n{}", String::from_utf8_lossy(pem));
    let block = |rest: &str| {
        let (first, rest) = rest.split_once('\n')?;
        let label = first.trim_end().strip_suffix("-----")?;
        let (body, _) = rest.split_once(&format!("\n-----END {label}-----"))?;
        let data: String = body.lines().filter(|line| !line.contains(':')).flat_map(str::split_whitespace).collect();
        let is_encrypted = label.starts_with("ENCRYPTED") || body.contains(",ENCRYPTED");
        Some(Block { label: label.into(), der: BASE64_STANDARD.decode(data).ok()?, is_encrypted })
    };
    text.split("\n-----BEGIN ").skip(1).filter_map(block).collect()
}

/// Go's decoder skips line ends.
pub fn base64(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()
}

impl Block {
    pub fn is_private_key(&self) -> bool {
        self.label.ends_with("PRIVATE KEY") && !self.is_encrypted && !self.label.starts_with("OPENSSH")
    }

    pub fn is_ed25519(&self) -> bool {
        self.der.windows(ED25519.len()).take(12).any(|window| window == ED25519)
    }

    /// Whether this private key is the one of another key, public or private, whatever their encodings.
    pub fn pairs_with(&self, other: &[u8]) -> Option<bool> {
        // In every encoding, the first piece lies in an RSA key's modulus, and the second in an EC key's point.
        let pieces = [other.get(48..80)?, &other[other.len() - 32..]];
        (self.der.len() >= LEAST_WHOLE_KEY).then(|| self.der.windows(32).any(|window| pieces.contains(&window)))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Certificate,
    PrivateKey,
    /// A private key or a certificate will do for one.
    PublicKey,
}

impl Wanted {
    /// Completes "the file ...", where it lacks what is wanted. It tells nothing of a key.
    pub fn lacking_in(self, pem: &[u8]) -> Option<&'static str> {
        let blocks = blocks(pem);
        let has = |end: &str| blocks.iter().any(|block| block.label.ends_with(end));
        let has_key = blocks.iter().any(Block::is_private_key);
        let is_there = match self {
            Self::Certificate => blocks.iter().any(|block| block.label == "CERTIFICATE"),
            Self::PrivateKey => has_key,
            Self::PublicKey => has_key || has("PUBLIC KEY") || has("CERTIFICATE"),
        };
        let text = String::from_utf8_lossy(pem);
        Some(match () {
            () if is_there => return None,
            () if text.trim().is_empty() => "is empty",
            () if text.starts_with("ssh-") || text.starts_with("ecdsa-") || text.contains("OPENSSH") => {
                "is in OpenSSH's format"
            }
            () if blocks.iter().any(|block| block.is_encrypted) => "holds a key with a passphrase",
            () if has("REQUEST") => "holds a request for a certificate",
            () if has_key => "holds a private key",
            () if has("PUBLIC KEY") => "holds a public key",
            () if has("CERTIFICATE") && self == Self::PrivateKey => "holds a certificate",
            () if text.contains("-----BEGIN") => "holds PEM that is damaged, or of another kind",
            () => "is not PEM",
        })
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Certificate => "a certificate in PEM",
            Self::PrivateKey => "a private key in PEM, with no passphrase",
            Self::PublicKey => "an RSA or ECDSA key in PEM",
        }
    }
}
