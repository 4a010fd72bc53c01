//! kubeplumb's own upgrade. The agents go first, in a release that the old ones can read, and a new format follows.

use kubeplumb_cluster::NodeInfo;
use kubeplumb_protocol::version::is_newer;
use kubeplumb_protocol::{Release, ReleaseFormat};

use crate::release::{reads_envelopes, release_format};
use crate::{Change, Plan, Snapshot};

impl Plan {
    pub(crate) fn add_agents(&mut self) {
        let (snapshot @ Snapshot { nodes, history }, Some(_)) = (&self.observed.snapshot, &self.observed.machines)
        else {
            return;
        };
        let staying = nodes.iter().filter(|member| self.keeps(&member.name));
        let versions = staying.filter_map(|member| Some((member, member.report.as_ref()?.kubeplumb.as_str())));
        let behind: Vec<_> = versions.filter(|(_, runs)| is_newer(kubeplumb_protocol::version::own(), runs)).collect();
        let Some(oldest) = behind.iter().map(|(_, runs)| *runs).min_by_key(|runs| semver::Version::parse(runs).ok())
        else {
            return;
        };
        // The agents' release repeats the newest one's bundles, so those must be what the nodes are meant to run.
        let is_sound = |newest: &&Release| {
            let refused_the_agent = |node: &String| {
                newest.programs.contains_key(Release::AGENT) && behind.iter().any(|(it, _)| it.name == *node)
            };
            let has_halted = history.rollout.halt.as_ref().is_some_and(|halt| !refused_the_agent(&halt.node));
            let is_whole = newest.groups.values().all(|reference| history.bundle(reference).is_ok());
            !has_halted && is_whole && self.release == newest.sequence
        };
        let format = release_format(snapshot);
        let has_release = history.newest().filter(is_sound).is_some();
        let is_locked_out =
            |member: &NodeInfo| !has_release || format == ReleaseFormat::Enveloped && !reads_envelopes(member);
        let (direct, others): (Vec<&NodeInfo>, Vec<&NodeInfo>) =
            behind.iter().map(|(member, _)| *member).partition(|member| is_locked_out(member));
        let names = |nodes: Vec<&NodeInfo>| nodes.iter().map(|member| member.name.clone()).collect();
        self.agents.direct = names(direct);
        self.agents.by_release = names(others);
        if !self.agents.by_release.is_empty() {
            self.agents.are_all_that_changes = !self.publishes && format == ReleaseFormat::Enveloped;
            self.publishes = true;
        } else if self.agents.direct.is_empty() {
            return;
        }
        let restarts = Vec::from(["kubeplumb-agent", "kubeplumb-controller"].map(String::from));
        let change = Change::of_cluster(Release::AGENT, oldest, kubeplumb_protocol::version::own());
        self.changes.splice(..0, change.map(|change| Change { restarts, ..change }));
    }
}
