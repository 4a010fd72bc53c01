//! `kubelet.serverTLSBootstrap` and `network.policy` where the spec is silent: a new cluster gets them, and any other
//! keeps what it has.

use std::collections::BTreeSet;

use kubeplumb_plan::Snapshot;
use kubeplumb_protocol::Bundle;
use kubeplumb_protocol::network_policy::SETTING as POLICY;
use kubeplumb_spec::{CONTROL_PLANE_GROUP, KUBELET_CA_FLAG, SERVING_CERTIFICATES, Spec, verify_kubelets};

use crate::network_policy;

pub fn for_new_cluster(spec: &Spec) -> Spec {
    filled(spec, |_, setting| setting != POLICY || network_policy::suits(spec))
}

/// A group with no node yet has what its last release gave it, and a new group what the control plane has.
pub fn as_running(spec: &Spec, Snapshot { nodes, history }: &Snapshot) -> Spec {
    let of_group = |group: &str| -> Option<BTreeSet<String>> {
        let reports = Vec::from_iter(nodes.iter().filter(|node| node.group == group).flat_map(|node| &node.report));
        match reports[..] {
            [] => Some(history.bundle(history.newest()?.groups.get(group)?).ok()?.safeguards()),
            _ => Some(reports.iter().flat_map(|report| report.safeguards.clone()).collect()),
        }
    };
    filled(spec, |group, setting| {
        of_group(group).or_else(|| of_group(CONTROL_PLANE_GROUP)).is_some_and(|on| on.contains(setting))
    })
}

/// Without an API, the control plane's bundle is all that tells.
pub fn as_in(spec: &Spec, control_plane: &Bundle) -> Spec {
    let verifies = control_plane.settings.contains_key(&format!("apiServer.flags.{KUBELET_CA_FLAG}"));
    filled(spec, |group, setting| {
        verifies && group != CONTROL_PLANE_GROUP
            || group == CONTROL_PLANE_GROUP && control_plane.safeguards().contains(setting)
    })
}

/// `is_on` takes a group and a setting.
fn filled(spec: &Spec, is_on: impl Fn(&str, &str) -> bool) -> Spec {
    let mut spec = spec.clone();
    spec.network.policy = spec.network.policy.or_else(|| is_on(CONTROL_PLANE_GROUP, POLICY).then_some(true));
    for group in spec.groups.iter_mut().filter(|group| is_on(&group.name, SERVING_CERTIFICATES)) {
        // A kubelet with that gate off does not start with the field.
        if group.kubelet.get("featureGates").is_none_or(|gates| gates["RotateKubeletServerCertificate"] != false) {
            group.kubelet.entry("serverTLSBootstrap").or_insert(true.into());
        }
    }
    verify_kubelets(&mut spec.components, &mut spec.groups);
    spec
}

#[cfg(test)]
mod tests {
    use kubeplumb_cluster::{NodeInfo, Report};
    use kubeplumb_protocol::Component;

    use super::*;

    fn spec(rest: &str) -> Spec {
        let text = format!(
            "{{apiVersion: kubeplumb/v1, kind: Cluster, name: a, kubernetes: '1.35', provider: ssh, \
             controlPlane: {{hosts: [cp]}}, {rest}}}"
        );
        kubeplumb_spec::parse("cluster.yaml", &text, ".".as_ref()).spec.unwrap()
    }

    /// Whether it enforces, which groups' kubelets ask the CA, and whether the API server verifies them.
    fn outcome(spec: &Spec) -> (bool, Vec<&str>, bool) {
        let asking = spec.groups.iter().filter(|it| it.kubelet.get("serverTLSBootstrap") == Some(&true.into()));
        let verifies = spec.components[&Component::ApiServer].flags.contains_key(KUBELET_CA_FLAG);
        (spec.network.policy == Some(true), asking.map(|it| &*it.name).collect(), verifies)
    }

    #[test]
    fn a_new_cluster_has_both_unless_its_spec_says_otherwise() {
        assert_eq!(outcome(&for_new_cluster(&spec("nodeGroups: {a: {}}"))), (true, vec!["control-plane", "a"], true));
        let own = spec("network: {plugin: none}, nodeGroups: {a: {kubelet: {serverTLSBootstrap: false}}}");
        assert_eq!(outcome(&for_new_cluster(&own)), (false, vec!["control-plane"], false));
        assert!(!outcome(&for_new_cluster(&spec("network: {policy: false}"))).0);
    }

    #[test]
    fn a_running_cluster_keeps_what_it_has() {
        let node = |group: &str, on: &[&str]| NodeInfo {
            group: group.into(),
            report: Some(Report { safeguards: on.iter().map(|&it| it.into()).collect(), ..Report::default() }),
            ..NodeInfo::default()
        };
        let spec = spec("nodeGroups: {a: {}, new: {}}");
        let kept = |nodes| as_running(&spec, &Snapshot { nodes, ..Snapshot::default() });
        assert_eq!(outcome(&kept(vec![node("control-plane", &[]), node("a", &[])])), (false, vec![], false));
        let mixed = vec![node("control-plane", &[POLICY, SERVING_CERTIFICATES]), node("a", &[POLICY])];
        assert_eq!(outcome(&kept(mixed)), (true, vec!["control-plane", "new"], false));
    }
}
