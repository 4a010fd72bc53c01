//! Address ranges, the pod network and the proxy.

use crate::ansible::Scope;
use crate::data::or_default;
use crate::draft::{Draft, Need, Topic};
use crate::proxy;

const OTHER_PLUGINS: [&str; 6] = ["calico", "contiv", "nuage", "kuryr", "nsx", "aci"];

pub fn translate(draft: &mut Draft, cluster: &Scope) {
    let ranges = [
        ("podCIDR", ["osm_cluster_network_cidr", "openshift_cluster_network_cidr"], "10.128.0.0/14", "the pods' range"),
        (
            "serviceCIDR",
            ["openshift_portal_net", "openshift_master_portal_net"],
            "172.30.0.0/16",
            "the Services' range",
        ),
    ];
    for (key, names, default, what) in ranges {
        draft.require(
            "network",
            key,
            Some(&or_default(cluster.first(&names), names[0], default)),
            Need::new(what, default),
        );
    }
    if let Some(bits) = cluster.get("osm_host_subnet_length") {
        match bits.count() {
            Some(8) => draft.note(Topic::ALREADY_SO, &bits.origin),
            Some(host_bits @ 4..=16) => draft.put("network", "nodeMask", 32 - host_bits, &bits.origin),
            _ => draft.leave_out(&bits.origin, "is not from 4 to 16", "set `network.nodeMask`"),
        }
    }
    plugin(draft, cluster);
    let [http, https, direct] = ["http", "https", "no"].map(|kind| cluster.get(&format!("openshift_{kind}_proxy")));
    proxy::translate(draft, http.as_ref(), https.as_ref(), direct.as_ref());
}

fn plugin(draft: &mut Draft, cluster: &Scope) {
    let switch = |name: &str, on| cluster.get(&format!("openshift_use_{name}")).filter(|it| it.is_on() == Some(on));
    let (flannel, no_sdn) = (switch("flannel", true), switch("openshift_sdn", false));
    let other = OTHER_PLUGINS.iter().find_map(|name| switch(name, true));
    no_sdn.iter().for_each(|off| draft.absorb(&off.origin));
    match (flannel, other.or(no_sdn), cluster.get("os_sdn_network_plugin_name")) {
        (Some(flannel), ..) => draft.put("network", "plugin", "flannel", &flannel.origin),
        (_, Some(other), _) => {
            draft.put("network", "plugin", "none", &other.origin);
            let message = format!("{} chooses a pod network that kubeplumb does not install", other.origin);
            draft.warn(
                "changed-meaning",
                &other.origin,
                message,
                "list it under `addons`, or set `network.plugin: flannel`",
            );
        }
        (.., Some(sdn)) if sdn.text().is_some_and(|name| name.ends_with("ovs-subnet")) => {
            draft.put("network", "plugin", "flannel", &sdn.origin);
        }
        (.., Some(sdn)) if sdn.text().is_some_and(|name| name.ends_with("ovs-networkpolicy")) => {
            draft.put("network", "policy", true, &sdn.origin);
        }
        (.., Some(sdn)) => draft.leave_out(
            &sdn.origin,
            "is replaced by flannel, which does not isolate projects by itself",
            "give each namespace a NetworkPolicy",
        ),
        _ => {}
    }
}
