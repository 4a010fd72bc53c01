//! Turns a bare machine into a node: its bundle first, then kubeadm, then kubeplumb's units.

use std::collections::BTreeMap;
use std::fs::File;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail};
use kubeplumb_bundle::paths::{self, CLUSTER_CONFIGURATION, ETCD_PATCH, PATCHES, PKI, PROGRAM, STATE};
use kubeplumb_bundle::{Bundle, Component, Reader, Repair, SecretValue, Secrets};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::change::{self, Intent, Plan, Target};
use crate::disk::{Disk, Entry, Tree};
use crate::kubeadm::{self, Kubeadm};
use crate::live::{Live, command, error_line, sysctl, systemd, without_secrets};
use crate::state::{self, Applied, Identity};
use crate::{etcd, programs, replacement};

const SHARED_PKI: [&str; 8] =
    ["ca.crt", "ca.key", "sa.pub", "sa.key", "front-proxy-ca.crt", "front-proxy-ca.key", "etcd/ca.crt", "etcd/ca.key"];

pub(crate) const BEGUN: &str = "/var/lib/kubeplumb/kubeadm-begun";
pub const JOINED: &str = "/var/lib/kubeplumb/joined";
const KUBEADM_CONFIGURATION: &str = "/run/kubeplumb/kubeadm.conf";
const DISCOVERY: &str = "/run/kubeplumb/discovery.conf";
/// Names the bundle that is in place for the next join. Neither a reboot nor kubeadm has come between.
const WRITTEN_AHEAD: &str = "/run/kubeplumb/written-ahead";
pub(crate) const KUBEADM_LOG: &str = "/var/log/kubeplumb-kubeadm.log";

/// It holds secrets, so it travels only on standard input.
#[derive(Serialize, Deserialize)]
pub struct Seed {
    pub identity: Identity,
    pub release: u64,
    pub bundle: Bundle,
    pub secrets: Secrets,
    pub timeout_seconds: u64,
    pub ignored_preflight_errors: Vec<String>,
    /// Without one, only the bundle is written, ahead of the join.
    pub role: Option<Role>,
}

#[derive(Serialize, Deserialize)]
pub enum Role {
    /// `documents` are the provider's own, for kubeadm. `snapshot` is the digest under which one of etcd's is staged.
    Found { documents: Vec<Value>, files: BTreeMap<String, SecretValue>, snapshot: Option<String> },
    /// `files` are those at `shared_paths`, so a worker has none. `user` is as in a kubeconfig.
    Join { endpoint: String, ca_base64: String, user: Value, files: BTreeMap<String, SecretValue> },
}

impl Role {
    fn files(&self) -> &BTreeMap<String, SecretValue> {
        let (Self::Found { files, .. } | Self::Join { files, .. }) = self;
        files
    }
}

/// What control-plane nodes must have in common, and no bundle holds.
pub fn shared_paths(bundle: &Bundle) -> Vec<String> {
    let encryption = bundle.settings.get(change::ENCRYPTION_SETTING).and_then(|setting| setting.declared.as_str());
    let encryption = encryption.filter(|path| !bundle.files.contains_key(*path)).map(String::from);
    SHARED_PKI.iter().map(|name| format!("{PKI}/{name}")).chain(encryption).collect()
}

/// Only one bootstrap may run. kubeadm inherits the lock, in case it outlives its parent.
pub fn lock() -> Result<File> {
    fs_err::create_dir_all(STATE)?;
    let lock = File::create(format!("{STATE}/bootstrap.lock"))?;
    lock.lock()?;
    Ok(lock)
}

/// Undoes an unfinished kubeadm run, so that the machine is either a node or bare.
pub fn has_joined() -> Result<bool> {
    let disk = Tree::node();
    if disk.exists(BEGUN) {
        command::output(kubeadm::program().args(["reset", "--force"]))?;
        disk.remove(BEGUN)?;
    }
    Ok(disk.exists(JOINED))
}

/// Makes a control-plane node bare again, whatever is left of it. Its etcd data is set aside.
pub fn wipe() -> Result<()> {
    let disk = Tree::node();
    for unit in replacement::SUPERVISED {
        // A new host has none.
        let _ = systemd::systemctl(&["disable", "--now", unit]);
    }
    let _lock = lock()?;
    disk.remove(JOINED)?;
    kubeadm::clean_up_node()?;
    let (data, aside) =
        (format!("{}/member", etcd::DATA), format!("{STATE}/etcd-before-{}", jiff::Timestamp::now().as_second()));
    if disk.exists(&data) {
        command::output(std::process::Command::new("mv").args([data, aside]))?;
    }
    Ok(disk.remove(BEGUN)?)
}

