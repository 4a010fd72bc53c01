//! The one run of `kubeadm init` or `kubeadm join` that writes in place.

use std::fs::File;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail};
use kubeplumb_bundle::Component;
use kubeplumb_bundle::paths::{CLUSTER_CONFIGURATION, ETCD_PATCH, PATCHES};
use serde_json::{Value, json};

use super::{KUBEADM_LOG, Role, Seed};
use crate::disk::{Disk, Entry, Tree};
use crate::kubeadm;
use crate::live::{Live, error_line, systemd, without_secrets};

const KUBEADM_CONFIGURATION: &str = "/run/kubeplumb/kubeadm.conf";
const DISCOVERY: &str = "/run/kubeplumb/discovery.conf";

pub fn run(seed: &Seed, role: &Role, live: &Live, lock: &File, progress: &dyn Fn(&str)) -> Result<()> {
    let disk = Tree::node();
    let (verb, configuration) = configure(seed, role, &disk)?;
    progress(&format!("kubeadm {verb}"));
    disk.write(KUBEADM_CONFIGURATION, &Entry::private(configuration))?;
    let result = attend(verb, live, lock);
    disk.remove(KUBEADM_CONFIGURATION)?;
    disk.remove(DISCOVERY)?;
    result
}

fn configure(seed: &Seed, role: &Role, disk: &Tree) -> Result<(&'static str, String)> {
    let mut registration = kubeadm::registration(&seed.identity);
    // The bundle may hold static pods of its own.
    let ignored = seed.ignored_preflight_errors.iter().map(String::as_str);
    // A container can neither see all of its kernel, nor size its connection table.
    let in_container = crate::host::in_container();
    let ignored = ignored.chain(in_container.then_some("SystemVerification"));
    let kube_proxy = in_container.then(|| {
        json!({
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
            "kind": "KubeProxyConfiguration",
            "conntrack": {"maxPerCore": 0, "min": 0},
        })
    });
    registration["ignorePreflightErrors"] = ignored.chain(["DirAvailable--etc-kubernetes-manifests"]).collect();
    let patience = format!("{}s", seed.timeout_seconds.max(240));
    let timeouts = json!({"controlPlaneComponentHealthCheck": patience, "kubeletHealthCheck": patience});
    let patches = seed.bundle.text(ETCD_PATCH).map(|_| json!({"directory": PATCHES}));
    match role {
        Role::Found { documents, snapshot, .. } => {
            let mut init = kubeadm::init_configuration(&seed.identity);
            init["nodeRegistration"] = registration;
            init["timeouts"] = timeouts;
            init["patches"] = patches.into();
            // kubeadm insists on making a token. Each join gets its own.
            init["bootstrapTokens"] = json!([{"ttl": "1s"}]);
            init["skipPhases"] = json!(["show-join-command"]);
            if snapshot.is_some() {
                // What they make is in the snapshot.
                init["skipPhases"] = json!(["show-join-command", "upload-config", "bootstrap-token", "addon"]);
                let ignored = init["nodeRegistration"]["ignorePreflightErrors"].as_array_mut();
                ignored.into_iter().for_each(|ignored| ignored.push("DirAvailable--var-lib-etcd".into()));
            }
            let cluster = seed.bundle.text(CLUSTER_CONFIGURATION).context("this is no control-plane bundle")?;
            let others: Vec<String> =
                documents.iter().chain(&kube_proxy).chain([&init]).map(Value::to_string).collect();
            Ok(("init", format!("{cluster}\n---\n{}\n", others.join("\n---\n"))))
        }
        Role::Join { endpoint, ca_base64, user, .. } => {
            disk.write(DISCOVERY, &Entry::private(kubeconfig(endpoint, ca_base64, user).to_string()))?;
            let mut join = json!({
                "apiVersion": kubeadm::API_VERSION,
                "kind": "JoinConfiguration",
                "nodeRegistration": registration,
                "timeouts": timeouts,
                "patches": patches,
                "discovery": {"file": {"kubeConfigPath": DISCOVERY}},
            });
            if seed.bundle.is_control_plane() {
                join["controlPlane"] = json!({"localAPIEndpoint": {"advertiseAddress": seed.identity.address}});
            }
            Ok(("join", join.to_string()))
        }
    }
}

pub fn kubeconfig(endpoint: &str, ca_base64: &str, user: &Value) -> Value {
    let cluster = json!({"server": format!("https://{endpoint}"), "certificate-authority-data": ca_base64});
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "kubernetes", "cluster": cluster}],
        "users": [{"name": "joiner", "user": user}],
        "contexts": [{"name": "joiner", "context": {"cluster": "kubernetes", "user": "joiner"}}],
        "current-context": "joiner",
    })
}

fn attend(verb: &str, live: &Live, lock: &File) -> Result<()> {
    Tree::node().write(KUBEADM_LOG, &Entry::private([]))?;
    let log = File::options().append(true).open(KUBEADM_LOG)?;
    let began = SystemTime::now();
    let mut kubeadm = kubeadm::program()
        .args([verb, "--config", KUBEADM_CONFIGURATION])
        .stdin(lock.try_clone()?)
        .stdout(log.try_clone()?)
        .stderr(log)
        .spawn()?;
    let mut looked = Instant::now();
    loop {
        if let Some(status) = kubeadm.try_wait()? {
            if status.success() {
                return Ok(());
            }
            let line = error_line::pick(&fs_err::read_to_string(KUBEADM_LOG)?);
            bail!("kubeadm {verb} failed: {} (see {KUBEADM_LOG} on the node)", without_secrets(line));
        }
        // kubeadm would wait four minutes for a process that a bad setting keeps ending.
        if looked.elapsed() > Duration::from_secs(1) {
            if let Some(cause) = crash_loop(live, began) {
                kubeadm.kill()?;
                kubeadm.wait()?;
                bail!(without_secrets(cause));
            }
            looked = Instant::now();
        }
        sleep(Duration::from_millis(20));
    }
}

fn crash_loop(live: &Live, since: SystemTime) -> Option<String> {
    let restarts: u32 = systemd::property("kubelet.service", "NRestarts").ok()?.parse().ok()?;
    if restarts >= 2 && Tree::node().exists("/var/lib/kubelet/config.yaml") {
        return Some(format!("kubelet exited: {}", systemd::error_since("kubelet.service", since)));
    }
    Component::CONTROL_PLANE.into_iter().find_map(|component| {
        let containers = live.cri.static_pod(component, &live.identity.name).ok()?;
        let exited: Vec<_> = containers.iter().filter(|container| container.has_exited()).collect();
        let last = exited.first().filter(|last| last.attempt() >= 2)?;
        Some(format!("{} exited: {}", component.program(), live.cri.details(last).ok()?.error_line()))
    })
}
