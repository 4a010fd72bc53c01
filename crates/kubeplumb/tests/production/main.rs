//! Supported versions of Kubernetes with flannel, from a folder of programs: see docs/testing.md.

mod parts;
mod site;
#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::process::ExitCode;

use serde_json::json;
use site::{a_pod_reaches_a_service_on_another_node, etcd_cluster_version, publish, with_flannel};
use support::bare::BareHosts;
use support::{Cluster, Run, binaries, eventually};

fn assert_all_run(cluster: &Cluster, minor: &str) {
    let version = format!("v{minor}.");
    assert!(cluster.nodes().iter().all(|node| cluster.kubelet_version(node).starts_with(&version)));
    assert!(cluster.kubectl(&["get", "--raw", "/version"]).contains(&version));
    cluster.run(&["verify"]).exits(0);
}

fn upgrade(site: &mut BareHosts, minor: &str) {
    let version = publish(site, minor);
    site.cluster.change_for_good(version).apply(&[]).exits(0);
    assert_all_run(&site.cluster, minor);
    let proxy = site.cluster.get(&["-n", "kube-system", "daemonset", "kube-proxy"]).to_string();
    assert!(proxy.contains(&format!("kube-proxy:v{minor}.")));
}

fn bare_hosts_become_a_cluster_that_is_upgraded_lost_and_restored() {
    let mut site = with_flannel(&["cp1", "w1", "w2"], "1.35");
    site.cluster.apply(&[]).exits(0).never_says("its containerd is");
    assert_all_run(&site.cluster, "1.35");
    assert!(site.hosts.sh("w1", "containerd --version").contains(" 2."));
    a_pod_reaches_a_service_on_another_node(&site, ["w1", "w2"]);

    // kubeadm would restart a kubelet that names the shared endpoint, as an adopted one may.
    site.hosts.sh("cp1", "sed -i 's|server: .*|server: https://10.77.0.1:6443|' /etc/kubernetes/kubelet.conf");
    let (before, version) = (site.cluster.processes(), publish(&site, "1.36"));
    site.cluster.change(version);
    site.without_registry("w1", || drop(site.cluster.apply(&[]).exits(1).says("the upgrade was not begun")));
    assert_eq!(site.cluster.processes(), before);
    upgrade(&mut site, "1.36");
    a_pod_reaches_a_service_on_another_node(&site, ["w2", "w1"]);

    site.cluster.put_secret("before");
    site.cluster.run(&["backup", "saved.age"]).exits(0);
    let marks = site.node_marks();
    site.hosts.scrap("cp1");
    site.hosts.add("cp1");
    site.hosts.strip("cp1", "2");
    site::for_flannel(&site, "cp1");
    site.cluster.run(&["restore", "saved.age", "--yes"]).exits(0);
    assert_eq!(site.cluster.secret(), "before");
    assert_all_run(&site.cluster, "1.36");
    site.await_marks(&marks);
    a_pod_reaches_a_service_on_another_node(&site, ["cp1", "w1"]);
}

fn three_control_plane_nodes_go_through_two_minors_and_one_of_etcd() {
    let mut site = with_flannel(&["cp1", "cp2", "cp3"], "1.34");
    site.cluster.change_for_good(json!({"images": {"etcdTag": "3.5.16-0"}})).apply(&[]).exits(0);
    site.cluster.put_secret("before");
    upgrade(&mut site, "1.35");
    assert_eq!(etcd_cluster_version(&site, "cp1"), "3.5.0");
    site.cluster.change(json!({"kubernetes": "1.36"})).run(&["check"]).exits(1).says("is of etcd 3.5");

    site.cluster.revert();
    site.cluster.change(json!({"images": {"etcdTag": null}})).apply(&[]).exits(2).says("learners");
    site::publish_etcd(&site, "etcd:3.5.33-0", &["etcd", "etcdctl", "etcdutl"]);
    site.cluster.revert();
    site.cluster.change_for_good(json!({"images": {"etcdTag": "3.5.33-0"}})).apply(&[]).exits(0);
    site.cluster.change_for_good(json!({"images": {"etcdTag": null}})).apply(&[]).exits(0).says("backing up to");
    eventually("the members agree", || etcd_cluster_version(&site, "cp1") == "3.6.0");
    site.cluster.run(&["rollback", "--yes", "--to", "1"]).exits(0).says("No changes");
    upgrade(&mut site, "1.36");
    for name in ["cp1", "cp2", "cp3"] {
        let voters = site.hosts.sh(name, "grep -ho 'voters=([0-9 ]*)' $(ls -t /var/log/pods/*_etcd-*/*/*) | head -n 1");
        assert_eq!(voters.split(' ').count(), 3, "{name} started with {voters}");
    }
    assert_eq!(site.hosts.etcd_members("cp3"), ["cp1", "cp2", "cp3"]);
    assert_eq!(site.cluster.secret(), "before");
    a_pod_reaches_a_service_on_another_node(&site, ["cp1", "cp3"]);
}