pub fn join(seed: &Seed, live: &mut Live, lock: &File, progress: &dyn Fn(&str)) -> Result<()> {
    let disk = Tree::node();
    state::save(&disk, &seed.identity)?;
    for (path, SecretValue(bytes)) in seed.role.iter().flat_map(Role::files) {
        disk.replace(path, &Entry::private(bytes.clone()))?;
    }
    let receipt = Entry::private(format!("{} {}", seed.release, seed.bundle.reference().name()));
    let is_written = disk.read(WRITTEN_AHEAD)?.is_some_and(|found| found.fingerprint() == receipt.fingerprint());
    disk.remove(WRITTEN_AHEAD)?;
    // Preparing the host again sets some of its own.
    let holds = |(name, value): (&String, &String)| sysctl::read(name).is_ok_and(|live| live == sysctl::normal(value));
    if !is_written || !seed.bundle.sysctls.iter().all(holds) {
        progress("writing the group's bundle");
        write_bundle(seed, live, &disk)?;
    }
    let Some(role) = &seed.role else { return Ok(disk.write(WRITTEN_AHEAD, &receipt)?) };

    disk.write(BEGUN, &Entry::private([]))?;
    if let Role::Found { snapshot: Some(digest), .. } = role {
        let snapshot = programs::staged_path(digest);
        progress("restoring etcd");
        etcd::restore(&snapshot, &seed.bundle, live)?;
        fs_err::remove_file(snapshot)?;
    }
    let (verb, configuration) = configure_kubeadm(seed, role, &disk)?;
    progress(&format!("kubeadm {verb}"));
    disk.write(KUBEADM_CONFIGURATION, &Entry::private(configuration))?;
    let result = run_kubeadm(verb, live, lock);
    disk.remove(KUBEADM_CONFIGURATION)?;
    disk.remove(DISCOVERY)?;
    result?;

    let mut applied: Applied = state::load(&disk)?;
    for path in seed.bundle.static_pods.keys().map(|&pod| paths::manifest(pod)) {
        let manifest = disk.read(&path)?.with_context(|| format!("kubeadm did not write {path}"))?;
        applied.managed.insert(path, manifest.fingerprint());
    }
    state::save(&disk, &applied)?;
    // kubeadm syncs nothing, and a node marked as joined is never set up again.
    nix::unistd::syncfs(File::open(PKI)?)?;
    Ok(disk.rename(BEGUN, JOINED)?)
}

fn write_bundle(seed: &Seed, live: &mut Live, disk: &Tree) -> Result<()> {
    live.finish_interrupted_change()?;
    let mut old = if disk.exists(&state::path_of::<Applied>()) { state::load(disk)? } else { Applied::default() };
    old.bundle.static_pods.clear();
    // `kubeadm reset` may have removed some of an earlier attempt's files, and a reboot its sysctls.
    let sysctls = old.bundle.sysctls.keys().map(|name| format!("sysctls.{name}"));
    let repair = Repair { overwrite: old.bundle.files.keys().cloned().chain(sysctls).collect(), ..Repair::default() };
    let mut intent = Intent::between(&old.bundle, &seed.bundle, &repair);
    // kubeadm starts the kubelet and the static pods, and the agent proves them.
    intent.restarts.extend(seed.bundle.files.values().flat_map(|file| file.readers.clone()));
    intent.restarts.retain(|reader| matches!(reader, Reader::Containerd | Reader::Unit(_)));
    intent.files.retain(|path| Component::CONTROL_PLANE.iter().all(|&pod| paths::manifest(pod) != *path));
    intent.prove.clear();
    (intent.upgrades, intent.renews, intent.watch_pressure) = (false, false, false);

    let Seed { release, bundle, secrets, timeout_seconds, .. } = seed;
    let target = Target {
        release: *release,
        bundle,
        secrets,
        repair: &repair,
        programs: &BTreeMap::new(),
        timeout_seconds: *timeout_seconds,
    };
    let plan = Plan::new(&old, &target, &intent, disk, &seed.identity)?;
    live.carry_out(&plan)?;
    let check = |component| {
        let manifest = Kubeadm::new(&seed.identity).manifest(component, bundle)?;
        kubeadm::check_mounted_files(&manifest, |path| disk.locate(path).is_file())
    };
    std::thread::scope(|scope| {
        let checks: Vec<_> = bundle.static_pods.keys().map(|&pod| scope.spawn(move || check(pod))).collect();
        checks.into_iter().try_for_each(|check| check.join().expect("a check does not panic"))
    })
}

fn configure_kubeadm(seed: &Seed, role: &Role, disk: &Tree) -> Result<(&'static str, String)> {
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

fn run_kubeadm(verb: &str, live: &Live, lock: &File) -> Result<()> {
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

pub fn start_units(control_plane: bool) -> Result<()> {
    // The agent finishes an interrupted change before anything reads the files.
    let agent = (
        "agent",
        "Type=notify",
        "After=systemd-sysctl.service node-prep.service\nBefore=containerd.service kubelet.service",
    );
    let controller = control_plane.then_some(("controller", "Type=exec", "After=kubelet.service"));
    let disk = Tree::node();
    let mut arguments = vec!["start".to_owned()];
    for (role, kind, order) in [agent].into_iter().chain(controller) {
        let name = format!("kubeplumb-{role}.service");
        let unit = format!(
            "[Unit]\nDescription=kubeplumb {role}\n{order}\nStartLimitIntervalSec=0\n\n\
             [Service]\n{kind}\nExecStart={PROGRAM} node {role}\nRestart=always\nRestartSec=1\n\n\
             [Install]\nWantedBy=multi-user.target\n"
        );
        let path = format!("/etc/systemd/system/{name}");
        let may_be_loaded = disk.exists(&path);
        disk.replace(&path, &Entry::file(unit, 0o644))?;
        // `systemctl enable` would make systemd read all its units again.
        disk.write(&format!("/etc/systemd/system/multi-user.target.wants/{name}"), &Entry::Link(path.into()))?;
        if may_be_loaded {
            systemd::systemctl(&["daemon-reload"])?;
        }
        arguments.push(name);
    }
    systemd::systemctl(&Vec::from_iter(arguments.iter().map(String::as_str))).map(drop)
}
