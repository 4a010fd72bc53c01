//! The cluster holds its own state: in the API, on the control plane's disks and in every backup.
//!
//! A home only caches it, so that any operator can start from an empty one.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use kubeplumb_clouds::Found;
use kubeplumb_cluster::failure::is_outage;
use kubeplumb_cluster::{SignedState, StateCopy, store};
use kubeplumb_infra::{InfraState, in_parallel};
use kubeplumb_plan::Snapshot;
use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::paths::{OWNER, STATE_COPY};
use kubeplumb_protocol::request::KeepState;
use kubeplumb_protocol::{Signer, sha256};
use serde::{Deserialize, Serialize};

use crate::ClusterHandle;
use crate::api::Api;
use crate::home::{AUTHORITY, Record};

const CACHED: &str = "state.json";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterState {
    pub name: String,
    pub id: String,
    /// It starts from the clock, so that it rises also after a restore has taken the cluster back.
    sequence: i64,
    fixed: BTreeMap<String, String>,
    #[serde(rename = "founded")]
    initialized: bool,
    adopted: bool,
    signers: BTreeSet<Signer>,
    /// The CA's certificate, once there is one.
    pub authority: Option<String>,
    /// `None` for a `local` cluster.
    infra: Option<InfraState>,
    /// Changes when the cloud's facts do, which are secret.
    facts_digest: String,
}

impl Document for ClusterState {
    const NAME: &'static str = "cluster state";
    const FORMAT: u32 = 1;
}

impl ClusterHandle {
    /// Fills an empty home, if the cluster exists.
    pub(crate) fn locate(&self) -> Result<()> {
        if self.search.get().is_some() || self.home.record()?.is_some() || self.infra.state()?.is_none() {
            return Ok(());
        }
        let doubt = if self.has_kubeconfig() { self.search_api()? } else { self.follow_machines()? };
        self.search.get_or_init(|| doubt);
        Ok(())
    }

    /// Returns why the machines cannot be managed, if the cluster says that they could be.
    fn search_api(&self) -> Result<Option<String>> {
        let api = self.connect()?;
        let snapshot = match api.snapshot() {
            Err(error) if is_outage(&error) => return Ok(self.follow_machines().ok().flatten()),
            // The command's own requests say what is wrong.
            Err(_) => return Ok(None),
            Ok(snapshot) => snapshot,
        };
        if snapshot.history.state().is_none() || snapshot.history.newest().is_some_and(|it| it.name != self.name()) {
            return Ok(None);
        }
        if self.is_on_cloud {
            let is_viewer = api.call(store::salt)?.is_none();
            let reached = if is_viewer {
                Err(anyhow::anyhow!("a viewer does not ask the cloud"))
            } else {
                self.infra.connect_control_plane()
            };
            if let Err(error) = reached {
                return Ok(Some(format!("{error:#}")));
            }
        }
        self.follow_api(&api, &snapshot).map(|()| None)
    }

    /// Takes the API's state if it is newer than this home's.
    pub(super) fn follow_api(&self, api: &Api, Snapshot { history, .. }: &Snapshot) -> Result<()> {
        let (Some(signed), cached) = (history.state(), self.cached_state()?) else { return Ok(()) };
        let lacks_salt = self.home.record()?.is_some_and(|record| record.salt.is_empty());
        if cached.as_ref().is_some_and(|(own, _)| *own == signed) && !lacks_salt {
            return Ok(());
        }
        // The Nodes' word counts only where nothing better says who the signers are.
        let mut signers = self.known_signers()?;
        signers.extend(cached.iter().flat_map(|(_, state)| state.signers.clone()));
        let signers = if self.signers.is_none() && cached.is_none() { &history.trust.signers } else { &signers };
        if signed.signer().is_none_or(|signer| !signers.contains(&signer)) {
            return self.follow_machines().map(drop);
        }
        if ClusterState::decode(&signed.text)?.id != history.trust.cluster {
            return Ok(());
        }
        let salt = api.call(store::salt)?;
        let has_facts = salt.is_some() && self.infra.account().is_some();
        let facts = if has_facts { api.call(store::cloud_facts)? } else { self.cloud_facts()?.0 };
        let salt = salt.or(self.home.record()?.map(|record| record.salt)).unwrap_or_default();
        self.take_state(&StateCopy { signed, salt, facts })
    }

