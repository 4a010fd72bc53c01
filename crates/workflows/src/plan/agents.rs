//! kubeplumb's own upgrade. The agents go first, in a release that the old ones can read, and a new format follows.

use kubeplumb_cluster::{NodeInfo, Release, ReleaseFormat};

use super::{Basis, Change, Plan};
use crate::api::Snapshot;
use crate::version;

const FIRST_TO_READ_ENVELOPES: &str = "0.3.0";

/// The nodes whose kubeplumb is older than this one.
#[derive(Default)]
pub struct Agents {
    pub by_release: Vec<String>,
    /// No release can bring it to these: the newest has failed, or they were away while releases got envelopes.
    pub direct: Vec<String>,
    pub are_all_that_changes: bool,
}

fn reads_envelopes(member: &NodeInfo) -> bool {
    member.report.as_ref().is_none_or(|report| !version::is_newer(FIRST_TO_READ_ENVELOPES, &report.kubeplumb))
}

/// The newest that the control plane and each worker that is up can read. It never goes back.
pub fn release_format(Snapshot { members, history }: &Snapshot) -> ReleaseFormat {
    let mut readers = members.iter().filter(|member| member.is_control_plane() || !member.is_down());
    match readers.all(reads_envelopes) {
        true => ReleaseFormat::Enveloped,
        false => history.newest().map_or(ReleaseFormat::Plain, |release| release.format),
    }
}

impl Plan {
    pub(super) fn add_agents(&mut self) {
        let Basis::Running(running) = &self.basis else { return };
        let Snapshot { members, history } = &running.snapshot;
        let staying = members.iter().filter(|member| self.keeps(&member.name));
        let versions = staying.filter_map(|member| Some((member, member.report.as_ref()?.kubeplumb.as_str())));
        let behind: Vec<_> = versions.filter(|(_, runs)| version::is_newer(version::own(), runs)).collect();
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
        let format = release_format(&running.snapshot);
        let has_release = history.newest().filter(is_sound).is_some();
        let is_locked_out =
            |member: &NodeInfo| !has_release || format == ReleaseFormat::Enveloped && !reads_envelopes(member);
        let (direct, others): (Vec<&NodeInfo>, Vec<&NodeInfo>) =
            behind.iter().map(|(member, _)| *member).partition(|member| is_locked_out(member));
        let names = |members: Vec<&NodeInfo>| members.iter().map(|member| member.name.clone()).collect();
        self.agents.direct = names(direct);
        self.agents.by_release = names(others);
        if !self.agents.by_release.is_empty() {
            self.agents.are_all_that_changes = !self.publishes && format == ReleaseFormat::Enveloped;
            self.publishes = true;
        } else if self.agents.direct.is_empty() {
            return;
        }
        let restarts = Vec::from(["kubeplumb-agent", "kubeplumb-controller"].map(String::from));
        let change = Change::of_cluster(Release::AGENT, oldest, version::own());
        self.changes.splice(..0, change.map(|change| Change { restarts, ..change }));
    }
}
