//! A cluster's folder on the operator's machine. It holds private keys, and a copy of the cluster's state.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use kubeplumb_cluster::Overtaken;
use kubeplumb_plan::Plan;
pub use kubeplumb_protocol::Record;
use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::{SigningKey, Trust};
use kubeplumb_spec::read_named_file;
use serde_json::Value;
use tempfile::NamedTempFile;

const RECORD: &str = "cluster.json";
const SIGNING_KEY: &str = "signing-key";
pub const ADMIN: &str = "admin.conf";
pub const AUTHORITY: &str = "ca.crt";

pub struct Home {
    pub folder: PathBuf,
    given_key: Option<PathBuf>,
    ask_passphrase: fn(&Path) -> Result<String>,
    /// Read once, since it may take a passphrase.
    key: OnceLock<SigningKey>,
}

impl Home {
    pub fn new(folder: PathBuf, given_key: Option<PathBuf>, ask_passphrase: fn(&Path) -> Result<String>) -> Self {
        Self { folder, given_key, ask_passphrase, key: OnceLock::new() }
    }

    pub fn has_record(&self) -> bool {
        self.path(RECORD).exists()
    }

    pub fn existing_record(&self) -> Result<Record> {
        self.record()?.context("the cluster's record is gone")
    }

    pub fn update_record(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let Some(mut record) = self.record()? else { return Ok(()) };
        change(&mut record);
        self.save_record(&record)
    }

    /// Fails if another command has made a cluster here since `begun` was planned.
    pub fn ensure_unused(&self, begun: &Record) -> Result<()> {
        ensure!(self.record()?.is_none_or(|saved| saved.id == begun.id && !saved.initialized), Overtaken);
        Ok(())
    }

    pub fn key_path(&self) -> PathBuf {
        self.given_key.clone().unwrap_or_else(|| self.path(SIGNING_KEY))
    }

    pub fn record(&self) -> Result<Option<Record>> {
        let path = self.folder.join(RECORD);
        if !fs_err::exists(&path)? {
            return Ok(None);
        }
        Ok(Some(Record::decode(&fs_err::read_to_string(&path)?).with_context(|| path.display().to_string())?))
    }

    pub fn save_record(&self, record: &Record) -> Result<()> {
        self.save(RECORD, record.encode().as_bytes())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Only this user can read it, and it goes when it is dropped.
    pub fn scratch_file(&self) -> Result<NamedTempFile> {
        Ok(NamedTempFile::new_in(self.made_folder()?)?)
    }

    pub fn save(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut file = self.scratch_file()?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(self.folder.join(name))?;
        Ok(File::open(&self.folder)?.sync_all()?)
    }

    pub fn made_folder(&self) -> Result<&Path> {
        let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        made.with_context(|| format!("cannot make {}", self.folder.display())).map(|()| &*self.folder)
    }

    /// Keeps other commands with this home waiting while machines are made, started or removed.
    pub fn lock(&self) -> Result<File> {
        let lock = File::open(self.made_folder()?)?;
        lock.lock()?;
        Ok(lock)
    }

    /// The key that was given or stored, if there is one.
    pub fn signing_key(&self) -> Result<Option<SigningKey>> {
        if self.key.get().is_none() && self.has_signing_key() {
            let path = self.key_path();
            let key = SigningKey::parse(&String::from_utf8_lossy(&read_named_file(&path, 1)?), || {
                (self.ask_passphrase)(&path)
            });
            let key = key.with_context(|| format!("cannot sign with {}", path.display()))?;
            self.key.get_or_init(|| key);
        }
        Ok(self.key.get().cloned())
    }

    pub fn has_signing_key(&self) -> bool {
        self.given_key.is_some() || self.path(SIGNING_KEY).exists()
    }

    /// The file of the key that was made with the cluster, if that is the only one of these.
    pub fn is_only_generated_key(&self, keys: &[String]) -> Option<PathBuf> {
        let generated = fs_err::read_to_string(self.path(&format!("{SIGNING_KEY}.pub"))).ok()?;
        (keys == [generated.trim()]).then(|| self.path(SIGNING_KEY))
    }

    pub fn key_or_new(&self) -> Result<SigningKey> {
        if let Some(key) = self.signing_key()? {
            return Ok(key);
        }
        let key = SigningKey::generate()?;
        self.save(&format!("{SIGNING_KEY}.pub"), format!("{}\n", key.signer()).as_bytes())?;
        self.save(SIGNING_KEY, key.to_openssh()?.as_bytes()).map(|()| key)
    }

    pub fn stored_kubeconfig(&self) -> Result<Value> {
        read_kubeconfig(&self.path(ADMIN)).context("the cluster is not finished; run `kubeplumb apply` again")
    }

    pub fn forget(&self) -> Result<()> {
        Ok(fs_err::remove_dir_all(&self.folder)?)
    }
    /// The CA's certificate, if this home has seen it.
    pub fn authority(&self) -> Option<String> {
        let in_kubeconfig = || {
            let encoded = self.stored_kubeconfig().ok()?["clusters"][0]["cluster"]["certificate-authority-data"].take();
            String::from_utf8(BASE64_STANDARD.decode(encoded.as_str()?).ok()?).ok()
        };
        // The file follows the signed state, and the kubeconfig may be from the middle of a rotation.
        fs_err::read_to_string(self.path(AUTHORITY)).ok().or_else(in_kubeconfig)
    }
}

pub fn read_kubeconfig(path: &Path) -> Result<Value> {
    // The parser's own message would quote the keys.
    let document = serde_saphyr::from_slice::<Value>(&read_named_file(path, 16)?).ok();
    let document = document.filter(|document| document["clusters"][0]["cluster"].is_object());
    document.with_context(|| format!("{} is no kubeconfig; `kubeplumb kubeconfig` prints one", path.display()))
}

/// What the nodes of a new cluster pin.
pub fn first_trust(plan: &Plan, record: &Record, key: &SigningKey) -> Trust {
    Trust::initial(&record.id, plan.desired.signers.clone().unwrap_or_else(|| [key.signer()].into()))
}

/// How long its client certificate has left.
pub fn expires_in(kubeconfig: &Value) -> Option<SignedDuration> {
    let pem = BASE64_STANDARD.decode(kubeconfig["users"][0]["user"]["client-certificate-data"].as_str()?).ok()?;
    let end = x509_parser::pem::parse_x509_pem(&pem).ok()?.1.parse_x509().ok()?.validity().not_after.timestamp();
    Some(SignedDuration::from_secs(end - Timestamp::now().as_second()))
}
