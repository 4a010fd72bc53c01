use ipnet::IpNet;
use kubeplumb_catalog::Component::{ApiServer, ControllerManager};
use kubeplumb_model::Node;
use kubeplumb_model::config::Format;
use kubeplumb_model::launch::Launch;
use kubeplumb_model::node::kubeadm::extra_args;
use kubeplumb_model::systemd::Environment;
use kubeplumb_syntax::Sourced;

use super::service_range::{RANGE, given};
use super::{Needs, Rule};
use crate::Findings;
use crate::addresses::parse_all;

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
    let allocates = given(node, ControllerManager, "allocate-node-cidrs").is_some_and(|flag| flag.value != "false");
    let cluster = given(node, ControllerManager, "cluster-cidr").filter(|_| allocates);
    if let Some((pods, program)) = cluster.as_ref().zip(node.program(ControllerManager)) {
        check_masks("--cluster-cidr", pods, Some(&program.launch), "kube-controller-manager", found);
        let services = given(node, ApiServer, RANGE).map_or(Vec::new(), |it| parse_all::<IpNet>(&it.value));
        for range in parse_all::<IpNet>(&pods.value) {
            let Some(services) = services.iter().find(|it| it.contains(&range)) else { continue };
            let message = format!("--cluster-cidr {range} lies within --{RANGE} {services}, so no node gets a range");
            found.warning(&pods.at, message, "use ranges that do not overlap");
        }
    }
    for file in node.configs.iter().filter(|config| config.format == Format::Kubeadm).map(|config| &config.document) {
        let Some(pods) = file.get(&["networking", "podSubnet"]) else { continue };
        let pods = Sourced { value: pods.as_str().unwrap_or_default().into(), at: pods.at.clone() };
        let flags =
            file.get(&["controllerManager", "extraArgs"]).map(|it| extra_args(ControllerManager, it, node.minor));
        if flags.as_ref().and_then(|it| it.line.given("allocate-node-cidrs")).is_none_or(|it| it.value != "false") {
            check_masks("podSubnet", &pods, flags.as_ref(), "kubeadm", found);
        }
    }
    let cluster = cluster.and_then(|it| parse_all::<IpNet>(&it.value).into_iter().find(|it| it.addr().is_ipv4()));

    let flannel = Environment::sourced(node.files, FLANNEL);
    let of_flannel = |name| {
        let Sourced { value, at } = flannel.get(name)?.sourced();
        Some(Sourced { value: value.parse::<IpNet>().ok()?, at })
    };
    let subnet = of_flannel("FLANNEL_SUBNET").map(|subnet| subnet.value.trunc());
    if let Some(network) = of_flannel("FLANNEL_NETWORK")
        && let Some(outside) = subnet.into_iter().chain(cluster).find(|it| !network.value.contains(it))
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

fn check_masks(name: &str, pods: &Sourced<String>, flags: Option<&Launch>, reader: &str, found: &mut Findings) {
    for range in parse_all::<IpNet>(&pods.value) {
        let is_ipv4 = range.addr().is_ipv4();
        let (own, default) = if is_ipv4 { ("node-cidr-mask-size-ipv4", 24) } else { ("node-cidr-mask-size-ipv6", 64) };
        let flag = [own, "node-cidr-mask-size"].into_iter().find_map(|name| flags?.line.given(name));
        let Some(mask) = flag.map_or(Some(default), |it| it.value.parse::<u8>().ok()).filter(|it| *it > 0) else {
            continue;
        };
        let flag = flag.map_or(own, |flag| &flag.name);
        let (fault, help) = match mask.checked_sub(range.prefix_len()) {
            None => ("is smaller than a node's", format!("widen the range, or raise --{flag}")),
            Some(17..) if !is_ipv4 || reader == "kubeadm" => {
                ("is over 16 bits wider than a node's", format!("narrow the range, or lower --{flag}"))
            }
            _ => continue,
        };
        found.error(&pods.at, format!("{name} {range} {fault} mask, /{mask}, so {reader} exits"), help);
    }
}
