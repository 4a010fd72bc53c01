//! The cluster holds its own state: in the API, on the control plane's disks and in every backup.
//!
//! A home only caches it, so that any operator can start from an empty one.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use kubeplumb_clouds::Found;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{SignedState, Signer, store};
use kubeplumb_infra::{CloudAccount, InfraState, in_parallel};
use kubeplumb_protocol::format::Document;
use kubeplumb_protocol::paths::{OWNER, STATE_COPY};
use kubeplumb_protocol::sha256;
use serde::{Deserialize, Serialize};

use super::{Record, Site, remote};
use crate::api::{Api, Snapshot, is_outage};

const CACHED: &str = "state.json";
pub(crate) const AUTHORITY: &str = "ca.crt";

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

/// With its secrets, for where only root can read it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StateCopy {
    pub signed: SignedState,
    salt: String,
    facts: BTreeMap<String, String>,
}

impl Document for StateCopy {
    const NAME: &'static str = "copy of the cluster state";
    const FORMAT: u32 = 1;
}

impl Site {
    /// Fills an empty home, if the cluster exists.
    pub(crate) fn locate(&self) -> Result<()> {
        if self.search.get().is_some() || self.record()?.is_some() || self.provider.state()?.is_none() {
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
                self.provider.on_control_plane(&["true"])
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
        let lacks_salt = self.record()?.is_some_and(|record| record.salt.is_empty());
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
        let has_facts = salt.is_some() && self.provider.account().is_some();
        let facts = if has_facts { api.call(store::cloud_facts)? } else { self.facts()? };
        let salt = salt.or(self.record()?.map(|record| record.salt)).unwrap_or_default();
        self.take_state(&StateCopy { signed, salt, facts })
    }

    /// Takes the newest copy on the control plane's disks. Returns why not, if no machine answered.
    pub fn follow_machines(&self) -> Result<Option<String>> {
        let read = ["sh", "-c", r#"[ ! -e "$0" ] || [ ! -e "$1" ] || cat "$1""#, OWNER, STATE_COPY];
        let answers = in_parallel(self.provider.on_control_plane(&read)?, |(name, mut command)| {
            remote::succeeded(&name, command.stdin(Stdio::null()).output()?)
        });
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
        let (id, found) = (self.record()?.map(|record| record.id), copies.len());
        copies.retain(|(state, _)| id.as_ref().is_none_or(|id| *id == state.id));
        ensure!(
            found == 0 || !copies.is_empty(),
            "the spec's control plane is in another cluster than the one in {}: if it was made anew, move that folder away",
            self.folder.display()
        );
        // A cloud may still hold a part of a cluster whose control plane is gone.
        let remains = || Some(format!("{:#}", self.provider.account().filter(|_| self.is_on_cloud)?.status().err()?));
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
        let record = self.record()?;
        let is_known = |(_, own): (_, ClusterState)| own.id == id && own.sequence >= sequence;
        if self.cached_state()?.is_some_and(is_known) && record.as_ref().is_some_and(|it| !it.salt.is_empty()) {
            return Ok(());
        }
        self.made_folder()?;
        infra.iter().try_for_each(|infra| self.provider.set_state(infra, &Found(facts.clone())))?;
        authority.iter().try_for_each(|certificate| self.save(AUTHORITY, certificate.as_bytes()))?;
        let detached = record.is_some_and(|record| record.detached);
        self.save_record(&Record { id, salt: salt.clone(), fixed, initialized, adopted, detached })?;
        self.save(CACHED, &serde_json::to_vec(signed)?)
    }

    /// Signs what this home has on record if that has changed, and gives it to the API and to the control plane's disks.
    ///
    /// Without `signers`, they stay as they were. A disk that is out of reach keeps its older copy.
    pub(crate) fn share_state(&self, api: Option<&Api>, signers: Option<&BTreeSet<Signer>>) -> Result<()> {
        let (mut state, cached) = (self.present_state(signers)?, self.cached_state()?);
        let signed = match cached {
            Some((signed, cached)) if cached == state => signed,
            _ if state.infra.is_none() && !self.has_signing_key() => return Ok(()),
            _ => {
                let key = self.signing_key()?.context("the cluster's state must be signed: pass --signing-key")?;
                state.sequence = Timestamp::now().as_millisecond().max(state.sequence + 1);
                let signed = SignedState::new(state.encode(), &key)?;
                self.save(CACHED, &serde_json::to_vec(&signed)?).map(|()| signed)?
            }
        };
        let Some(owner) = state.infra.as_ref().and_then(InfraState::owner) else { return Ok(()) };
        let copy = self.state_copy()?.context("the cluster's record is gone")?.encode();
        let script =
            r#"umask 077; case $(cat "$0" 2>&1) in "$2"*) cat >"$1.new" && sync "$1.new" && mv "$1.new" "$1" ;; esac"#;
        let mut machines = self.machines()?;
        machines.retain(|machine| machine.group == CONTROL_PLANE);
        in_parallel(machines, |it| {
            drop(self.feed(&it.name, &["sh", "-c", script, OWNER, STATE_COPY, owner], copy.as_bytes()))
        });
        api.map_or(Ok(()), |api| api.retry(async |client| signed.publish(client).await))
    }

    /// Whether the API lacks what this home has on record.
    pub(crate) fn owes_state(&self, Snapshot { history, .. }: &Snapshot) -> Result<bool> {
        if self.record()?.is_none_or(|record| record.salt.is_empty()) || self.provider.state()?.is_none() {
            return Ok(false);
        }
        let (signed, cached) = self.cached_state()?.unzip();
        Ok(signed.is_none() || signed != history.state() || cached != Some(self.present_state(None)?))
    }

    /// `None` until the state has first been signed.
    pub(crate) fn state_copy(&self) -> Result<Option<StateCopy>> {
        let Some(((signed, _), record)) = self.cached_state()?.zip(self.record()?) else { return Ok(None) };
        Ok(Some(StateCopy { signed, salt: record.salt, facts: self.facts()? }))
    }

    /// Those that the operator's own files name: the spec, and the signing key.
    pub(crate) fn known_signers(&self) -> Result<BTreeSet<Signer>> {
        let own = self.signing_key()?.map(|key| Ok(key.signer()));
        self.signers.iter().flatten().map(|key| key.parse()).chain(own).collect()
    }

    /// The CA's certificate, if this home has seen it.
    pub(crate) fn authority(&self) -> Option<String> {
        let in_kubeconfig = || {
            let encoded = self.stored_kubeconfig().ok()?["clusters"][0]["cluster"]["certificate-authority-data"].take();
            String::from_utf8(BASE64_STANDARD.decode(encoded.as_str()?).ok()?).ok()
        };
        in_kubeconfig().or_else(|| fs_err::read_to_string(self.path(AUTHORITY)).ok())
    }

    /// With the cached state's sequence.
    fn present_state(&self, signers: Option<&BTreeSet<Signer>>) -> Result<ClusterState> {
        let Record { id, salt, fixed, initialized, adopted, .. } =
            self.record()?.context("the cluster's record is gone")?;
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
            authority: self.authority(),
            infra: self.provider.state()?,
            facts_digest: sha256(serde_json::to_string(&(salt, self.facts()?))?),
        })
    }

    fn facts(&self) -> Result<BTreeMap<String, String>> {
        Ok(self.provider.account().map(CloudAccount::found).transpose()?.unwrap_or_default().0)
    }

    fn cached_state(&self) -> Result<Option<(SignedState, ClusterState)>> {
        let path = self.path(CACHED);
        if !path.exists() {
            return Ok(None);
        }
        let signed: SignedState =
            serde_json::from_slice(&fs_err::read(&path)?).with_context(|| path.display().to_string())?;
        Ok(Some((signed.clone(), ClusterState::decode(&signed.text)?)))
    }
}
