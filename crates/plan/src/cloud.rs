//! What a cloud that makes the machines has to do.

use kubeplumb_clouds::{Comparison, InfraStatus};
use kubeplumb_cluster::NodeInfo;
use kubeplumb_protocol::{Probe, Trust};
use kubeplumb_spec::{Cloud, Group, Provider, Spec};
use kubeplumb_syntax::Diagnostic;

use crate::{Change, Desired, InvalidSpec, Observed, Plan, Snapshot};

impl Plan {
    pub(crate) fn add_cloud(&mut self, spec: &Spec) {
        let Observed { snapshot, cloud: Some(cloud), machines, .. } = &self.observed else { return };
        // As after a lost key: the nodes have pinned the last release, and a new machine could not believe it.
        let trust = joining_trust(&self.desired, snapshot);
        self.publishes |= snapshot.history.releases.first().is_some_and(|newest| trust.accept(&newest.signed).is_err());
        let lags = machines.iter().flat_map(|it| &it.in_cloud).any(|status| lags(spec, status));
        self.changes_cloud = !cloud.differences.is_empty() || cloud.has_spare_token || lags;

        self.warnings.extend(cloud.cautions.iter().cloned().chain(spec.provider.cloud().and_then(reach)));
        for Comparison { group, setting, wanted, found } in cloud.differences.iter().cloned() {
            // A value that both the nodes and the cloud follow is one change.
            let mut planned = self.changes.iter().filter(|had| had.group == group && had.setting == setting);
            if !planned.any(|had| wanted.as_deref().is_some_and(|wanted| had.to == wanted)) {
                self.changes.extend(Change::of_cluster(&setting, found, wanted).map(|it| Change { group, ..it }));
            }
        }
        self.changes.sort_by(|a, b| a.group.cmp(&b.group));
    }
}

/// Refuses a new cluster that has not said who may reach it.
pub fn check_new(spec: &Spec) -> Result<(), InvalidSpec> {
    let Provider::Cloud(cloud @ Cloud { states_allow_from: false, .. }) = &spec.provider else { return Ok(()) };
    let message = format!("a new cluster must have `{}.allowFrom`", cloud.key);
    let help = "list the ranges that may reach ssh and the API, such as `allowFrom: [203.0.113.0/24]`";
    Err(InvalidSpec(vec![Diagnostic::error("missing-key", spec.declared[&cloud.key].clone(), message, help)]))
}

fn reach(Cloud { key, allow_from, .. }: &Cloud) -> Option<String> {
    if allow_from.iter().any(|range| range.prefix_len() == 0) {
        return Some(format!("anyone may reach ssh and the API; list your own ranges in `{key}.allowFrom`"));
    }
    let is_example = allow_from.iter().all(|range| range.network().is_documentation());
    is_example.then(|| format!("`{key}.allowFrom` has only an example's range; list your own, or you cannot get in"))
}

/// What user data pins. It must not follow an older change of signers back to a key that has been revoked.
pub fn joining_trust(desired: &Desired, snapshot: &Snapshot) -> Trust {
    let (trust, newest) = (&snapshot.history.trust, snapshot.history.newest());
    let signers = desired.signers.clone().unwrap_or_else(|| trust.signers.clone());
    let sequence = match signers == trust.signers {
        true => newest.and_then(|release| release.signer_changes.last()).map_or(0, |change| change.since - 1),
        false => snapshot.last_release(),
    };
    Trust { sequence, ..Trust::initial(&trust.cluster, signers) }
}

/// Whether a scaling group has yet to be made, grown or removed.
pub fn lags(spec: &Spec, status: &InfraStatus) -> bool {
    let is_short = |group: &Group| status.sizes.get(&group.name).is_none_or(|size| *size < group.fewest());
    let is_left_over = |name: &String| spec.groups.iter().all(|group| group.name != *name);
    status.is_unfinished || spec.groups[1..].iter().any(is_short) || status.sizes.keys().any(is_left_over)
}

/// The nodes on which the plan has an add-on started anew, perhaps from another image.
pub fn restarted(plan: &Plan) -> Vec<String> {
    let restarts = |node: &&NodeInfo| {
        let Some(bundle) = plan.desired.groups.get(&node.group).map(|group| &group.bundle) else { return false };
        let is_of_add_on = |name: &str| {
            matches!(
                bundle.settings.get(name).map(|it| &it.probe),
                Some(Probe::CloudController(_) | Probe::AddOn { .. })
            )
        };
        let is_touched = |change: &Change| change.group == node.group && is_of_add_on(&change.setting);
        !node.is_down() && (plan.changes.iter().any(is_touched) || !plan.overwrites.is_empty())
    };
    plan.observed.snapshot.nodes.iter().filter(restarts).map(|node| node.name.clone()).collect()
}
