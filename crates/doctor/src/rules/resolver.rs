use std::net::IpAddr;

use kubeplumb_model::Node;
use kubeplumb_syntax::{Location, Sourced};

use super::{Needs, Rule};
use crate::Findings;
use crate::wording::short;

pub const RULE: Rule = Rule {
    name: "resolver",
    summary: "Pods are given a name server on loopback",
    explanation: "Cluster DNS forwards outside names to the servers in the kubelet's `resolvConf`. In a pod, a \
        loopback address is the pod itself, so CoreDNS finds a loop and exits.",
    needs: Needs::Node,
    check,
};

fn check(node: &Node, found: &mut Findings) {
    for kubelet in node.kubelets.iter().filter(|kubelet| kubelet.is_fully_known()) {
        let default = || Sourced { value: "/etc/resolv.conf".into(), at: Location::line("/etc/resolv.conf", 1) };
        let named =
            kubelet.path_field(&["resolvConf"]).or_else(|| kubelet.field(&["resolvConf"]).is_none().then(default));
        let Some(Sourced { value: path, at }) = named else { continue };
        let text = node.files.read(&path).unwrap_or_default();
        let mut servers =
            text.lines().filter_map(|line| line.trim().strip_prefix("nameserver")?.trim().parse::<IpAddr>().ok());
        if let Some(server) = servers.find(IpAddr::is_loopback) {
            let message =
                format!("resolvConf is {}, which names {server}, so cluster DNS forwards to itself", short(&path));
            found.warning(&at, message, "name a file with the real servers, such as /run/systemd/resolve/resolv.conf");
        }
    }
}
