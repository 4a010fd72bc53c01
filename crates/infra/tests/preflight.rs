//! What the local provider refuses. These hold with or without root, and start no machine.

use std::fs;
use std::os::unix::fs::symlink;

use kubeplumb_infra::Infra;
use kubeplumb_infra::local::Local;
use kubeplumb_spec::Spec;
use tempfile::TempDir;

fn setup(rest: &str) -> (TempDir, Local, Spec) {
    let folder = tempfile::tempdir().unwrap();
    let local = Local::new(folder.path().join("state"), folder.path().join("cache"));
    fs::create_dir(folder.path().join("bin")).unwrap();
    let text = format!(
        "apiVersion: kubeplumb/v1\nkind: Cluster\nname: x\nkubernetes: 1.34\nprovider: {{local: {{}}}}\n{rest}"
    );
    let checked = kubeplumb_spec::parse("cluster.yaml", &text, folder.path());
    (folder, local, checked.spec.unwrap_or_else(|| panic!("{:?}", checked.findings)))
}

#[test]
fn every_cause_is_named_once_with_its_line_and_nothing_is_made() {
    let (folder, local, mut spec) = setup(
        "binaries: {folder: bin}\n\
         network: {podCIDR: 10.200.0.0/16}\n\
         nodeGroups: {compute: {count: 2}}\n",
    );
    spec.network.pod_cidr = "10.77.0.0/23".parse().unwrap();
    let error = local.preflight(&spec).unwrap_err().to_string();
    for cause in [
        "lacks kubeadm, kubelet, kubectl, kube-apiserver",
        "cluster.yaml:7: network.podCIDR 10.77.0.0/23 overlaps",
        "cluster.yaml:7: the spec has 3 nodes, and there is room for 2",
    ] {
        assert_eq!(error.matches(cause).count(), 1, "{cause}: {error}");
    }
    assert!(!folder.path().join("state").exists() && !folder.path().join("cache").exists());
}

#[test]
fn a_folder_must_hold_the_version_that_the_spec_asks_for() {
    let (folder, _, mut spec) = setup("binaries: {folder: bin}\n");
    let cache = kubeplumb_infra::Cache::at(folder.path().join("cache"));
    let kubelet = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/prints-version");
    for name in "kubeadm kubelet kubectl kube-apiserver kube-controller-manager kube-scheduler kube-proxy".split(' ') {
        symlink(kubelet, folder.path().join("bin").join(name)).unwrap();
    }
    assert_eq!(cache.resolve_version(&spec).unwrap(), "1.34.7");
    for (minor, patch) in [(33, None), (34, Some(1))] {
        spec.kubernetes = kubeplumb_spec::Version { minor, patch };
        assert!(cache.resolve_version(&spec).unwrap_err().to_string().contains("has `1.34.7`"));
    }
}

#[test]
fn a_cluster_that_was_never_made_is_empty_and_can_be_destroyed() {
    let (_folder, local, _) = setup("");
    assert_eq!(local.machines().unwrap(), []);
    assert_eq!(local.api_address().unwrap(), None);
    local.delete("compute-1").and_then(|()| local.stop()).and_then(|()| local.destroy(&|_| ())).unwrap();
}
