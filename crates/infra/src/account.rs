//! One cluster's dealings with its cloud, and the little of them that this machine must remember.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result, bail};
use kubeplumb_clouds::{Comparison, Driver, Found, InfraSpec, InfraStatus, Instance, OtherOwner};
use kubeplumb_protocol::format::Document;
use kubeplumb_spec::{CONTROL_PLANE_GROUP, Spec};
use serde::{Deserialize, Serialize};

use crate::{Progress, login, run};

const RECORD: &str = "cloud.json";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CloudRecord {
    /// Marks what the cloud holds of this cluster.
    pub(crate) owner: String,
    /// The spec's keys that say where that is.
    place: BTreeMap<String, Option<String>>,
    found: Found,
    /// The API's `host:port` for the operator.
    outside: Option<String>,
    /// The machines that etcd may count on. The cloud and the API both forget one that is lost.
    control_plane: BTreeMap<String, Ipv4Addr>,
    /// The public keys that a new machine lets in.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    logins: BTreeSet<String>,
}

impl Document for CloudRecord {
    const NAME: &'static str = "cloud record";
    const FORMAT: u32 = 1;
}

pub struct CloudAccount {
    spec: Spec,
    folder: PathBuf,
    state: Mutex<State>,
    /// Machines start in parallel, and each is recorded.
    saving: Mutex<()>,
}

/// It lasts for one command.
#[derive(Default)]
struct State {
    record: Option<CloudRecord>,
    driver: Option<Arc<dyn Driver>>,
    status: Option<InfraStatus>,
}

