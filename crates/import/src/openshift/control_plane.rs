//! The masters' arguments and addresses.

use kubeplumb_catalog::Component::{self, ApiServer, ControllerManager, Etcd, Scheduler};

use super::hosts::Node;
use crate::ansible::Scope;
use crate::data::Data;
use crate::draft::{CONTROL_PLANE, Draft, Need, Topic};
use crate::flags;

const API_PORT: u32 = 6443;

/// Variables that stand for one flag. The maps of arguments win over them.
const FLAGS: [(&str, Component, &str); 7] = [
    ("openshift_master_max_requests_inflight", ApiServer, "max-requests-inflight"),
    ("openshift_node_port_range", ApiServer, "service-node-port-range"),
    ("openshift_master_min_tls_version", ApiServer, "tls-min-version"),
    ("openshift_master_cipher_suites", ApiServer, "tls-cipher-suites"),
    ("openshift_master_pod_eviction_timeout", ControllerManager, "pod-eviction-timeout"),
    ("etcd_cipher_suites", Etcd, "cipher-suites"),
    ("etcd_quota_backend_bytes", Etcd, "quota-backend-bytes"),
];
const ARGUMENTS: [(&str, Component); 3] = [
    ("osm_api_server_args", ApiServer),
    ("osm_controller_args", ControllerManager),
    ("openshift_master_scheduler_args", Scheduler),
];

pub fn translate(draft: &mut Draft, cluster: &Scope) {
    for (name, component, flag) in FLAGS {
        cluster.get(name).inspect(|data| flags::translate(draft, CONTROL_PLANE, component, flag, data.items()));
    }
    for (name, component) in ARGUMENTS {
        cluster.get(name).inspect(|map| arguments(draft, CONTROL_PLANE, component, map));
    }
    draft.copy("rollout", "maxUnavailable", cluster.get("openshift_upgrade_nodes_serial").as_ref());
}

/// A map from each flag to its values.
pub fn arguments(draft: &mut Draft, group: &str, component: Component, map: &Data) {
    for (flag, values) in draft.entries(map) {
        flags::translate(draft, group, component, flag, values.items());
    }
}

pub fn endpoint(draft: &mut Draft, cluster: &Scope, nodes: &[Node]) {
    let name = cluster.get("openshift_master_cluster_hostname");
    let need = Need::new("one address in front of the masters", format!("api.example.com:{API_PORT}"));
    if name.is_some() || nodes.iter().filter(|node| node.is_master).count() != 1 {
        let with_port =
            |name: Data| Some(Data::of_text(format!("{}:{API_PORT}", draft.text(&name)?.to_lowercase()), &name.origin));
        let address = name.and_then(with_port);
        address.iter().for_each(|address| {
            let help = "make the load balancer listen on 6443, and lead to the masters' 6443";
            draft.note(
                Topic("changed-port", "the API is on port 6443 behind this name, not 8443", help),
                &address.origin,
            );
        });
        draft.require(CONTROL_PLANE, "endpoint", address.as_ref(), need);
    }
    public_name(draft, cluster);
}

pub fn public_name(draft: &mut Draft, cluster: &Scope) {
    if let Some(name) = cluster.get("openshift_master_cluster_public_hostname") {
        draft
            .words(&name)
            .into_iter()
            .for_each(|(name, from)| draft.push(CONTROL_PLANE, "certSANs", name.to_lowercase(), from));
    }
    match cluster.get("openshift_master_api_port") {
        Some(port) if port.count() == Some(API_PORT) => draft.note(Topic::ALREADY_SO, &port.origin),
        Some(port) => draft.leave_out(
            &port.origin,
            "is not kept: the API server listens on 6443",
            "a load balancer can offer the old port: write it in `controlPlane.endpoint`",
        ),
        None => {}
    }
}
