//! A backup is a tar file of `backup.json` and `etcd.db`, encrypted with age.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use kubeplumb_cluster::StateCopy;
use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::{Bundle, Record, SecretValue, Secrets, Trust, file_digest};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

const CONTENTS: &str = "backup.json";
const SNAPSHOT: &str = "etcd.db";
const MAX_CONTENTS_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Contents {
    pub name: String,
    pub time: Timestamp,
    /// The one that took it on the schedule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    pub record: Record,
    /// It names the release, which is in the snapshot with its history.
    pub trust: Trust,
    /// What the control plane ran.
    pub bundle: Bundle,
    pub secrets: Secrets,
    /// The authorities, the service-account keys and the encryption keys, by path.
    pub files: BTreeMap<String, SecretValue>,
    pub snapshot_digest: String,
    /// A backup by kubeplumb 0.2.0 has none, nor has a scheduled one of a `local` cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<StateCopy>,
}

impl Document for Contents {
    const NAME: &'static str = "backup";
    /// The snapshot may hold releases that 0.2.0 cannot read.
    const FORMAT: u32 = 2;
}

#[allow(deprecated, reason = "signers have SSH keys, and most age keys are not post-quantum")]
fn recipient(text: &str) -> Result<Box<dyn age::Recipient>> {
    match (
        text.parse::<age::pq::Recipient>(),
        text.parse::<age::x25519::Recipient>(),
        text.parse::<age::ssh::Recipient>(),
    ) {
        (Ok(key), ..) => Ok(Box::new(key)),
        (_, Ok(key), _) => Ok(Box::new(key)),
        (.., Ok(key)) => Ok(Box::new(key)),
        _ => bail!("age cannot encrypt to `{text}`: give an age, ssh-ed25519 or ssh-rsa public key"),
    }
}

/// With no `recipients`, those of the signers that age can encrypt to.
pub fn or_signers(recipients: &[String], trust: &Trust) -> Result<Vec<String>> {
    let signers = trust.signers.iter().map(ToString::to_string).filter(|key| recipient(key).is_ok());
    let keys = if recipients.is_empty() { signers.collect() } else { recipients.to_vec() };
    ensure!(
        !keys.is_empty(),
        "age can encrypt to none of the signers' keys: add an ssh-ed25519 one to `signers`, or name other keys with \
         `backups.recipients` or `backup --recipient`"
    );
    Ok(keys)
}

pub fn write(path: &Path, contents: &Contents, snapshot: &Path, recipients: &[String]) -> Result<()> {
    let recipients = recipients.iter().map(|text| recipient(text)).collect::<Result<Vec<_>>>()?;
    let folder = std::path::absolute(path)?.parent().context("it is no file's path")?.to_owned();
    let file = NamedTempFile::new_in(&folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    let mut tar =
        tar::Builder::new(age::Encryptor::with_recipients(recipients.iter().map(|it| &**it))?.wrap_output(&file)?);
    let (text, mut header) = (contents.encode(), tar::Header::new_gnu());
    header.set_size(text.len() as u64);
    header.set_mode(0o600);
    tar.append_data(&mut header, CONTENTS, text.as_bytes())?;
    tar.append_file(SNAPSHOT, &mut File::open(snapshot)?)?;
    tar.into_inner()?.finish()?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    Ok(File::open(folder)?.sync_all()?)
}

/// `identity` is an OpenSSH private key or an age identity file. The whole archive is checked.
pub fn read(path: &Path, identity: &str, snapshot: &NamedTempFile) -> Result<Contents> {
    let mut identities: Vec<Box<dyn age::Identity>> = Vec::new();
    identities.extend(age::ssh::Identity::from_buffer(identity.as_bytes(), None).map(|key| Box::new(key) as _));
    for line in identity.lines().map(str::trim) {
        identities.extend(line.parse::<age::pq::Identity>().map(|key| Box::new(key) as _));
        identities.extend(line.parse::<age::x25519::Identity>().map(|key| Box::new(key) as _));
    }
    let damaged = || format!("{} is damaged, or is no backup", path.display());
    let decryptor = age::Decryptor::new_buffered(BufReader::new(fs_err::File::open(path)?)).with_context(damaged)?;
    let plain = decryptor.decrypt(identities.iter().map(|it| &**it)).map_err(|error| match error {
        age::DecryptError::NoMatchingKeys => anyhow!(
            "{} was not encrypted to this key: it is another cluster's, or needs --identity or --signing-key",
            path.display()
        ),
        other => anyhow!(other).context(damaged()),
    })?;
    let text = unpack(plain, snapshot).with_context(damaged)?;
    let contents = Contents::decode(&text)?;
    ensure!(file_digest(snapshot.path())? == contents.snapshot_digest, damaged());
    Ok(contents)
}

fn unpack(plain: impl Read, mut snapshot: &NamedTempFile) -> Result<String> {
    let (mut tar, mut text) = (tar::Archive::new(plain), String::new());
    for entry in tar.entries()? {
        let mut entry = entry?;
        match entry.path()?.to_str() {
            Some(CONTENTS) => drop(entry.take(MAX_CONTENTS_BYTES).read_to_string(&mut text)?),
            Some(SNAPSHOT) => drop(io::copy(&mut entry, &mut snapshot)?),
            other => bail!("it holds `{}`, which needs a newer kubeplumb", other.unwrap_or_default()),
        }
    }
    // age notices a missing end only when it is read.
    io::copy(&mut tar.into_inner(), &mut io::sink())?;
    Ok(text)
}
