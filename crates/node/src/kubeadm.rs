//! Runs kubeadm, which alone knows how to write a control-plane manifest for its version.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kubeplumb_bundle::paths::{CLUSTER_CONFIGURATION, CONTAINERD_SOCKET, ETCD_PATCH};
use kubeplumb_bundle::{Bundle, Component};
use serde_json::{Value, json};

use crate::live::command;
use crate::state::Identity;

pub const API_VERSION: &str = "kubeadm.k8s.io/v1beta4";

/// kubeadm copies the proxy variables that it sees into every pod that it writes.
pub fn program() -> Command {
    let mut kubeadm = Command::new("kubeadm");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().to_lowercase().ends_with("_proxy")) {
        kubeadm.env_remove(name);
    }
    kubeadm
}

pub fn registration(identity: &Identity) -> Value {
    json!({
        "name": identity.name,
        "criSocket": format!("unix://{CONTAINERD_SOCKET}"),
        // Without a default route the kubelet cannot guess it.
        "kubeletExtraArgs": [{"name": "node-ip", "value": identity.address}],
    })
}

pub fn init_configuration(identity: &Identity) -> Value {
    json!({
        "apiVersion": API_VERSION,
        "kind": "InitConfiguration",
        "nodeRegistration": registration(identity),
        "localAPIEndpoint": {"advertiseAddress": identity.address},
    })
}

/// Changes nothing on the node.
pub fn manifest(identity: &Identity, component: Component, bundle: &Bundle) -> Result<String> {
    let cluster_configuration = bundle.text(CLUSTER_CONFIGURATION).context("this is no control-plane bundle")?;
    let folder = tempfile::Builder::new().prefix("kubeplumb-").tempdir_in("/run")?;
    let configuration = folder.path().join("kubeadm.conf");
    let mut init = init_configuration(identity);
    if let Some(patch) = bundle.text(ETCD_PATCH) {
        let patches = folder.path().join("patches");
        fs_err::create_dir(&patches)?;
        fs_err::write(patches.join("etcd.yaml"), patch)?;
        init["patches"] = json!({"directory": patches});
    }
    fs_err::write(&configuration, format!("{init}\n---\n{cluster_configuration}"))?;
    let phase = match component {
        Component::Etcd => ["etcd", "local"],
        _ => ["control-plane", component.program().trim_start_matches("kube-")],
    };
    command::output(
        program()
            .args(["init", "phase"])
            .args(phase)
            .args(["--dry-run", "--config"])
            .arg(configuration)
            .env("KUBEADM_INIT_DRYRUN_DIR", folder.path()),
    )?;
    Ok(fs_err::read_to_string(folder.path().join(format!("{}.yaml", component.program())))?)
}

pub fn parse_manifest(manifest: &str) -> Result<Pod> {
    serde_saphyr::from_str(manifest).context("the manifest is no Pod")
}

/// A pod that lacks one of its files never starts, and says so only in the kubelet's log.
pub fn check_mounted_files(manifest: &str, will_exist: impl Fn(&str) -> bool) -> Result<()> {
    let pod = parse_manifest(manifest)?;
    let volumes = pod.spec.and_then(|spec| spec.volumes).unwrap_or_default();
    for source in volumes.into_iter().filter_map(|volume| volume.host_path) {
        ensure!(
            source.type_.as_deref() != Some("File") || will_exist(&source.path),
            "{} reads {}, which is not on the node: declare it under `files`",
            pod.metadata.name.as_deref().unwrap_or_default(),
            source.path
        );
    }
    Ok(())
}
