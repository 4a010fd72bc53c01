//! Applies the add-ons that a plan names, puts back each that fails, and deletes what none has any more.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use kube::api::DeleteParams;
use kubeplumb_cluster::add_on_record::{AddOnRecord, AppliedAddOn};
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::{NodeInfo, ReleaseHistory, list_nodes};

use kubeplumb_protocol::add_on::AddOn;
use kubeplumb_protocol::cloud::{CONTROLLER_ADD_ON, is_cloud_add_on};
use kubeplumb_protocol::{Secrets, TrialOutcome, network_policy};

use super::converge::{AddOns, Convergence};
use crate::add_ons::live::{self, Kinds, LABEL, TAKEN_OVER};
use crate::add_ons::survey::unpack;
use crate::add_ons::{cloud, stored};
use crate::apply::context::Running;
use crate::cloud::check_rollback;
use crate::{Event, workloads};

impl Running<'_> {
    /// Returns what went wrong.
    pub fn apply_add_ons(&self, names: &[String]) -> Result<Vec<String>> {
        let &Self { plan, api, progress, .. } = self;
        let history = api.snapshot()?.history;
        let mut record = history.add_ons.clone();
        names.iter().for_each(|name| record.applied.entry(name.clone()).or_default().is_changing = true);
        api.retry(async |client| record.write(client).await)?;

        let mut all: AddOns =
            plan.desired.add_ons.iter().map(|(name, it)| Ok((name.clone(), unpack(it)?))).collect::<Result<_>>()?;
        let wanted: AddOns = all.clone().into_iter().filter(|(name, _)| names.contains(name)).collect();
        let is_resumed = names.iter().filter_map(|name| history.add_ons.applied.get(name)).any(|it| it.is_changing);
        let witnesses = witnesses(api.call(list_nodes)?, is_resumed);
        let mut convergence = Convergence::new(*self);
        let mut failures = convergence.reach(&wanted)?;
        if let Some(cause) = failures.get_mut(CONTROLLER_ADD_ON) {
            cause.extend(self.last_words_of_controller().map(|words| format!(": {words}")));
        }
        if failures.is_empty()
            && let Some(cause) = self.broken_trial(&witnesses)?
        {
            failures = wanted.keys().map(|name| (name.clone(), cause.clone())).collect();
        }

        let is_left = |name: &String| failures.contains_key(name) && self.has_no_way_back(name, &history);
        let mut earlier = AddOns::new();
        // One that was to go may have lost its objects to one that failed, as when it was renamed.
        let stays = |name: &&String| !failures.is_empty() && !plan.desired.add_ons.contains_key(*name);
        for name in failures.keys().chain(names.iter().filter(stays)) {
            all.remove(name);
            if is_left(name) {
                continue;
            }
            progress(Event::Step(&format!("rolling the add-on {name} back")));
            earlier.extend(
                history
                    .ready_add_on(name)
                    .map(|it| unpack(&stored(api, &history, it)?))
                    .transpose()?
                    .map(|it| (name.clone(), it)),
            );
        }
        convergence.give_back(failures.keys().filter(|name| !is_left(name)))?;
        let lasting = convergence.reach(&earlier)?;
        all.extend(earlier.clone());

        for name in names.iter().filter(|name| !is_left(name)) {
            self.prune(name, &history, &all)?;
            let ready_in =
                if earlier.contains_key(name) { record.applied[name].ready_in } else { Some(history.trust.sequence) };
            let applied =
                AppliedAddOn { ready_in, is_changing: lasting.contains_key(name), altered: convergence.altered(name) };
            if all.contains_key(name) {
                record.applied.insert(name.clone(), applied)
            } else {
                record.applied.remove(name)
            };
        }
        api.retry(async |client| record.write(client).await)?;
        self.prune_inherited(names, &record)?;

        let problem = |(name, cause): (&String, &String)| {
            let outcome = match lasting.get(name) {
                Some(cause) => format!("its earlier objects are back, but {cause}"),
                None if earlier.contains_key(name) => "it was rolled back".into(),
                None if is_left(name) => "it stays".into(),
                None => "it was taken out again, but for what may hold data".into(),
            };
            let advice =
                if name == network_policy::SETTING { ". Mend that, or set `network.policy: false`" } else { "" };
            format!("addons.{name}: {cause}; {outcome}{advice}")
        };
        Ok(failures.iter().map(problem).collect())
    }

    /// The objects that 0.2.0 made for a cloud go only once the cloud's add-ons do their work.
    fn prune_inherited(&self, changed: &[String], record: &AddOnRecord) -> Result<()> {
        let is_ready = |name: &String| record.applied.get(name).is_some_and(|it| !it.is_changing);
        let are_ready = self.plan.desired.add_ons.keys().filter(|name| is_cloud_add_on(name)).all(is_ready);
        if are_ready && changed.iter().any(|name| is_cloud_add_on(name)) {
            self.api.retry(cloud::prune_inherited)?;
        }
        Ok(())
    }

    /// A cloud's add-on that has never been ready may have run since 0.2.0, and its last config may be of no more use.
    fn has_no_way_back(&self, name: &str, history: &ReleaseHistory) -> bool {
        let earlier = || {
            let release = history.release(history.add_ons.applied.get(name)?.ready_in?)?;
            history.bundle(release.groups.get(CONTROL_PLANE)?).ok()
        };
        let present = &self.plan.desired.groups[CONTROL_PLANE].bundle;
        is_cloud_add_on(name) && earlier().is_none_or(|earlier| check_rollback(present, &earlier).is_err())
    }

    /// Its log goes with its pod, and only the node's agent can mask the secrets in it.
    fn last_words_of_controller(&self) -> Option<String> {
        let nodes = self.api.call(list_nodes).ok()?;
        let proofs = self.api.challenge(nodes.iter().filter(|node| node.is_control_plane())).ok()?;
        let mut evidence =
            proofs.into_values().filter_map(|mut it| Some(it.observations.remove("cloudConfig")?.evidence));
        evidence.find_map(|it| Some(it.split_once("is not running: ")?.1.to_owned()))
    }

    /// So that `rollback` passes over a release whose add-ons failed.
    pub fn note_outcome(&self, is_success: bool) -> Result<()> {
        let history = self.api.snapshot()?.history;
        let mut record = history.add_ons.clone();
        record.failed.retain(|&release| release != history.trust.sequence && history.release(release).is_some());
        record.failed.extend((!is_success).then_some(history.trust.sequence));
        if record == history.add_ons { Ok(()) } else { self.api.retry(async |client| record.write(client).await) }
    }

    /// An add-on can be ready and still break new pods, as a pod network or an admission policy can.
    pub(super) fn broken_trial(&self, witnesses: &[NodeInfo]) -> Result<Option<String>> {
        let nodes = workloads::await_trials(self.api, &self.api.challenge_with(witnesses, true)?)?;
        let mut tried = nodes.iter().filter(|node| witnesses.iter().any(|it| it.name == node.name));
        let Some(node) = tried.find(|node| node.trial().is_some_and(|it| !it.is_pass())) else { return Ok(None) };
        let detail =
            node.report.as_ref().and_then(|it| it.trial.as_ref()).map(|it| it.detail.clone()).unwrap_or_default();
        Ok(Some(format!("new pods no longer work on {}: {detail}", node.name)))
    }

    /// Deletes what any version of that add-on has made, and none of `staying` has.
    fn prune(&self, name: &str, history: &ReleaseHistory, staying: &AddOns) -> Result<()> {
        let references = BTreeMap::from_iter(
            history.releases.iter().filter_map(|it| it.release.add_ons.get(name)).map(|it| (&it.digest, it)),
        );
        let bundles = references.into_values().flat_map(|reference| history.bundle(reference));
        let versions = bundles.map(|bundle| AddOn::unpack(&bundle, &Secrets::default())).collect::<Result<Vec<_>>>()?;
        self.api.retry(async |client| {
            let kinds = Kinds::of(client, versions.iter().chain(staying.values())).await?;
            let kept = BTreeSet::from_iter(
                staying.iter().flat_map(|(name, it)| kinds.resolve(name, it)).flatten().map(|it| it.id),
            );
            let resolved = versions.iter().flat_map(|version| version.objects.iter().zip(kinds.resolve(name, version)));
            let mut gone = Vec::from_iter(
                resolved.filter(|(written, _)| self.plan.may_delete(name, written)).flat_map(|(_, it)| it),
            );
            gone.retain(|it| !kept.contains(&it.id));
            let mut live = live::list(client, gone.iter()).await?;
            for object in gone.iter().rev() {
                let metadata = live.remove(&object.id).unwrap_or_default()["metadata"].take();
                let is_kept = !metadata["annotations"][TAKEN_OVER].is_null()
                    || metadata["annotations"]["helm.sh/resource-policy"] == "keep";
                if metadata["labels"][LABEL] == name && !is_kept {
                    object.api.delete_opt(object.name(), &DeleteParams::background()).await?;
                }
            }
            anyhow::Ok(())
        })
    }
}

/// The first node of each group on which pods work. A change that is resumed may be why they do not.
pub(super) fn witnesses(nodes: Vec<NodeInfo>, is_resumed: bool) -> Vec<NodeInfo> {
    let working = nodes
        .into_iter()
        .rev()
        .filter(|node| node.ready && (is_resumed || node.trial().is_some_and(TrialOutcome::is_pass)));
    BTreeMap::from_iter(working.map(|node| (node.group.clone(), node))).into_values().collect()
}
