//! What the cloud has to do for a spec, from what it holds now.

use std::collections::BTreeSet;

use anyhow::Result;
use kubeplumb_clouds::{Comparison, InfraSpec, InfraStatus, Instance, control_plane_name, name_prefix};
use kubeplumb_cluster::join_token::{self, Tokens};
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_cluster::registration::Token;
use kubeplumb_cluster::{NodeInfo, Trust};
use kubeplumb_infra::CloudAccount;
use kubeplumb_protocol::Probe;
use kubeplumb_spec::{Group, Spec};

use super::user_data::Terms;
use crate::Site;
use crate::desired::ENDPOINT;
use crate::plan::{Action, Basis, Change, MachineChange, Plan};
use crate::site::state::AUTHORITY;

/// The part of a plan that only the cloud's own machines have.
pub struct Works {
    pub tokens: Tokens,
    pub trust: Trust,
    /// The cloud has something to do.
    pub is_owed: bool,
}

impl Works {
    pub fn infra_spec(&self, spec: &Spec, site: &Site, account: &CloudAccount, endpoint: &str) -> Result<InfraSpec> {
        let status = account.status()?;
        let control_plane = status.instances.iter().filter(|instance| instance.group == CONTROL_PLANE);
        let mut artifact_servers: Vec<_> = control_plane.filter_map(|instance| instance.private).collect();
        artifact_servers.sort();
        let authority = fs_err::read_to_string(site.path(AUTHORITY))?;
        let terms = Terms { endpoint: endpoint.into(), authority, trust: self.trust.clone(), artifact_servers };
        let user_data = terms.scripts(spec, account, |group| self.tokens[group].reveal())?;
        Ok(InfraSpec { user_data, ..account.infra_spec(&[])? })
    }
}

impl Plan {
    pub(crate) fn add_cloud(&mut self, spec: &Spec, site: &Site) -> Result<()> {
        let Some(account) = super::fleet(spec, site) else { return Ok(()) };
        if site.is_remote()? || self.desired.lacks_secrets {
            let cause = site.doubt().unwrap_or("that takes an `apply` from the home that made the cluster");
            self.warnings.push(format!("the cloud's machines and groups are neither compared nor changed: {cause}"));
            return Ok(());
        }
        account.driver()?.check()?;
        let workers = spec.groups[1..].iter().map(|group| group.name.clone());
        let running = match &self.basis {
            Basis::Running(running) => running,
            Basis::New(record) => {
                let tokens = workers.map(|group| (group.clone(), join_token::first(&record.salt, &group))).collect();
                let trust = Trust::initial(&record.id, self.desired.signers.clone().unwrap_or_default());
                self.works = Some(Works { tokens, trust, is_owed: true });
                return Ok(());
            }
        };
        let mut present = running.api.call(join_token::read)?;
        let token = |group: String| Ok((group.clone(), present.remove(&group).map_or_else(Token::random, Ok)?));
        let tokens = workers.map(token).collect::<Result<_>>()?;

        // It must not follow an older change of signers back to a key that has been revoked.
        let history = &running.snapshot.history;
        let signers = self.desired.signers.clone().unwrap_or_else(|| history.trust.signers.clone());
        account.let_in(&signers)?;
        let last_change = history.newest().and_then(|release| release.signer_changes.last());
        let sequence =
            if signers == history.trust.signers { last_change.map_or(0, |it| it.since - 1) } else { self.release };
        let trust = Trust { sequence, ..Trust::initial(&history.trust.cluster, signers) };

        // As after a lost key: the nodes have pinned the last release, and a new machine could not believe it.
        self.publishes |= history.releases.first().is_some_and(|newest| trust.accept(&newest.signed).is_err());

        let mut works = Works { tokens, trust, is_owed: false };
        let mut differing =
            differences(account, &works.infra_spec(spec, site, account, &self.desired.fixed[ENDPOINT])?)?;
        works.is_owed = !differing.is_empty() || !present.is_empty() || lags(spec, &account.status()?);
        if differing
            .iter()
            .any(|it| it.found.is_some() && (it.setting.starts_with("machine.") || it.setting == "zones"))
        {
            self.warnings
                .push("machines that exist stay as they are; new ones get the new `machine` and `zones`".into());
        }
        // A value that both the nodes and the cloud follow is one change.
        differing.retain(|it| {
            let mut planned = self.changes.iter().filter(|had| had.group == it.group && had.setting == it.setting);
            !planned.any(|had| it.wanted.as_deref().is_some_and(|wanted| had.to == wanted))
        });
        self.changes.extend(differing.into_iter().map(|Comparison { group, setting, wanted, found }| Change {
            group,
            setting,
            from: found.into(),
            to: wanted.into(),
            restarts: Vec::new(),
            drain: false,
            diff: None,
        }));
        self.changes.sort_by(|a, b| a.group.cmp(&b.group));
        self.works = Some(works);
        Ok(())
    }
}

pub fn differences(account: &CloudAccount, infra_spec: &InfraSpec) -> Result<Vec<Comparison>> {
    Ok(account.driver()?.compare(infra_spec)?.into_iter().filter(|it| it.wanted != it.found).collect())
}

/// Whether a scaling group has yet to be made, grown or removed.
pub fn lags(spec: &Spec, status: &InfraStatus) -> bool {
    let is_short = |group: &Group| status.sizes.get(&group.name).is_none_or(|size| *size < group.fewest());
    let is_left_over = |name: &String| spec.groups.iter().all(|group| group.name != *name);
    status.is_unfinished || spec.groups[1..].iter().any(is_short) || status.sizes.keys().any(is_left_over)
}

