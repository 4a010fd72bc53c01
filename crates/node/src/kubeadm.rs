//! Runs kubeadm, which alone knows how to write a control-plane manifest for its version.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kubeplumb_bundle::Component;
use kubeplumb_bundle::paths::CONTAINERD_SOCKET;
use serde_json::{Value, json};

use crate::live::command;
use crate::state::Identity;

pub const API_VERSION: &str = "kubeadm.k8s.io/v1beta4";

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
pub fn manifest(identity: &Identity, component: Component, cluster_configuration: &str) -> Result<String> {
    let folder = tempfile::Builder::new().prefix("kubeplumb-").tempdir_in("/run")?;
    let configuration = folder.path().join("kubeadm.conf");
    fs_err::write(&configuration, format!("{}\n---\n{cluster_configuration}", init_configuration(identity)))?;
    let phase = match component {
        Component::Etcd => ["etcd", "local"],
        _ => ["control-plane", component.program().trim_start_matches("kube-")],
    };
    command::output(
        Command::new("kubeadm")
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