/// Its image of etcd has no etcdutl, and flannel has no kube-proxy to reach the API through.
fn the_newest_kubernetes_and_containerd_are_created_and_restored() {
    let mut site = with_flannel(&["cp1"], "1.36");
    site.hosts.sh("cp1", "mkdir -p /var/lib/etcd/lost+found");
    for program in ["containerd", "containerd-shim-runc-v2", "ctr"] {
        // The package's own go beside them.
        site.hosts.sh("cp1", &format!("dpkg-divert --no-rename --divert /usr/bin/{program}.debian /usr/bin/{program}"));
        let bytes = fs::read(binaries("containerd").join(program)).unwrap();
        site.hosts.command("cp1", &["install", "/dev/stdin", &format!("/usr/bin/{program}")]).feed(&bytes).exits(0);
    }
    site::publish_etcd(&site, "etcd:3.6.4-0", &["etcd", "etcdctl"]);
    site::publish_etcd(&site, "etcd:3.6.5-0", &["etcd", "etcdctl", "etcdutl"]);
    let cluster =
        site.cluster.change_for_good(json!({"images": {"etcdTag": "3.6.4-0"}, "network": {"kubeProxy": false}}));
    let proxy = cluster.spec()["proxy"]["http"].as_str().unwrap().to_owned();
    site.hosts.sh("cp1", &format!("export http_proxy={proxy}; apt-get update; apt-get install --yes containerd"));
    cluster.apply(&[]).exits(0);
    assert!(cluster.kubelet_version("cp1").starts_with("v1.36."));
    // Nothing has replaced kube-proxy.
    cluster.run(&["verify"]).exits(1).says("no cluster DNS");
    assert!(site.hosts.sh("cp1", "ctr version").matches("2.4.").count() >= 2);
    let address = cluster.start_pod("served", "cp1")["status"]["podIP"].as_str().unwrap().to_owned();
    assert_eq!(site.hosts.sh("cp1", &format!("curl -sS {address}:8080")), "served");

    cluster.put_secret("before");
    cluster.run(&["backup", "saved.age"]).exits(0);
    cluster.kubectl(&["delete", "secret", "kept"]);
    cluster.run(&["restore", "saved.age", "--yes", "--allow-delete"]).exits(0);
    assert_eq!(cluster.secret(), "before");
}

fn an_etcd_that_has_moved_on_stays_when_its_turn_fails() {
    let mut site = with_flannel(&["cp1"], "1.35");
    site.cluster.change_for_good(json!({"images": {"etcdTag": "3.5.16-0"}})).apply(&[]).exits(0);
    site.cluster.put_secret("before");
    site.hosts.sh("cp1", KILL_THE_API_SERVER_ONCE);
    let failed = site.cluster.change(json!({"images": {"etcdTag": null}})).apply(&[]).exits(1);
    failed.says("kube-apiserver exited").says("the new one stays").says("the backup from before the upgrade is");
    assert_eq!(etcd_cluster_version(&site, "cp1"), "3.6.0");
    site.cluster.apply(&[]).exits(0);
    assert_eq!(site.cluster.secret(), "before");
}

/// Ends the first API server that starts after etcd's manifest has the new minor version.
const KILL_THE_API_SERVER_ONCE: &str = "systemd-run sh -c '
    until grep -qs etcd:3.6 /etc/kubernetes/manifests/etcd.yaml; do sleep 0.2; done
    until server=$$(pgrep -x kube-apiserver); do sleep 0.2; done; sleep 1; kill -KILL $$server'";

fn a_local_cluster_is_made_and_upgraded() {
    let at =
        |minor: &str| json!({"kubernetes": minor, "binaries": {"folder": binaries(&format!("kubernetes-{minor}"))}});
    let mut cluster = Cluster::new(support::example());
    cluster.change_for_good(json!({"nodeGroups": {"compute": {"count": 1}}}));
    cluster.change_for_good(at("1.35"));
    cluster.change(json!({"controlPlane": {"count": 2}})).apply(&[]).exits(0);
    assert_all_run(&cluster, "1.35");
    cluster.change(at("1.36")).apply(&[]).exits(2).says("controlPlane.count: 1");
    cluster.revert().apply(&["--allow-delete"]).exits(0);
    cluster.change_for_good(at("1.36")).apply(&[]).exits(0);
    assert_all_run(&cluster, "1.36");
    assert!(cluster.sh("control-plane-1", "/proc/$(pgrep -x etcd)/exe --version").contains("Version: 3.6."));
    cluster.run(&["destroy", "--yes"]).exits(0);
    fs::remove_file(cluster.path("kubectl")).unwrap();
    cluster.apply(&[]).exits(0);
    cluster.start_pod("new", "compute-1");
}

fn main() -> ExitCode {
    support::hosts::serve_as_helper().unwrap_or_else(|| {
        let tests: &[support::runner::Named<fn()>] = named![
            parts::dual_stack_flannel_obeys_policies_and_carries_the_examples_add_ons,
            bare_hosts_become_a_cluster_that_is_upgraded_lost_and_restored,
            three_control_plane_nodes_go_through_two_minors_and_one_of_etcd,
            the_newest_kubernetes_and_containerd_are_created_and_restored,
            an_etcd_that_has_moved_on_stays_when_its_turn_fails,
            a_local_cluster_is_made_and_upgraded,
        ];
        support::runner::run(|| (), |()| (), &[], tests)
    })
}