/// A worker that does not exist yet is named `PREFIX*`, since the cloud chooses the rest.
/// `enlisted` are the control-plane machines that have been set up, and not removed since.
pub fn machines(
    spec: &Spec,
    status: &InfraStatus,
    members: &[NodeInfo],
    mut enlisted: BTreeSet<String>,
) -> Vec<MachineChange> {
    let joined: BTreeSet<&str> = members.iter().filter(|it| it.report.is_some()).map(|it| &*it.name).collect();
    let has_joined = |name: &str| joined.contains(name);
    let change = |action, group: &str, name: &str| MachineChange { group: group.into(), action, name: name.into() };
    let (mut changes, mut staying) = (Vec::new(), BTreeSet::new());
    for group in &spec.groups {
        let mut instances: Vec<&Instance> = status.instances.iter().filter(|it| it.group == group.name).collect();
        instances.sort_by_key(|instance| !has_joined(&instance.name));
        instances.truncate(group.most() as usize);
        let wanted = if status.sizes.contains_key(&group.name) { group.fewest() } else { group.count };
        let lacking = (wanted as usize).saturating_sub(instances.len());
        let mut names: Vec<String> = instances.iter().map(|it| it.name.clone()).filter(|it| !has_joined(it)).collect();
        if group.name == CONTROL_PLANE {
            let numbered = (1..).map(|number| control_plane_name(&spec.name, number));
            names.extend(numbered.filter(|name| status.instances.iter().all(|it| it.name != *name)).take(lacking));
        } else {
            names.extend(std::iter::repeat_n(name_prefix(&spec.name, &group.name) + "*", lacking));
        }
        changes.extend(names.iter().map(|name| change(Action::Create, &group.name, name)));
        staying.extend(instances.iter().map(|instance| &instance.name));
    }
    let leaving = status.instances.iter().rev().filter(|instance| !staying.contains(&instance.name));
    changes.extend(leaving.map(|instance| change(Action::Delete, &instance.group, &instance.name)));
    // The cloud's controller clears away a worker's Node, and knows nothing of etcd's members.
    enlisted.extend(members.iter().filter(|member| member.is_control_plane()).map(|member| member.name.clone()));
    let lost = enlisted.iter().filter(|name| status.instances.iter().all(|instance| instance.name != **name));
    changes.extend(lost.map(|name| change(Action::Delete, CONTROL_PLANE, name)));
    changes
}

/// The nodes on which the plan has an add-on started anew, perhaps from another image.
pub fn restarted(plan: &Plan, members: &[NodeInfo]) -> Vec<String> {
    let restarts = |member: &&NodeInfo| {
        let Some(bundle) = plan.desired.groups.get(&member.group).map(|group| &group.bundle) else { return false };
        let is_of_add_on = |name: &str| {
            matches!(
                bundle.settings.get(name).map(|it| &it.probe),
                Some(Probe::CloudController(_) | Probe::AddOn { .. })
            )
        };
        let is_touched = |change: &Change| change.group == member.group && is_of_add_on(&change.setting);
        !member.is_down() && (plan.changes.iter().any(is_touched) || !plan.overwrites.is_empty())
    };
    members.iter().filter(restarts).map(|member| member.name.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name ends in `!` unless it has a Node. Each group that has one also has its scaling group.
    fn planned(groups: &str, instances: &[&str], lost: &[&str]) -> Vec<String> {
        let text = format!(
            "{{apiVersion: kubeplumb/v1, kind: Cluster, name: c, kubernetes: '1.34', provider: {{openstack: {{}}}}, \
             defaults: {{machine: {{type: t, image: i}}}}, nodeGroups: {{{groups}}}}}"
        );
        let spec = kubeplumb_spec::parse("", &text, ".".as_ref()).spec.unwrap();
        let group = |name: &str| name[2..].rsplit_once('-').unwrap().0.to_owned();
        let instance = |name: &&str| Instance {
            name: name.to_string(),
            group: group(name),
            id: String::new(),
            private: None,
            public: None,
        };
        let sizes = instances.iter().map(|name| (group(name), 1)).collect();
        let status =
            InfraStatus { instances: instances.iter().map(instance).collect(), sizes, ..InfraStatus::default() };
        let member = |name: &&str| NodeInfo {
            name: name.to_string(),
            group: group(name),
            report: Some(Default::default()),
            ..NodeInfo::default()
        };
        let members: Vec<_> = instances.iter().chain(lost).filter(|name| !name.ends_with('!')).map(member).collect();
        let enlisted = lost.iter().filter_map(|name| Some(name.strip_suffix('!')?.to_owned())).collect();
        machines(&spec, &status, &members, enlisted).iter().map(|it| format!("{:?} {}", it.action, it.name)).collect()
    }

    const FIRST: &str = "c-control-plane-1";

    #[test]
    fn an_autoscaled_group_is_only_kept_within_its_bounds() {
        let group = "a: {count: 2, autoscale: {min: 1, max: 2}}";
        assert_eq!(planned(group, &[FIRST], &[]), ["Create c-a-*", "Create c-a-*"]);
        assert_eq!(planned(group, &[FIRST, "c-a-1"], &["c-a-2"]), [""; 0]);
        assert_eq!(planned(group, &[FIRST, "c-a-1", "c-a-2", "c-a-3"], &[]), ["Delete c-a-3"]);
        assert_eq!(planned(group, &[FIRST, "c-a-1!", "c-a-2", "c-a-3"], &[]), ["Delete c-a-1!"]);
    }

    #[test]
    fn a_lost_control_plane_machine_leaves_and_is_made_again() {
        for lost in [FIRST, &format!("{FIRST}!")] {
            assert_eq!(
                planned("", &["c-gone-1"], &[lost]),
                [format!("Create {FIRST}"), "Delete c-gone-1".into(), format!("Delete {FIRST}")]
            );
        }
    }
}
