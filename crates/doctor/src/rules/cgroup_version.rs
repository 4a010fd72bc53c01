use kubeplumb_model::Node;

use super::{Needs, Rule};
use crate::Findings;

pub const RULE: Rule = Rule {
    name: "cgroup-version",
    summary: "The machine has cgroup v1, which the kubelet refuses",
    explanation: "From Kubernetes 1.35 on, `failCgroupV1` is true unless it is set.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    if !node.files.exists("/sys/fs/cgroup/memory") || node.files.exists("/sys/fs/cgroup/cgroup.controllers") {
        return;
    }
    for kubelet in node.kubelets.iter().filter(|kubelet| kubelet.is_fully_known()) {
        let (at, cause) = match kubelet.field(&["failCgroupV1"]) {
            Some(field) if field.value == true => (field.at, "failCgroupV1 is on"),
            None if kubelet.launch.minor >= Some(35) => (kubelet.launch.at.clone(), "failCgroupV1 is on by default"),
            _ => continue,
        };
        let help = "boot with systemd.unified_cgroup_hierarchy=1 for cgroup v2, or set failCgroupV1: false";
        found.error(&at, format!("the machine has cgroup v1 and {cause}, so the kubelet exits"), help);
    }
}
