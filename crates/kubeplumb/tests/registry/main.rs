//! Bare hosts that pull every image from a registry, with containerd 2, 1.7 and 1.6. They need root and ssh.

mod architectures;
mod restoring;
mod runtime;
#[path = "../support/mod.rs"]
mod support;
mod upgrading;

use std::process::ExitCode;

use serde_json::json;
use support::bare::BareHosts;
use support::{Run, eventually};

const CONTAINERDS: [(&str, &str); 3] = [("cp1", "2"), ("cp2", "1.7"), ("w1", "1.6")];
const FIRST: &str = "1.34.0";

/// What real hosts often have. kubeadm asks only whether a unit of that name is active.
const FIRST_HOST: &str = r#"mkdir -p /etc/containerd /run/systemd/resolve /var/lib/etcd/lost+found
    printf 'version = 2\n[plugins."io.containerd.grpc.v1.cri".registry]\nconfig_path = "/etc/docker/certs.d"\n' \
        >/etc/containerd/config.toml
    touch /run/systemd/resolve/resolv.conf; systemd-run --unit=systemd-resolved sleep infinity"#;

fn running() -> BareHosts {
    let mut site = BareHosts::new(&CONTAINERDS);
    site.hosts.sh("cp1", FIRST_HOST);
    let imports =
        r#"mkdir /etc/containerd; printf 'version = 2\nimports = ["/etc/more/*.toml"]\n' >/etc/containerd/config.toml"#;
    site.hosts.sh("w1", imports);
    site.hosts.sh("cp2", "mkdir /var/lib/etcd/lost+found");
    let version = site.publish(FIRST, None);
    // As in Kubernetes' own images of etcd 3.5.
    site.registry.derive("etcd:3.5.16-0", "etcd:3.5.16-1", &[("usr/local/bin/.wh.etcdutl", "/dev/null".as_ref())]);
    site.cluster.change_for_good(json!({"images": {"etcdTag": "3.5.16-1"}}));
    site.cluster.change_for_good(version).apply(&[]).exits(0).says("warning: w1: its containerd is 1.6");
    site
}

fn each_containerd_pulls_through_the_mirror_and_starts_pods(site: &mut BareHosts) {
    for (name, containerd) in CONTAINERDS {
        let runtime = site.cluster.get(&["node", name])["status"]["nodeInfo"]["containerRuntimeVersion"].take();
        assert!(runtime.as_str().unwrap().starts_with(&format!("containerd://{containerd}.")), "{runtime}");
        site.cluster.start_pod(name, name);
        assert!(site.registry.has_served(&site.hosts.address(name).to_string(), "busybox"));
    }
    site.cluster.kubectl(&["delete", "pods", "--all", "--now"]);
    let resolvers = ["cp1", "w1"].map(|name| site.cluster.configz(name)["resolvConf"].take());
    assert_eq!(resolvers, ["/run/systemd/resolve/resolv.conf", "/etc/resolv.conf"]);
}

fn an_import_that_undoes_containerds_settings_is_named(site: &mut BareHosts) {
    let import = "version = 2\n[plugins.\"io.containerd.grpc.v1.cri\"]\nsandbox_image = \"other.invalid/pause:1\"\n";
    site.hosts.command("w1", &["install", "-D", "/dev/stdin", "/etc/more/gpu.toml"]).feed(import.as_bytes()).exits(0);
    site.cluster.run(&["verify"]).exits(1).says("/etc/more/gpu.toml");
    site.hosts.sh("w1", "rm /etc/more/gpu.toml");
}

fn main() -> ExitCode {
    support::hosts::serve_as_helper().unwrap_or_else(|| {
        support::runner::run(
            running,
            |site| eventually("all is proved", || site.cluster.run(&["verify"]).code == Some(0)),
            named![
                each_containerd_pulls_through_the_mirror_and_starts_pods,
                an_import_that_undoes_containerds_settings_is_named,
                upgrading::nothing_is_drained_until_every_node_has_its_images,
                upgrading::a_host_that_the_next_minor_cannot_run_on_is_found_by_plan,
                upgrading::an_etcd_that_does_not_start_is_called_off_by_rollback,
                restoring::nothing_is_wiped_while_something_could_fail,
                restoring::the_nodes_are_as_they_were,
            ],
            named![
                runtime::containerd_is_brought_upgraded_and_rolled_back,
                architectures::each_host_gets_its_own_programs_or_is_refused
            ],
        )
    })
}