impl CloudAccount {
    /// `folder` is the cluster's own.
    pub fn new(spec: &Spec, folder: &Path) -> Self {
        Self { spec: spec.clone(), folder: folder.into(), state: Mutex::default(), saving: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    fn record(&self) -> Result<CloudRecord> {
        let mut state = self.state();
        if let Some(record) = &state.record {
            return Ok(record.clone());
        }
        let path = self.folder.join(RECORD);
        let record = match run::if_found(fs_err::read_to_string(&path))? {
            Some(text) => CloudRecord::decode(&text).with_context(|| path.display().to_string())?,
            None => CloudRecord {
                owner: format!("{:016x}", getrandom::u64()?),
                place: self.place(),
                found: Found::default(),
                outside: None,
                control_plane: BTreeMap::new(),
                logins: BTreeSet::new(),
            },
        };
        Ok(state.record.insert(record).clone())
    }

    fn place(&self) -> BTreeMap<String, Option<String>> {
        self.spec.provider.cloud().into_iter().flat_map(|cloud| cloud.place()).collect()
    }

    fn update(&self, change: impl FnOnce(&mut CloudRecord)) -> Result<CloudRecord> {
        let mut record = self.record()?;
        change(&mut record);
        let mut state = self.state();
        if state.record.as_ref().is_some_and(|before| (&before.found, &before.owner) != (&record.found, &record.owner))
        {
            state.driver = None;
        }
        Ok(state.record.insert(record).clone())
    }

    fn save(&self, change: impl FnOnce(&mut CloudRecord)) -> Result<()> {
        let (path, _alone) = (self.folder.join(RECORD), self.saving.lock().expect("no holder panics"));
        // The folder is private meanwhile.
        run::replace(&path, self.update(change)?.encode().as_bytes())?;
        Ok(run::set_mode(&path, 0o600)?)
    }

    /// Without what has been found, which may hold a credential.
    pub(crate) fn public_record(&self) -> Result<CloudRecord> {
        Ok(CloudRecord { found: Found::default(), ..self.record()? })
    }

    pub(crate) fn set_record(&self, public: &CloudRecord, found: &Found) -> Result<()> {
        self.forget_status();
        self.save(|record| *record = CloudRecord { found: found.clone(), ..public.clone() })
    }

    /// A home with no record does not know the mark on its cluster's machines. That mark is taken only for `look`.
    pub(crate) fn as_whoever_owns_it<T>(&self, look: impl Fn() -> Result<T>) -> Result<T> {
        let (own, looked) = (self.owner()?, look());
        let other = looked.as_ref().err().and_then(|error| error.downcast_ref::<OtherOwner>()?.owner.clone());
        let Some(other) = other.filter(|_| !self.folder.join(RECORD).exists()) else { return looked };
        self.update(|record| record.owner = other)?;
        let looked = look();
        self.forget_status();
        self.update(|record| record.owner = own).and(looked)
    }

    /// It is recorded with the next change to the cloud.
    pub fn let_in(&self, keys: impl IntoIterator<Item = impl ToString>) -> Result<()> {
        self.update(|record| record.logins = keys.into_iter().map(|key| key.to_string()).collect()).map(drop)
    }

    /// Refuses a spec that has come to name another place, where it would find nothing and orphan everything.
    pub fn driver(&self) -> Result<Arc<dyn Driver>> {
        let (CloudRecord { owner, place, found, .. }, asked) = (self.record()?, self.place());
        if let Some((key, was)) = place.iter().find(|(key, was)| asked.get(*key) != Some(was)) {
            let was = was.as_ref().map_or("not set".into(), |value| format!("`{value}`"));
            bail!("the cluster was made with `{key}` {was}, and cannot move: put that back in the spec");
        }
        let cloud = self.spec.provider.cloud().context("the spec names no cloud")?;
        let make = || kubeplumb_clouds::driver(&self.spec, cloud, &owner, &found).into();
        Ok(self.state().driver.get_or_insert_with(make).clone())
    }

    /// For another spec of the same cluster.
    pub fn driver_for(&self, spec: &Spec) -> Result<Box<dyn Driver>> {
        let (CloudRecord { owner, found, .. }, cloud) = (self.record()?, spec.provider.cloud());
        Ok(kubeplumb_clouds::driver(spec, cloud.context("the spec names no cloud")?, &owner, &found))
    }

    /// Asks nothing of the cloud.
    pub fn found(&self) -> Result<Found> {
        Ok(self.record()?.found)
    }

    /// Changes nothing, here or there.
    pub fn refresh(&self) -> Result<()> {
        let found = self.driver()?.find()?;
        self.update(|record| record.found = found).map(drop)
    }

    /// Makes the cluster's own credential, and records all that has been found.
    pub fn complete(&self) -> Result<()> {
        // The owner's mark is on record before anything bears it.
        self.save(|_| ())?;
        let found = self.driver()?.complete()?;
        self.save(|record| record.found = found)
    }

    pub fn status(&self) -> Result<InfraStatus> {
        let known = self.state().status.clone();
        let status = known.map_or_else(|| self.driver()?.survey(), Ok)?;
        Ok(self.state().status.insert(status).clone())
    }

    /// Makes the next `status` ask the cloud.
    pub fn forget_status(&self) {
        self.state().status = None;
    }

    pub(crate) fn outside(&self) -> Result<Option<String>> {
        Ok(self.record()?.outside)
    }

    pub fn control_plane(&self) -> Result<BTreeMap<String, Ipv4Addr>> {
        Ok(self.record()?.control_plane)
    }

    pub(crate) fn enlist(&self, name: &str, address: Ipv4Addr) -> Result<()> {
        self.save(|record| record.control_plane.extend([(name.into(), address)]))
    }

    pub(crate) fn discharge(&self, name: &str) -> Result<()> {
        self.save(|record| record.control_plane.retain(|other, _| other != name))
    }

    pub(crate) fn owner(&self) -> Result<String> {
        Ok(self.record()?.owner)
    }

    /// The shell lines that let kubeplumb log in. Without a key yet, they are only for show.
    pub fn login_script(&self) -> Result<String> {
        Ok(login::script(&self.record()?.logins))
    }

    /// The control plane that exists with these added, and no group of workers.
    pub fn infra_spec(&self, added: &[&str]) -> Result<InfraSpec> {
        let present = self.status()?.instances.into_iter().filter(|instance| instance.group == CONTROL_PLANE_GROUP);
        let mut control_plane: Vec<String> = present.map(|instance| instance.name).collect();
        control_plane.extend(added.iter().map(|&name| name.to_owned()));
        control_plane.sort();
        control_plane.dedup();
        let user_data = [(CONTROL_PLANE_GROUP.into(), self.login_script()?)].into();
        Ok(InfraSpec { control_plane, user_data, ..InfraSpec::default() })
    }

    pub fn add_control_plane(&self, names: &[&str], progress: Progress) -> Result<()> {
        fs_err::create_dir_all(self.folder.join(login::FOLDER))?;
        self.build(&self.infra_spec(names)?, progress)
    }

    /// Between what new machines should get and what they would.
    pub fn differences(&self, wanted: &InfraSpec) -> Result<Vec<Comparison>> {
        Ok(self.driver()?.compare(wanted)?.into_iter().filter(|it| it.wanted != it.found).collect())
    }

    pub fn build(&self, infra_spec: &InfraSpec, progress: Progress) -> Result<()> {
        self.forget_status();
        self.driver()?.build(infra_spec, progress)?;
        let outside = self.status()?.endpoint.and_then(|endpoint| endpoint.outside);
        self.save(|record| record.outside = outside)
    }

    pub(crate) fn remove(&self, instance: &Instance) -> Result<()> {
        self.forget_status();
        self.driver()?.remove(instance, &|_| ())
    }

    /// With no record, nothing was ever made.
    pub fn destroy(&self, progress: Progress) -> Result<()> {
        if self.folder.join(RECORD).exists() { self.driver()?.destroy(progress) } else { Ok(()) }
    }
}
