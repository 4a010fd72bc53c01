//! Bare hosts with flannel, and the programs that no package has.

use std::path::Path;

use kubeplumb_infra::local::layout::IMAGE_REPOSITORY;
use serde_json::{Value, json};

use crate::support::bare::BareHosts;
use crate::support::hosts::OPERATOR;
use crate::support::network::pack_enforcer;
use crate::support::{Run, binaries, eventually};

/// The hosts route 10.244.0.0/16 by themselves, so only flannel can carry this one.
pub const PODS: &str = "10.200.0.0/16";

/// The spec is at that minor version, and has not been applied.
pub fn with_flannel(names: &[&str], minor: &str) -> BareHosts {
    let mut site = BareHosts::new(&Vec::from_iter(names.iter().map(|name| (*name, "2"))));
    names.iter().for_each(|name| for_flannel(&site, name));
    let version = publish(&site, minor);
    let flannel = |name| binaries("flannel").join(name);
    let base = format!("kube-proxy:v{}", version["kubernetes"].as_str().unwrap());
    let programs = [("opt/bin/flanneld", &*flannel("flanneld")), ("opt/bin/install-conf", &*flannel("install-conf"))];
    site.registry.derive(&base, "flannel:v0.28.9", &programs);
    site.registry.derive("busybox:1", "flannel-cni-plugin:v1.9.1-flannel3", &[("flannel", &flannel("flannel"))]);
    let enforcer = site.cluster.path("enforcer.tar");
    pack_enforcer(IMAGE_REPOSITORY, &flannel("kube-router"), &enforcer);
    site.registry.push(&enforcer);
    site.cluster.change_for_good(version);
    site.cluster.change_for_good(json!({
        "network": {"plugin": null, "podCIDR": PODS},
        "images": {"etcdTag": null},
        "defaults": {"kubelet": {"failCgroupV1": false}},
    }));
    site
}

/// Takes away the host's own pod network, and names a resolver, which CoreDNS insists on. Nothing listens there.
pub fn for_flannel(site: &BareHosts, name: &str) {
    site.hosts.leave_corefile_alone(name);
    site.hosts.sh(name, &format!("rm -r /etc/cni/net.d; echo 'nameserver {OPERATOR}' >/run/resolv.conf"));
}

/// Returns what the spec needs for that minor version. One etcd 3.6 serves under each tag that kubeadm chooses.
pub fn publish(site: &BareHosts, minor: &str) -> Value {
    let folder = (minor != "1.34").then(|| binaries(&format!("kubernetes-{minor}")));
    let mut version = site.publish(minor, folder.as_deref());
    let kubeadm = Path::new(version["binaries"]["folder"].as_str().unwrap()).join("kubeadm");
    let printed = std::process::Command::new(&kubeadm).args(["version", "--output=short"]).ran().exits(0).stdout;
    version["kubernetes"] = kubeplumb_protocol::bare_version(&printed).into();
    let list = ["config", "images", "list", "--kubernetes-version", printed.trim()];
    for image in std::process::Command::new(kubeadm).args(list).ran().exits(0).stdout.lines() {
        match image.rsplit('/').next().unwrap() {
            name if name.starts_with("etcd:") => publish_etcd(site, name, &["etcd", "etcdctl", "etcdutl"]),
            name if name.starts_with("coredns:") => {
                site.registry.derive(name, name, &[("coredns", &binaries("kubernetes-1.36/coredns"))]);
            }
            _ => {}
        }
    }
    version
}

pub fn publish_etcd(site: &BareHosts, image: &str, programs: &[&str]) {
    let folder = binaries(if image.starts_with("etcd:3.5") { "etcd-3.5" } else { "kubernetes-1.36" });
    let files: Vec<_> = programs.iter().map(|name| (format!("usr/local/bin/{name}"), folder.join(name))).collect();
    site.registry.derive("busybox:1", image, &Vec::from_iter(files.iter().map(|(path, source)| (&**path, &**source))));
}

/// Starts a pod on each node. The first must reach the second's Service by name, over flannel.
pub fn a_pod_reaches_a_service_on_another_node(site: &BareHosts, [from, to]: [&str; 2]) {
    let cluster = &site.cluster;
    cluster.start_pod("client", from);
    let address = cluster.start_pod("server", to)["status"]["podIP"].as_str().unwrap().to_owned();
    cluster.kubectl(&["expose", "pod", "server", "--port=80", "--target-port=8080"]);
    let fetch = ["exec", "client", "--", "timeout", "5", "wget", "-qO-", "server.default.svc.cluster.local"];
    eventually("the Service answers", || cluster.kubectl_command(&fetch).ran().stdout == "server\n");
    assert!(site.hosts.sh(from, &format!("ip route get {address}")).contains("dev flannel.1"));
    cluster.kubectl(&["delete", "pod/client", "pod/server", "service/server", "--now"]);
}

/// The version that etcd's members have agreed on.
pub fn etcd_cluster_version(site: &BareHosts, on: &str) -> String {
    let ask = "cd /etc/kubernetes/pki/etcd; curl -sS --cacert ca.crt --cert peer.crt --key peer.key https://127.0.0.1:2379/version";
    site.hosts.sh(on, &format!("{ask} | jq -r .etcdcluster"))
}
