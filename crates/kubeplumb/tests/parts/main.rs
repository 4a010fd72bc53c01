//! Add-ons, encryption, the network, the balancer and private registries. They need root, ssh and helm.

mod add_ons;
mod data_folders;
mod many_add_ons;
mod network;
mod on_hosts;
mod settings;
#[path = "../support/mod.rs"]
mod support;
mod virtual_ip;

use std::process::ExitCode;

use serde_json::json;
use support::add_ons::workload;
use support::{Cluster, pod_spec};

const NODE: &str = "control-plane-1";

/// One node, whose pod network is an add-on.
fn create() -> Cluster {
    let cluster = Cluster::new(json!({
        "apiVersion": "kubeplumb/v1", "kind": "Cluster", "name": "parts", "kubernetes": "1.34",
        "network": {"plugin": "none", "dns": {"domain": "corp.internal"}},
        "controlPlane": {"taints": [], "encryptSecrets": false},
        "addons": {"network": {"manifests": "network.yaml", "namespace": "kube-system"}},
    }));
    write_network(&cluster, "ptp");
    cluster.apply(&[]).exits(0).never_says("no pod network");
    cluster
}

fn write_network(cluster: &Cluster, plugin: &str) {
    let ipam = json!({"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]});
    let list = json!({"cniVersion": "0.4.0", "name": "own", "plugins": [{"type": plugin, "ipam": ipam}]});
    let mut pod = pod_spec("");
    let container = &mut pod["containers"][0];
    container["command"][2] =
        format!("echo '{list}' >/cni/new; mv /cni/new /cni/own.conflist; trap exit TERM; sleep 9999 & wait").into();
    container["volumeMounts"] = json!([{"name": "cni", "mountPath": "/cni"}]);
    let volume = json!({"name": "cni", "hostPath": {"path": "/etc/cni/net.d", "type": "DirectoryOrCreate"}});
    json_patch::merge(
        &mut pod,
        &json!({"hostNetwork": true, "volumes": [volume], "tolerations": [{"operator": "Exists"}]}),
    );
    cluster.write_manifest("network.yaml", &[workload("DaemonSet", "network", pod)]);
}

fn main() -> ExitCode {
    support::hosts::serve_as_helper().unwrap_or_else(|| {
        support::runner::run(
            create,
            |cluster| drop(cluster.revert().apply(&["--allow-delete"]).exits(0)),
            named![
                add_ons::objects_are_planned_applied_in_order_watched_and_pruned,
                add_ons::what_cannot_be_applied_is_refused_at_its_line,
                add_ons::one_that_is_not_ready_is_rolled_back_and_gives_back_what_it_took,
                add_ons::a_pod_network_that_is_ready_and_breaks_pods_is_rolled_back,
                add_ons::a_chart_keeps_what_it_drew_at_random,
                many_add_ons::a_chart_comes_from_a_repository_at_its_version,
                many_add_ons::an_idle_apply_makes_few_requests_for_a_thousand_objects,
                settings::pods_ask_a_cache_on_their_node_and_nodes_get_no_range,
                settings::names_metrics_and_own_values_reach_a_running_cluster,
                settings::kube_proxy_and_coredns_take_settings_and_lose_them_again,
                settings::a_pod_that_got_an_older_config_map_is_restarted,
                settings::encryption_is_turned_on_by_one_apply_and_its_key_stays_out_of_etcd,
            ],
            named![
                network::a_new_dual_stack_cluster_has_both_families_and_verifies_kubelets,
                network::a_new_cluster_enforces_policies_until_it_is_told_not_to,
                virtual_ip::it_comes_to_a_running_cluster_follows_health_and_goes_again,
                virtual_ip::it_is_a_new_clusters_endpoint_through_a_restore_and_destroy_gives_all_back,
                on_hosts::the_production_example_comes_up_and_outlives_its_first_host,
                on_hosts::a_single_host_is_swapped_and_restored_with_no_load_balancer,
            ],
        )
    })
}
