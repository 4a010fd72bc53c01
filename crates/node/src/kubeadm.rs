//! Runs kubeadm, which alone knows how to write a control-plane manifest for its version.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Api;
use kube::api::Patch;
use kubeplumb_protocol::paths::{
    ADMIN_KUBECONFIG, CLUSTER_CONFIGURATION, CONTAINERD_SOCKET, ETCD_PATCH, KUBELET_KUBECONFIG, PKI,
};
use kubeplumb_protocol::{Bundle, Component, Identity};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::timeout;

use crate::certificates;
use crate::disk::{Disk, DiskFile, Tree};
use crate::live::{api_client, command};

pub const API_VERSION: &str = "kubeadm.k8s.io/v1beta4";

pub fn program() -> Command {
    without_proxy("kubeadm")
}

/// kubeadm copies the proxy variables that it sees into every pod that it writes.
fn without_proxy(program: impl AsRef<OsStr>) -> Command {
    let mut kubeadm = Command::new(program);
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().to_lowercase().ends_with("_proxy")) {
        kubeadm.env_remove(name);
    }
    kubeadm
}

pub fn registration(identity: &Identity) -> Value {
    // Without a default route the kubelet cannot guess its address.
    let flags = [("node-ip", Some(identity.address.to_string())), ("provider-id", identity.provider_id.clone())];
    let flags = flags.into_iter().filter_map(|(name, value)| Some(json!({"name": name, "value": value?})));
    json!({
        "name": identity.name,
        "criSocket": format!("unix://{CONTAINERD_SOCKET}"),
        "kubeletExtraArgs": flags.collect::<Value>(),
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

/// Says what kubeadm would write. None of it changes the node's files.
pub struct Kubeadm<'a> {
    program: &'a Path,
    pub identity: &'a Identity,
}

impl<'a> Kubeadm<'a> {
    pub fn new(identity: &'a Identity) -> Self {
        Self { program: "kubeadm".as_ref(), identity }
    }

    /// Uses another version's kubeadm, if there is one.
    pub fn at(self, program: Option<&'a PathBuf>) -> Self {
        Self { program: program.map_or(self.program, PathBuf::as_path), ..self }
    }

    pub fn manifest(&self, component: Component, bundle: &Bundle) -> Result<String> {
        let folder = scratch()?;
        let phase = match component {
            Component::Etcd => ["etcd", "local"],
            _ => ["control-plane", component.program().trim_start_matches("kube-")],
        };
        command::output(
            without_proxy(self.program)
                .args(["init", "phase"])
                .args(phase)
                .args(["--dry-run", &self.config_flag(&folder, bundle)?])
                .env("KUBEADM_INIT_DRYRUN_DIR", folder.path()),
        )?;
        Ok(fs_err::read_to_string(folder.path().join(format!("{}.yaml", component.program())))?)
    }

    pub fn renewed_certificates(&self, bundle: &Bundle) -> Result<BTreeMap<String, DiskFile>> {
        self.certificates_with(&BTreeMap::new(), bundle)
    }

    /// New certificates and keys, from the authorities as they will be once these files are written.
    pub fn certificates_with(
        &self,
        files: &BTreeMap<String, DiskFile>,
        bundle: &Bundle,
    ) -> Result<BTreeMap<String, DiskFile>> {
        let folder = scratch()?;
        if !files.is_empty() {
            self.rehearse(&folder, &["version", "--output=short"], &[])?;
            files.iter().try_for_each(|(path, file)| Tree(folder.path().into()).replace(path, file))?;
        }
        let arguments = ["certs", "renew", "all", &self.config_flag(&folder, bundle)?];
        let renewed = self.rehearse(&folder, &arguments, &["/etc/kubernetes", PKI, &format!("{PKI}/etcd")])?;
        // It passes over those whose authority's key is missing, and succeeds.
        let is_renewed = |name| renewed.contains_key(&format!("{PKI}/{name}.crt"));
        ensure!(
            ["apiserver", "front-proxy-client", "etcd/server"].into_iter().all(is_renewed),
            "kubeadm cannot renew the certificates: an authority's key is missing from {PKI}"
        );
        Ok(renewed)
    }

    /// The API server's certificate and key, made anew, since a renewal keeps the old one's names.
    pub fn reissued_certificate(&self, bundle: &Bundle) -> Result<BTreeMap<String, DiskFile>> {
        let copies = scratch()?;
        self.rehearse(&copies, &["version", "--output=short"], &[])?;
        ["crt", "key"]
            .iter()
            .try_for_each(|kind| Tree(copies.path().into()).remove(&format!("{PKI}/apiserver.{kind}")))?;
        self.rehearse(&copies, &["init", "phase", "certs", "apiserver", &self.config_flag(&copies, bundle)?], &[PKI])
    }

    pub fn upgraded_kubelet_files(&self) -> Result<BTreeMap<String, DiskFile>> {
        let copies = scratch()?;
        // Only these phases keep to files. `kubeconfig`, for one, would restart the real kubelet.
        let phase = |name| self.rehearse(&copies, &["upgrade", "node", "phase", name], &["/var/lib/kubelet"]);
        self.name_cri_socket()?;
        let files = phase("kubelet-config").and_then(|_| phase("post-upgrade"));
        // From 1.34 it has moved the socket's name from the real Node to a file, of which there is only a copy.
        files.and_then(|files| self.name_cri_socket().map(|()| files))
    }

    /// kubeadm needs the socket's name on the Node unless the kubelet has it in a file. A Node that was made again lacks it.
    fn name_cri_socket(&self) -> Result<()> {
        if Tree::node().exists("/var/lib/kubelet/instance-config.yaml") {
            return Ok(());
        }
        let annotation = json!({"kubeadm.alpha.kubernetes.io/cri-socket": format!("unix://{CONTAINERD_SOCKET}")});
        let patch = Patch::Merge(json!({"metadata": {"annotations": annotation}}));
        block_on(async {
            let nodes = Api::<Node>::all(api_client(KUBELET_KUBECONFIG).await?);
            let patched =
                timeout(Duration::from_secs(30), nodes.patch(&self.identity.name, &Default::default(), &patch)).await;
            patched?.map(drop).context("cannot annotate the Node")
        })
    }

    /// A kubeconfig for another node's kubelet.
    pub fn kubelet_kubeconfig(&self, bundle: &Bundle, node: &str) -> Result<String> {
        let folder = scratch()?;
        let arguments = ["kubeconfig", "user", "--org=system:nodes", &self.config_flag(&folder, bundle)?];
        command::output(without_proxy(self.program).args(arguments).arg(format!("--client-name=system:node:{node}")))
    }

    /// The images of the control plane, kube-proxy and CoreDNS. containerd is told of the sandbox's.
    pub fn images(&self, control_plane: &Bundle) -> Result<Vec<String>> {
        let folder = scratch()?;
        let arguments = ["config", "images", "list", &self.config_flag(&folder, control_plane)?];
        let list = command::output(without_proxy(self.program).args(arguments))?;
        Ok(list.lines().filter(|image| !image.contains("/pause:")).map(String::from).collect())
    }

    fn config_flag(&self, folder: &TempDir, bundle: &Bundle) -> Result<String> {
        let cluster = bundle.text(CLUSTER_CONFIGURATION).context("this is no control-plane bundle")?;
        let path = folder.path().join("kubeadm.conf");
        let mut init = init_configuration(self.identity);
        if let Some(patch) = bundle.text(ETCD_PATCH) {
            let patches = folder.path().join("patches");
            fs_err::create_dir(&patches)?;
            fs_err::write(patches.join("etcd.yaml"), patch)?;
            init["patches"] = json!({"directory": patches});
        }
        fs_err::write(&path, format!("{init}\n---\n{cluster}"))?;
        Ok(format!("--config={}", path.display()))
    }

    /// Runs it on copies of its folders, which the first call makes, and returns the files in `wanted` that differ.
    fn rehearse(&self, copies: &TempDir, arguments: &[&str], wanted: &[&str]) -> Result<BTreeMap<String, DiskFile>> {
        // kubeadm's own upgrades leave copies of etcd's data in `tmp`, which would not fit in memory.
        const SCRIPT: &str = r#"
            if [ ! -d "$0/etc" ]; then
                mkdir -p "$0/etc/kubernetes" "$0/var/lib/kubelet"
                find /etc/kubernetes/ -mindepth 1 -maxdepth 1 ! -name tmp -exec cp -at "$0/etc/kubernetes" {} +
                find /var/lib/kubelet/ -mindepth 1 -maxdepth 1 \( -type f -o -name pki \) -exec cp -at "$0/var/lib/kubelet" {} +
            fi
            mount --bind "$0/etc/kubernetes" /etc/kubernetes
            mount --bind "$0/var/lib/kubelet" /var/lib/kubelet
            exec "$@"
        "#;
        let mut rehearsal = without_proxy("unshare");
        rehearsal.args(["--mount", "sh", "-ec", SCRIPT]).arg(copies.path()).arg(self.program).args(arguments);
        command::output(&mut rehearsal).with_context(|| format!("kubeadm {} {}", arguments[0], arguments[1]))?;

        let after = Tree(copies.path().into());
        certificates::add_bridge(&after)?;
        let mut changed = BTreeMap::new();
        for folder in wanted {
            for file in fs_err::read_dir(after.locate(folder))?.flatten().filter(|entry| entry.path().is_file()) {
                let path = format!("{folder}/{}", file.file_name().display());
                let before = Tree::node().read(&path)?;
                changed.extend(
                    after.read(&path)?.filter(|entry| before.as_ref() != Some(entry)).map(|entry| (path, entry)),
                );
            }
        }
        Ok(changed)
    }
}

/// Stops the node's pods and removes kubeadm's files, without the API and without touching etcd's data.
/// It empties the folder `certificates`.
pub fn clean_up_node(certificates: &Path) -> Result<()> {
    // With this, kubeadm would wait for an API that may be gone.
    Tree::node().remove(ADMIN_KUBECONFIG)?;
    let socket = format!("--cri-socket=unix://{CONTAINERD_SOCKET}");
    command::output(program().args(["reset", "phase", "cleanup-node", &socket, "--cert-dir"]).arg(certificates))
        .map(drop)
}

/// As `clean_up_node`, but it leaves the files that the operator keeps among kubeadm's certificates.
pub fn clean_up_own_files() -> Result<()> {
    clean_up_node(scratch()?.path())?;
    Ok(own_files().try_for_each(|path| Tree::node().remove(&path))?)
}

/// The keys, certificates and kubeconfigs that kubeadm makes on a control-plane node.
fn own_files() -> impl Iterator<Item = String> {
    const PAIRS: &str = "ca sa front-proxy-ca front-proxy-client apiserver apiserver-kubelet-client \
        apiserver-etcd-client etcd/ca etcd/server etcd/peer etcd/healthcheck-client";
    let pairs = PAIRS.split(' ').flat_map(|name| ["crt", "key", "pub"].map(|kind| format!("{PKI}/{name}.{kind}")));
    pairs.chain(kubeconfigs())
}

pub(crate) fn kubeconfigs() -> impl Iterator<Item = String> {
    let users = ["admin", "super-admin", "kubelet", "controller-manager", "scheduler"];
    users.into_iter().map(|user| format!("/etc/kubernetes/{user}.conf"))
}

/// For a request that is made while a change is planned.
pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// In memory, since it may hold keys.
fn scratch() -> Result<TempDir> {
    Ok(tempfile::Builder::new().prefix("kubeplumb-").permissions(Permissions::from_mode(0o700)).tempdir_in("/run")?)
}

/// The cluster's own part of an upgrade: its RBAC rules, kube-proxy and CoreDNS.
pub fn upgrade_cluster_objects(version: &str) -> Result<()> {
    let folder = scratch()?;
    let apply = json!({"kubernetesVersion": format!("v{version}"), "forceUpgrade": true});
    let path = folder.path().join("upgrade.conf");
    fs_err::write(
        &path,
        json!({"apiVersion": API_VERSION, "kind": "UpgradeConfiguration", "apply": apply}).to_string(),
    )?;
    command::output(program().args(["upgrade", "apply", "phase", "bootstrap-token", "--config"]).arg(path))?;
    let log = command::output(program().args(["upgrade", "node", "phase", "addon", "all"]))?;
    // It goes by the API servers' mirror pods, which lag.
    ensure!(!log.contains("have not been upgraded"), "kubeadm does not yet see every API server as upgraded");
    Ok(())
}

pub fn parse_manifest(manifest: &str) -> Result<Pod> {
    serde_saphyr::from_str(manifest).context("the manifest is no Pod")
}

pub fn image_in(manifest: &str) -> Result<String> {
    let containers = parse_manifest(manifest)?.spec.unwrap_or_default().containers;
    containers.into_iter().find_map(|container| container.image).context("the manifest names no image")
}

/// A pod that lacks one of its files never starts, and says so only in the kubelet's log.
pub fn check_mounted_files(manifest: &str, will_exist: impl Fn(&str) -> bool) -> Result<()> {
    let pod = parse_manifest(manifest)?;
    let (name, spec) = (pod.metadata.name.unwrap_or_default(), pod.spec.unwrap_or_default());
    let sources = spec.volumes.iter().flatten().filter_map(|volume| volume.host_path.as_ref());
    let mounted = sources.filter(|source| source.type_.as_deref() == Some("File")).map(|source| &*source.path);
    // kubeadm mounts its certificates' folder whole.
    let words = spec.containers.iter().flat_map(|container| container.command.iter().flatten());
    let named = words.filter_map(|word| Some(word.split_once('=')?.1)).filter(|path| Path::new(path).starts_with(PKI));
    for path in mounted.chain(named.filter(|path| *path != PKI)) {
        let fix = if Path::new(path).starts_with(PKI) { "copy it there" } else { "declare it under `files`" };
        let is_there = own_files().any(|made| made == path) || will_exist(path);
        ensure!(is_there, "{name} reads {path}, which is not on the node: {fix}");
    }
    Ok(())
}

#[test]
fn a_file_of_the_operators_among_kubeadms_certificates_must_be_there() {
    let command = ["--tls-cert-file=/etc/kubernetes/pki/apiserver.crt", "--oidc-ca-file=/etc/kubernetes/pki/oidc.pem"];
    let manifest = json!({"metadata": {}, "spec": {"containers": [{"name": "a", "command": command}]}}).to_string();
    assert!(check_mounted_files(&manifest, |_| false).unwrap_err().to_string().contains("oidc.pem, which is not on"));
    check_mounted_files(&manifest, |path| path.ends_with("oidc.pem")).unwrap();
}
