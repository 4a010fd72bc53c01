//! Which nodes get another containerd, and whether that one suits Kubernetes.

use kubeplumb_catalog::support::{Support, containerd_support};
use kubeplumb_cluster::NodeInfo;
use kubeplumb_protocol::runtime::{CONTAINERD, Runtime};
use kubeplumb_spec::Spec;
use kubeplumb_syntax::Diagnostic;

use crate::{InvalidSpec, Plan, Snapshot};

impl Plan {
    /// Those that need its programs before the release.
    pub fn nodes_for_a_new_runtime(&self) -> Vec<String> {
        let Snapshot { nodes, history } = &self.observed.snapshot;
        let is_behind = |node: &&NodeInfo| {
            let wanted = self.desired.groups.get(&node.group).and_then(|group| Runtime::of(&group.bundle));
            wanted.zip(node.report.as_ref()).is_some_and(|(wanted, report)| {
                Runtime::of(&history.bundle_named(&report.bundle).unwrap_or_default()) != Some(wanted)
            })
        };
        nodes.iter().filter(|node| self.keeps(&node.name)).filter(is_behind).map(|node| node.name.clone()).collect()
    }

    pub(crate) fn check_runtimes(&mut self, spec: &Spec) -> Result<(), InvalidSpec> {
        let mut refusals = Vec::new();
        for (group, version) in spec.groups.iter().filter_map(|it| Some((it, it.containerd.version.as_ref()?))) {
            match containerd_support(spec.kubernetes.minor, version) {
                Support::Tested => {}
                Support::Untested(cause) => self.warnings.push(format!("group {}: {cause}", group.name)),
                Support::Refused(cause) => {
                    let (at, message) =
                        (group.origins[CONTAINERD].at.clone(), format!("group {}: {cause}", group.name));
                    refusals.push(Diagnostic::error("version-step", at, message, "change `containerd.version`"));
                }
            }
        }
        InvalidSpec::unless_empty(refusals)
    }
}
