//! Which release a new machine starts with. `now` is the cluster after the plan's rollout.

use kubeplumb_cluster::Report;
use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_protocol::Release;
use kubeplumb_protocol::version::is_newer;

use crate::{Plan, Snapshot};

impl Plan {
    /// An earlier release that went round well, where the plan's own has not.
    pub fn fallback_release<'a>(&self, group: &str, now: &'a Snapshot) -> Option<&'a Release> {
        let good = now.history.release(now.history.rollout.last_good)?;
        // etcd may have moved on with the control plane, and would refuse an older member.
        let newest = self.desired.groups[group].bundle.reference().name();
        let mut workers = now.nodes.iter().filter(|node| !node.is_control_plane()).flat_map(|node| &node.report);
        let is_outgrown = group == CONTROL_PLANE
            && (self.api_servers(now).all(|it| it.bundle == newest)
                || workers.any(|it| is_newer(&it.kubernetes, good.kubernetes())));
        (good.sequence != self.last_release() && good.groups.contains_key(group) && !is_outgrown).then_some(good)
    }

    /// No kubelet may be newer than an API server.
    pub fn may_join_at(&self, version: &str, now: &Snapshot) -> bool {
        self.api_servers(now).all(|server| !is_newer(version, &server.kubernetes))
    }

    fn api_servers<'a>(&'a self, now: &'a Snapshot) -> impl Iterator<Item = &'a Report> {
        now.nodes.iter().filter(|node| node.is_control_plane() && self.keeps(&node.name)).flat_map(|node| &node.report)
    }
}
