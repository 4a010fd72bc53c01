//! The one run of `kubeadm init` or `kubeadm join` that writes in place.

use std::fs::File;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail};
use kubeplumb_protocol::Component;
use kubeplumb_protocol::paths::{CLUSTER_CONFIGURATION, ETCD_PATCH, PATCHES};
use kubeplumb_protocol::request::{BootstrapData, Role};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::KUBEADM_LOG;
use crate::disk::{Disk, DiskFile, Tree};
use crate::live::{Live, error_line, systemd, without_secrets};
use crate::{etcd, kubeadm};

const KUBEADM_CONFIGURATION: &str = "/run/kubeplumb/kubeadm.conf";
const DISCOVERY: &str = "/run/kubeplumb/discovery.conf";

pub fn run(data: &BootstrapData, role: &Role, live: &Live, lock: &File, progress: &dyn Fn(&str)) -> Result<()> {
    let disk = Tree::node();
    let (verb, configuration) = configure(data, role, &disk)?;
    progress(&format!("kubeadm {verb}"));
    disk.write(KUBEADM_CONFIGURATION, &DiskFile::private(configuration))?;
    let result = attend(verb, live, lock);
    disk.remove(KUBEADM_CONFIGURATION)?;
    disk.remove(DISCOVERY)?;
    result
}

fn configure(data: &BootstrapData, role: &Role, disk: &Tree) -> Result<(&'static str, String)> {
    let mut registration = kubeadm::registration(&data.identity);
    if data.bundle.is_dual_stack() {
        let address = data.identity.address;
        let both = format!("{address},{}", crate::live::addresses::ipv6_beside(address)?);
        let flags = registration["kubeletExtraArgs"].as_array_mut().into_iter().flatten();
        flags.filter(|flag| flag["name"] == "node-ip").for_each(|flag| flag["value"] = both.as_str().into());
    }
    // The bundle may hold static pods of its own.
    let ignored = data.ignored_preflight_errors.iter().map(String::as_str);
    // A container can neither see all of its kernel, nor size its connection table.
    let in_container = systemd::in_container();
    let ignored = ignored.chain(in_container.then_some("SystemVerification"));
    let kube_proxy = in_container.then(|| {
        json!({
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
            "kind": "KubeProxyConfiguration",
            "conntrack": {"maxPerCore": 0, "min": 0},
        })
    });
    // etcd's folder may be a filesystem of its own, with a lost+found. Only data from elsewhere is in the way.
    let restores = matches!(role, Role::Init { restores: true, .. });
    let ignored = ignored.chain((restores || !disk.exists(etcd::MEMBER)).then_some("DirAvailable--var-lib-etcd"));
    registration["ignorePreflightErrors"] = ignored.chain(["DirAvailable--etc-kubernetes-manifests"]).collect();
    let timeouts = timeouts(data.timeout_seconds, matches!(role, Role::Init { .. }));
    let patches = data.bundle.text(ETCD_PATCH).map(|_| json!({"directory": PATCHES}));
    match role {
        Role::Init { documents, .. } => {
            let mut init = kubeadm::init_configuration(&data.identity);
            init["nodeRegistration"] = registration;
            init["timeouts"] = timeouts;
            init["patches"] = patches.into();
            // kubeadm insists on making a token. Each join gets its own.
            init["bootstrapTokens"] = json!([{"ttl": "1s"}]);
            init["skipPhases"] = json!(["show-join-command"]);
            if restores {
                // What they make is in the snapshot.
                let made = ["upload-config", "mark-control-plane", "bootstrap-token", "addon"];
                init["skipPhases"] = made.into_iter().chain(["show-join-command"]).collect();
            }
            let cluster = data.bundle.text(CLUSTER_CONFIGURATION).context("this is no control-plane bundle")?;
            let others: Vec<String> =
                documents.iter().chain(&kube_proxy).chain([&init]).map(Value::to_string).collect();
            Ok(("init", format!("{cluster}\n---\n{}\n", others.join("\n---\n"))))
        }
        Role::Join { endpoint, ca_base64, user, .. } => {
            disk.write(DISCOVERY, &DiskFile::private(kubeconfig(endpoint, ca_base64, user).to_string()))?;
            let mut join = json!({
                "apiVersion": kubeadm::API_VERSION,
                "kind": "JoinConfiguration",
                "nodeRegistration": registration,
                "timeouts": timeouts,
                "patches": patches,
                "discovery": {"file": {"kubeConfigPath": DISCOVERY}},
            });
            if data.bundle.is_control_plane() {
                // Its Node was made with kubeadm's taint, or is one from which the operator has removed it.
                join["nodeRegistration"]["taints"] = json!([]);
                join["controlPlane"] = json!({"localAPIEndpoint": {"advertiseAddress": data.identity.address}});
            }
            Ok(("join", join.to_string()))
        }
    }
}

