//! One cluster as this machine reaches it. Its folder here holds private keys, and a copy of the cluster's state.

mod guard;
pub(crate) mod remote;
pub(crate) mod state;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use kube::config::Kubeconfig;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{SigningKey, members};
use kubeplumb_infra::{Machine, Provider};
use kubeplumb_node::certificates;
use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::paths::ADMIN_KUBECONFIG;
use kubeplumb_spec::{Spec, read_named_file};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::NamedTempFile;

pub use self::guard::Guard;
use crate::api::{Api, Snapshot};
use crate::{Event, Progress};

const RECORD: &str = "cluster.json";
const SIGNING_KEY: &str = "signing-key";
pub(crate) const ADMIN: &str = "admin.conf";

pub(crate) const DETACHED: &str =
    "kubeplumb was detached from this cluster; `kubeplumb apply --adopt` takes it over again";

pub struct Access {
    pub home: PathBuf,
    pub cache: PathBuf,
    pub kubeconfig: Option<PathBuf>,
    pub signing_key: Option<PathBuf>,
    pub ask_passphrase: fn(&Path) -> Result<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Record {
    pub id: String,
    /// Empty where a viewer has fetched the record.
    pub salt: String,
    pub fixed: BTreeMap<String, String>,
    /// Whether the first node runs and the first release is out.
    #[serde(rename = "founded")]
    pub initialized: bool,
    /// kubeplumb took it over, and did not make it.
    pub adopted: bool,
    pub detached: bool,
}

impl Document for Record {
    const NAME: &'static str = "cluster record";
    /// The fields are those of format 1. The number stops 0.2.0, which would publish over a release that it cannot read.
    const FORMAT: u32 = 2;
}

pub struct Site {
    /// `None` for the cluster behind `--kubeconfig`, whatever its name.
    name: Option<String>,
    folder: PathBuf,
    access: Access,
    provider: Box<dyn Provider>,
    /// Those of the spec.
    signers: Option<Vec<String>>,
    /// A cloud makes its machines.
    is_on_cloud: bool,
    /// Read once, since it may take a passphrase.
    key: OnceLock<SigningKey>,
    /// Set once the cluster has been looked for. It says why that left a doubt, if it did.
    search: OnceLock<Option<String>>,
}

impl Site {
    pub fn new(spec: Option<&Spec>, access: Access) -> Self {
        let name = spec.map(|spec| spec.name.clone());
        let folder = access.home.join("clusters").join(name.as_deref().unwrap_or_default());
        let key = access.signing_key.clone().unwrap_or_else(|| folder.join(SIGNING_KEY));
        let provider = kubeplumb_infra::provider(spec, &folder, &access.cache, &key);
        let (signers, is_on_cloud) = (
            spec.and_then(|it| it.signers.clone()),
            spec.is_some_and(|it| matches!(it.provider, kubeplumb_spec::Provider::Cloud(_))),
        );
        Self { name, folder, access, provider, signers, is_on_cloud, key: OnceLock::new(), search: OnceLock::new() }
    }

    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    pub(crate) fn provider(&self) -> &dyn Provider {
        &*self.provider
    }

    pub(crate) fn record(&self) -> Result<Option<Record>> {
        let path = self.folder.join(RECORD);
        if !fs_err::exists(&path)? {
            return Ok(None);
        }
        Ok(Some(Record::decode(&fs_err::read_to_string(&path)?).with_context(|| path.display().to_string())?))
    }

    pub(crate) fn save_record(&self, record: &Record) -> Result<()> {
        self.save(RECORD, record.encode().as_bytes())
    }