    /// Takes the newest copy on the control plane's disks. Returns why not, if no machine answered.
    pub fn follow_machines(&self) -> Result<Option<String>> {
        let read = ["sh", "-c", r#"[ ! -e "$0" ] || [ ! -e "$1" ] || cat "$1""#, OWNER, STATE_COPY];
        let answers = in_parallel(self.infra.connect_control_plane()?, |host| host.output(&read));
        let (mut copies, mut failures, asked) = (Vec::new(), Vec::new(), answers.len());
        for answer in answers {
            match answer {
                Ok(bytes) if bytes.is_empty() => {}
                Ok(bytes) => {
                    let copy = StateCopy::decode(str::from_utf8(&bytes)?)?;
                    copies.push((ClusterState::decode(&copy.signed.text)?, copy));
                }
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
        let (id, found) = (self.home.record()?.map(|record| record.id), copies.len());
        copies.retain(|(state, _)| id.as_ref().is_none_or(|id| *id == state.id));
        ensure!(
            found == 0 || !copies.is_empty(),
            "the spec's control plane is in another cluster than the one in {}: if it was made anew, move that folder away",
            self.home.folder.display()
        );
        // A cloud may still hold a part of a cluster whose control plane is gone.
        let remains = || Some(format!("{:#}", self.cloud()?.status().err()?));
        match copies.into_iter().max_by_key(|(state, _)| state.sequence) {
            Some((_, copy)) => self.take_state(&copy).map(|()| None),
            None => Ok((asked > 0 && failures.len() == asked).then(|| failures.join("; ")).or_else(remains)),
        }
    }

    /// The caller has seen to it that the copy is genuine. One that is older than this home's is passed over.
    pub(crate) fn take_state(&self, StateCopy { signed, salt, facts }: &StateCopy) -> Result<()> {
        let ClusterState { name, id, sequence, fixed, initialized, adopted, authority, infra, .. } =
            ClusterState::decode(&signed.text)?;
        ensure!(
            name == self.name(),
            "the spec's control plane is in a cluster named `{name}`: give the spec that name"
        );
        let record = self.home.record()?;
        let is_known = |(_, own): (_, ClusterState)| own.id == id && own.sequence >= sequence;
        if self.cached_state()?.is_some_and(is_known) && record.as_ref().is_some_and(|it| !it.salt.is_empty()) {
            return Ok(());
        }
        self.home.made_folder()?;
        infra.iter().try_for_each(|infra| self.infra.set_state(infra, &Found(facts.clone())))?;
        authority.iter().try_for_each(|certificate| self.home.save(AUTHORITY, certificate.as_bytes()))?;
        let detached = record.is_some_and(|record| record.detached);
        self.home.save_record(&Record { id, salt: salt.clone(), fixed, initialized, adopted, detached })?;
        self.home.save(CACHED, &serde_json::to_vec(signed)?)
    }

    /// Signs what this home has on record if that has changed, and gives it to the API and to the control plane's disks.
    ///
    /// Without `signers`, they stay as they were. A disk that is out of reach keeps its older copy.
    pub(crate) fn share_state(&self, api: Option<&Api>, signers: Option<&BTreeSet<Signer>>) -> Result<()> {
        let (mut state, cached) = (self.present_state(signers)?, self.cached_state()?);
        let signed = match cached {
            Some((signed, cached)) if cached == state => signed,
            _ if state.infra.is_none() && !self.home.has_signing_key() => return Ok(()),
            _ => {
                let key = self.home.signing_key()?.context("the cluster's state must be signed: pass --signing-key")?;
                state.sequence = Timestamp::now().as_millisecond().max(state.sequence + 1);
                let signed = SignedState::new(state.encode(), &key)?;
                self.home.save(CACHED, &serde_json::to_vec(&signed)?).map(|()| signed)?
            }
        };
        let Some(owner) = state.infra.as_ref().and_then(InfraState::owner) else { return Ok(()) };
        let text = self.state_copy()?.context("the cluster's record is gone")?.encode();
        let request = KeepState { owner: owner.into(), text };
        in_parallel(self.control_plane()?, |host| drop(host.call(&request)));
        api.map_or(Ok(()), |api| api.retry(async |client| signed.publish(client).await))
    }

    /// Whether the API lacks what this home has on record.
    pub(crate) fn owes_state(&self, Snapshot { history, .. }: &Snapshot) -> Result<bool> {
        if self.home.record()?.is_none_or(|record| record.salt.is_empty()) || self.infra.state()?.is_none() {
            return Ok(false);
        }
        let (signed, cached) = self.cached_state()?.unzip();
        Ok(signed.is_none() || signed != history.state() || cached != Some(self.present_state(None)?))
    }

    pub(crate) fn signed_state(&self) -> Result<Option<SignedState>> {
        Ok(self.cached_state()?.map(|(signed, _)| signed))
    }

    /// `None` until the state has first been signed.
    pub(crate) fn state_copy(&self) -> Result<Option<StateCopy>> {
        let Some(((signed, _), record)) = self.cached_state()?.zip(self.home.record()?) else { return Ok(None) };
        Ok(Some(StateCopy { signed, salt: record.salt, facts: self.cloud_facts()?.0 }))
    }

    /// Those that the operator's own files name: the spec, and the signing key.
    pub(crate) fn known_signers(&self) -> Result<BTreeSet<Signer>> {
        let own = self.home.signing_key()?.map(|key| Ok(key.signer()));
        self.signers.iter().flatten().map(|key| key.parse()).chain(own).collect()
    }

    /// With the cached state's sequence.
    fn present_state(&self, signers: Option<&BTreeSet<Signer>>) -> Result<ClusterState> {
        let Record { id, salt, fixed, initialized, adopted, .. } = self.home.existing_record()?;
        let (sequence, cached_signers) =
            self.cached_state()?.map(|(_, it)| (it.sequence, it.signers)).unwrap_or_default();
        Ok(ClusterState {
            name: self.name().into(),
            id,
            sequence,
            fixed,
            initialized,
            adopted,
            signers: signers.cloned().unwrap_or(cached_signers),
            authority: self.home.authority(),
            infra: self.infra.state()?,
            facts_digest: sha256(serde_json::to_string(&(salt, self.cloud_facts()?.0))?),
        })
    }

    fn cached_state(&self) -> Result<Option<(SignedState, ClusterState)>> {
        let path = self.home.path(CACHED);
        if !path.exists() {
            return Ok(None);
        }
        let signed: SignedState =
            serde_json::from_slice(&fs_err::read(&path)?).with_context(|| path.display().to_string())?;
        Ok(Some((signed.clone(), ClusterState::decode(&signed.text)?)))
    }
}
