use ipnet::IpNet;
use kubeplumb_catalog::Component::{self, ApiServer, ControllerManager};
use kubeplumb_model::Node;
use kubeplumb_model::systemd::Environment;
use kubeplumb_syntax::Sourced;

use super::{Needs, Rule};
use crate::Findings;

pub const RULE: Rule = Rule {
    name: "pod-range",
    summary: "The pods' address ranges do not fit together",
    explanation: "The controller manager cuts each node's range from the cluster's, which must not overlap the \
        Services'. Flannel must be given that same range. A node's range must have an address for each of \
        its `maxPods`.",
    needs: Needs::File,
    check,
};

const FLANNEL: &str = "/run/flannel/subnet.env";
/// Pods on the host's network need no address, and a limit a little past the range is common.
const SLACK: u64 = 16;

fn check(node: &Node, found: &mut Findings) {
    let flag = |component: Component, name: &str| node.program(component)?.launch.line.given(name);
    let range = |component, name| {
        let flag = flag(component, name)?;
        Some(Sourced { value: flag.value.split(',').next()?.parse::<IpNet>().ok()?, at: flag.word.at.clone() })
    };
    let allocates = flag(ControllerManager, "allocate-node-cidrs").is_some_and(|flag| flag.value != "false");
    let cluster = range(ControllerManager, "cluster-cidr").filter(|_| allocates);
    if let Some(Sourced { value: pods @ IpNet::V4(_), at }) = &cluster {
        let given =
            ["node-cidr-mask-size", "node-cidr-mask-size-ipv4"].iter().find_map(|name| flag(ControllerManager, name));
        if let Some(mask) =
            given.map_or(Some(24), |flag| flag.value.parse::<u8>().ok()).filter(|mask| *mask < pods.prefix_len())
        {
            let message =
                format!("--cluster-cidr {pods} is smaller than a node's /{mask}, so kube-controller-manager exits");
            found.error(at, message, "widen the range, or raise --node-cidr-mask-size");
        }
        if let Some(services) = range(ApiServer, "service-cluster-ip-range").filter(|it| it.value.contains(pods)) {
            let message = format!(
                "--cluster-cidr {pods} lies within --service-cluster-ip-range {}, so no node gets a range",
                services.value
            );
            found.warning(at, message, "use ranges that do not overlap");
        }
    }

    let flannel = Environment::sourced(node.files, FLANNEL);
    let of_flannel = |name| {
        let Sourced { value, at } = flannel.get(name)?.sourced();
        Some(Sourced { value: value.parse::<IpNet>().ok()?, at })
    };
    let subnet = of_flannel("FLANNEL_SUBNET").map(|subnet| subnet.value.trunc());
    if let Some(network) = of_flannel("FLANNEL_NETWORK")
        && let Some(outside) =
            subnet.into_iter().chain(cluster.map(|it| it.value)).find(|it| !network.value.contains(it))
    {
        let message = format!(
            "flannel's network is {}, and pods get addresses from {outside}, so they cannot reach other nodes",
            network.value
        );
        found.warning(&network.at, message, "set `Network` in flannel's ConfigMap to the cluster's pod range");
    }
    if let Some(IpNet::V4(subnet)) = subnet
        && let Some(most) = node.kubelets.iter().find_map(|kubelet| kubelet.field(&["maxPods"]))
        && let addresses = (1_u64 << (32 - subnet.prefix_len())).saturating_sub(3)
        && most.value.as_u64().is_some_and(|most| most > addresses + SLACK)
    {
        let message = format!(
            "maxPods is {}, and a node's /{} has addresses for {addresses} pods, so the rest never start",
            most.value,
            subnet.prefix_len()
        );
        found.warning(&most.at, message, format!("lower it to {addresses}, or give nodes wider ranges"));
    }
}