    /// Whether only the cluster's API can be used from here, and nothing is known of its machines.
    pub fn is_remote(&self) -> Result<bool> {
        self.locate()?;
        Ok(self.access.kubeconfig.is_some() && self.record()?.is_none())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Only this user can read it, and it goes when it is dropped.
    pub(crate) fn scratch_file(&self) -> Result<NamedTempFile> {
        Ok(NamedTempFile::new_in(self.made_folder()?)?)
    }

    pub(crate) fn save(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut file = self.scratch_file()?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(self.folder.join(name))?;
        Ok(File::open(&self.folder)?.sync_all()?)
    }

    fn made_folder(&self) -> Result<&Path> {
        let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        made.with_context(|| format!("cannot make {}", self.folder.display())).map(|()| &*self.folder)
    }

    /// Keeps other commands with this home waiting while machines are made, started or removed.
    pub(crate) fn lock(&self) -> Result<File> {
        let lock = File::open(self.made_folder()?)?;
        lock.lock()?;
        Ok(lock)
    }

    /// The key that was given or stored, if there is one.
    pub(crate) fn signing_key(&self) -> Result<Option<SigningKey>> {
        if let Some(key) = self.key.get() {
            return Ok(Some(key.clone()));
        }
        let stored = self.folder.join(SIGNING_KEY);
        let Some(path) = self.access.signing_key.as_ref().or(stored.exists().then_some(&stored)) else {
            return Ok(None);
        };
        let bytes = read_named_file(path, 1)?;
        let key = SigningKey::parse(&String::from_utf8_lossy(&bytes), || (self.access.ask_passphrase)(path));
        let key = key.with_context(|| format!("cannot sign with {}", path.display()))?;
        Ok(Some(self.key.get_or_init(|| key).clone()))
    }

    pub(crate) fn has_signing_key(&self) -> bool {
        self.access.signing_key.is_some() || self.path(SIGNING_KEY).exists()
    }

    /// The file of the key that was made with the cluster, if that is the only one of these.
    pub(crate) fn is_only_generated_key(&self, keys: &[String]) -> Option<PathBuf> {
        let generated = fs_err::read_to_string(self.path(&format!("{SIGNING_KEY}.pub"))).ok()?;
        (keys == [generated.trim()]).then(|| self.path(SIGNING_KEY))
    }

    pub(crate) fn key_or_new(&self, key: Option<SigningKey>) -> Result<SigningKey> {
        if let Some(key) = key {
            return Ok(key);
        }
        let key = SigningKey::generate()?;
        self.save(&format!("{SIGNING_KEY}.pub"), format!("{}\n", key.signer()).as_bytes())?;
        self.save(SIGNING_KEY, key.to_openssh()?.as_bytes()).map(|()| key)
    }

    pub fn must_be_here(&self) -> Result<()> {
        let (is_remote, doubt) =
            (self.is_remote()?, self.doubt().map(|doubt| format!(" ({doubt})")).unwrap_or_default());
        ensure!(
            !is_remote,
            "this needs the cluster's machines, which cannot be reached from here{doubt}. Those of a `local` cluster, or of \
             one that kubeplumb 0.2.0 last applied, are reached only from the home that made it"
        );
        ensure!(
            self.record()?.is_some(),
            "there is no cluster `{}` in {} or on the spec's machines{doubt}: make it with `kubeplumb apply`, or reach \
             it with --kubeconfig",
            self.name(),
            self.access.home.display()
        );
        Ok(())
    }

    /// Why a cluster that was not found may exist all the same.
    pub fn doubt(&self) -> Option<&str> {
        self.search.get()?.as_deref()
    }

    pub(crate) fn has_kubeconfig(&self) -> bool {
        self.access.kubeconfig.is_some()
    }

    /// `None` while the cluster is stopped.
    pub(crate) fn reach_api(&self) -> Result<Option<String>> {
        let endpoint = self.record()?.and_then(|mut record| record.fixed.remove(crate::desired::ENDPOINT));
        self.provider.reach_api(&endpoint.unwrap_or_default())
    }

    /// What kubeplumb itself connects with.
    pub(crate) fn kubeconfig(&self) -> Result<Kubeconfig> {
        if let Some(path) = &self.access.kubeconfig {
            // This also resolves the paths in it.
            return read_kubeconfig(path).and_then(|_| Ok(Kubeconfig::read_from(path)?));
        }
        self.must_be_here()?;
        let Some(address) = self.reach_api()? else {
            bail!("cluster `{}` is stopped; `kubeplumb apply` starts it", self.name());
        };
        self.refresh_kubeconfig()?;
        let mut document = self.stored_kubeconfig()?;
        document["clusters"][0]["cluster"]["server"] = format!("https://{address}").into();
        if self.record()?.is_some_and(|record| record.adopted) || self.provider.account().is_some() {
            // Its certificate may not name the address of a tunnel, or a cloud's outside address.
            document["clusters"][0]["cluster"]["tls-server-name"] = "kubernetes".into();
        }
        Ok(serde_json::from_value(document)?)
    }

    pub(crate) fn stored_kubeconfig(&self) -> Result<Value> {
        read_kubeconfig(&self.path(ADMIN)).context("the cluster is not finished; run `kubeplumb apply` again")
    }

    /// The nodes renew theirs, and this copy follows in time.
    fn refresh_kubeconfig(&self) -> Result<()> {
        let expires_in =
            |kubeconfig: &Value| Some(certificates::of_kubeconfig(kubeconfig)?.duration_since(Timestamp::now()));
        let stored = self.path(ADMIN).exists().then(|| self.stored_kubeconfig()).transpose()?;
        let own = stored.as_ref().map_or(Some(SignedDuration::MIN), expires_in);
        let Some(own) = own.filter(|left| left.as_hours() < 120 * 24) else { return Ok(()) };
        let machines = self.machines()?;
        let control_plane = machines.iter().filter(|machine| machine.group == CONTROL_PLANE);
        let theirs = control_plane.flat_map(|machine| self.read_file(&machine.name, ADMIN_KUBECONFIG)).next();
        match theirs.as_ref().and_then(|bytes| Some((expires_in(&serde_saphyr::from_slice(bytes).ok()?)?, bytes))) {
            Some((left, bytes)) if left > own => self.save(ADMIN, bytes),
            _ if stored.is_none() => {
                bail!("no control-plane node gives its admin.conf; if they are lost, see `kubeplumb restore`")
            }
            _ if own.is_negative() => bail!("the cluster's certificates have expired; `kubeplumb renew` repairs that"),
            _ => Ok(()),
        }
    }

    pub(crate) fn connect(&self) -> Result<Api> {
        Api::new(self.kubeconfig()?)
    }

    /// Connects, and makes sure that it is the cluster that was meant.
    pub(crate) fn open(&self) -> Result<(Api, Snapshot)> {
        self.locate()?;
        ensure!(self.record()?.is_none_or(|record| !record.detached), DETACHED);
        let api = self.connect()?;
        let snapshot = api.snapshot()?;
        if let Some((meant, found)) = self.name.as_ref().zip(snapshot.history.newest()) {
            ensure!(
                *meant == found.name,
                "the kubeconfig leads to cluster `{}`, and the spec is for `{meant}`",
                found.name
            );
        }
        ensure!(
            self.record()?.is_none_or(|record| record.id == snapshot.history.trust.cluster),
            "the kubeconfig leads to another cluster than the one in {}",
            self.folder.display()
        );
        if self.record()?.is_some() {
            self.follow_api(&api, &snapshot)?;
        }
        Ok((api, snapshot))
    }

    pub fn machines(&self) -> Result<Vec<Machine>> {
        if self.record()?.is_some() { self.provider.machines() } else { Ok(Vec::new()) }
    }

    pub fn command(&self, node: &str, argv: &[OsString]) -> Result<Command> {
        self.must_be_here()?;
        if self.machines()?.iter().all(|machine| machine.name != node) {
            self.follow_machines()?;
        }
        let machines = self.machines()?;
        let names: Vec<&str> = machines.iter().map(|machine| machine.name.as_str()).collect();
        ensure!(names.contains(&node), "there is no node `{node}`; the nodes are {}", names.join(", "));
        self.provider.command(node, argv)
    }

    /// Returns the version that it fetched.
    pub fn fetch(&self, spec: &Spec, progress: Progress) -> Result<String> {
        let version = self.provider.resolve_version(spec)?;
        self.provider.fetch(spec, &version, &|step| progress(Event::Step(step))).map(|()| version)
    }

    pub fn exists(&self) -> bool {
        self.path(RECORD).exists() || self.folder.exists() && matches!(self.provider.state(), Ok(None))
    }

    pub fn stop(&self) -> Result<()> {
        let _lock = self.lock()?;
        self.provider.stop()
    }

    pub fn must_be_own(&self) -> Result<()> {
        self.follow_machines()?;
        // Another operator may have detached it, which leaves no Node in a group.
        let has_no_groups = || self.connect().and_then(|api| api.call(members)).is_ok_and(|members| members.is_empty());
        let is_foreign = |record: Record| {
            record.adopted
                || record.fixed[crate::desired::PROVIDER] != "local"
                    && (record.detached || record.initialized && has_no_groups())
        };
        ensure!(
            !self.record()?.is_some_and(is_foreign),
            "cluster `{}` was adopted or detached, so it is not kubeplumb's to destroy; `kubeplumb detach` lets go of it",
            self.name()
        );
        Ok(())
    }

    pub fn destroy(&self, progress: Progress) -> Result<()> {
        let _lock = self.lock()?;
        self.provider.destroy()?;
        if let Some(account) = self.provider.account() {
            account.destroy(&|step| progress(Event::Step(step)))?;
        }
        self.forget()
    }

    pub(crate) fn forget(&self) -> Result<()> {
        Ok(fs_err::remove_dir_all(&self.folder)?)
    }
}

fn read_kubeconfig(path: &Path) -> Result<Value> {
    // The parser's own message would quote the keys.
    let document = serde_saphyr::from_slice::<Value>(&read_named_file(path, 16)?).ok();
    let document = document.filter(|document| document["clusters"][0]["cluster"].is_object());
    document.with_context(|| format!("{} is no kubeconfig; `kubeplumb kubeconfig` prints one", path.display()))
}