fn timeouts(seconds: u64, is_first: bool) -> Value {
    let time_limit = format!("{}s", seconds.max(240));
    let mut timeouts = json!({"controlPlaneComponentHealthCheck": time_limit, "kubeletHealthCheck": time_limit});
    if is_first {
        // kubeadm's first call through the endpoint also waits for a load balancer to find the API server.
        timeouts["kubernetesAPICall"] = time_limit.into();
    }
    timeouts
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
    Tree::node().write(KUBEADM_LOG, &DiskFile::private([]))?;
    let log = File::options().append(true).open(KUBEADM_LOG)?;
    let began = SystemTime::now();
    let mut kubeadm = kubeadm::program()
        .args([verb, "--config", KUBEADM_CONFIGURATION])
        .stdin(lock.try_clone()?)
        .stdout(log.try_clone()?)
        .stderr(log)
        .spawn()?;
    let mut looked = Instant::now();
    let mut exits = Exits::default();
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
            if let Some(cause) = crash_loop(live, began, &mut exits, verb == "join") {
                kubeadm.kill()?;
                kubeadm.wait()?;
                bail!(without_secrets(cause));
            }
            looked = Instant::now();
        }
        sleep(Duration::from_millis(20));
    }
}

/// A joining node's API server starts before its etcd member has caught up, and exits until then.
#[derive(Default)]
struct Exits {
    /// The API server's attempts that are not held against it.
    excused: u32,
}

impl Exits {
    /// `attempt` is that of the component's last container to exit, and counts from 0.
    fn is_loop(&mut self, component: Component, attempt: u32, awaits_etcd: bool) -> bool {
        if component != Component::ApiServer {
            return attempt >= 2;
        }
        if awaits_etcd {
            self.excused = attempt + 1;
        }
        attempt >= self.excused + 2
    }
}

fn crash_loop(live: &Live, since: SystemTime, exits: &mut Exits, joins: bool) -> Option<String> {
    let restarts: u32 = systemd::property("kubelet.service", "NRestarts").ok()?.parse().ok()?;
    if restarts >= 2 && Tree::node().exists("/var/lib/kubelet/config.yaml") {
        return Some(format!("kubelet exited: {}", systemd::error_since("kubelet.service", since)));
    }
    Component::CONTROL_PLANE.into_iter().find_map(|component| {
        let containers = live.cri.static_pod(component, &live.identity.name).ok()?;
        let last = containers.iter().find(|container| container.has_exited())?;
        let votes = async { timeout(Duration::from_secs(1), etcd::is_voting()).await.unwrap_or_default() };
        let awaits_etcd = joins && component == Component::ApiServer && !live.block_on(votes);
        let cause = || Some(format!("{} exited: {}", component.program(), live.cri.details(last).ok()?.error_line()));
        exits.is_loop(component, last.attempt(), awaits_etcd).then(cause).flatten()
    })
}

#[test]
fn an_api_servers_exits_count_only_once_its_etcd_votes() {
    let mut exits = Exits::default();
    assert!((0..5).all(|attempt| !exits.is_loop(Component::ApiServer, attempt, true)));
    assert!(exits.is_loop(Component::Etcd, 2, true));
    assert_eq!(
        [4, 5, 6, 7].map(|attempt| exits.is_loop(Component::ApiServer, attempt, false)),
        [false, false, false, true]
    );
    assert!(Exits::default().is_loop(Component::ApiServer, 2, false));
}

#[test]
fn the_first_node_waits_for_its_endpoint_as_long_as_for_its_own_server() {
    assert_eq!([60, 600].map(|seconds| timeouts(seconds, true)["kubernetesAPICall"].take()), ["240s", "600s"]);
}
