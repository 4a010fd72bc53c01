//! Tells of the protections that a cluster goes without, where its spec has not chosen that.

use kubeplumb_cluster::names::CONTROL_PLANE;
use kubeplumb_protocol::network_policy::{IMAGE, SETTING, UPSTREAM};
use kubeplumb_spec::{Plugin, Provider, SERVING_CERTIFICATES, Spec};

use crate::Plan;

impl Plan {
    pub(crate) fn warn_of_safeguards(&mut self, spec: &Spec) {
        let lacks = |group: &str, setting: &str| {
            self.desired.groups.get(group).is_some_and(|it| !it.bundle.settings.contains_key(setting))
        };
        if spec.groups.iter().any(|group| lacks(&group.name, SERVING_CERTIFICATES)) {
            let remedy = "`serverTLSBootstrap: true` under `defaults.kubelet` changes that";
            self.warnings.push(format!("kubelets sign their own certificates, which nothing verifies; {remedy}"));
        }
        if spec.network.policy.is_none() && spec.network.plugin != Plugin::None && lacks(CONTROL_PLANE, SETTING) {
            let needs = match spec.provider {
                Provider::Local { .. } => {
                    format!(", given a kernel with IP sets and {UPSTREAM}/{IMAGE} under `images.archives`")
                }
                _ => String::new(),
            };
            self.warnings.push(format!("NetworkPolicy is not enforced; `{SETTING}: true` enforces it{needs}"));
        }
    }
}
