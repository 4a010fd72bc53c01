//! Hosts with a real sshd: the local provider's containers, used as an operator's own machines.
//!
//! Each starts with Debian 12, containerd, Kubernetes 1.34's programs and images, and a pod network
//! of its own making. While they exist, the test's thread is in a network namespace that leads only
//! to them. A target that uses them must start with `serve_as_helper`.

use std::fs::{self, File};
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use kubeplumb_infra::Architecture;
use kubeplumb_infra::local::{Local, helper_main, layout};
use kubeplumb_infra::{Cache, Infra};
use kubeplumb_spec::{Binaries, Spec};
use nix::sched::{CloneFlags, setns, unshare};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Ran, Run};

/// The test's own address, on the bridge `office`.
pub const OPERATOR: &str = "10.77.0.250";
const JUMP: &str = "jump";

/// The local provider runs its daemons from the present program.
pub fn serve_as_helper() -> Option<ExitCode> {
    let is_helper = std::env::args_os().nth(1).is_some_and(|first| first == "local-helper");
    is_helper.then(|| helper_main(std::env::args_os().skip(2).collect()))
}

/// While it exists, the thread is in a network namespace with only loopback.
pub struct Loopback {
    outside: File,
}

impl Loopback {
    pub fn enter() -> Self {
        let outside = File::open("/proc/thread-self/ns/net").unwrap();
        unshare(CloneFlags::CLONE_NEWNET).unwrap();
        ip("link set lo up");
        Self { outside }
    }
}

impl Drop for Loopback {
    fn drop(&mut self) {
        setns(&self.outside, CloneFlags::CLONE_NEWNET).unwrap();
    }
}

pub struct Hosts {
    local: Local,
    folder: TempDir,
    office: Option<Loopback>,
    version: String,
    /// What `hosts/fill-cache` has made.
    pub cache: PathBuf,
}

impl Hosts {
    /// A load balancer leads to those whose names start with `cp`.
    pub fn new(names: &[&str]) -> Self {
        Self::with_kubernetes("1.34", names)
    }

    pub fn with_kubernetes(version: &str, names: &[&str]) -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let spec = local_spec(version);
        let local = Local::new(folder.path().into(), cache_root());
        let version = Cache::at(cache_root()).resolve_version(&spec).unwrap();
        local.ensure(&spec, &version, &|_| ()).unwrap();
        let mut hosts = Self { local, folder, office: None, version, cache: fill_cache() };

        Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(hosts.path("key")).ran().exits(0);
        let (key, known) = (hosts.path("key"), hosts.path("known_hosts"));
        let common = format!("IdentityFile {key:?}\nIdentitiesOnly yes\nUserKnownHostsFile {known:?}\n");
        fs::write(hosts.path("ssh_config"), common).unwrap();
        hosts.add(JUMP);
        hosts.enter_office();
        names.iter().for_each(|name| hosts.add(name));
        hosts
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A folder with kubeadm, the kubelet and kubectl.
    pub fn programs(&self) -> PathBuf {
        self.first_process(JUMP).join("root/usr/bin")
    }

    /// Gives these hosts another version's images, and returns the folder of its programs.
    pub fn offer(&self, version: &str, names: &[&str]) -> PathBuf {
        let (programs, images) = self.artifacts(version, None);
        for name in names {
            let mut import = self.command(name, &["ctr", "-n", "k8s.io", "images", "import", "-"]);
            let imported = import.stdin(File::open(&images).unwrap()).output().unwrap();
            assert!(imported.status.success(), "{imported:?}");
        }
        programs
    }

    /// A folder with kubeadm, the kubelet and kubectl, and an archive of the images. `folder` has all the programs.
    pub fn artifacts(&self, version: &str, folder: Option<&Path>) -> (PathBuf, PathBuf) {
        let mut spec = local_spec(version);
        folder.into_iter().for_each(|folder| spec.binaries = Binaries::Folder(folder.into()));
        let cache = Cache::at(cache_root());
        let (programs, images) =
            cache.programs(&spec, &cache.resolve_version(&spec).unwrap(), Architecture::OWN, &|_| ()).unwrap();
        (programs, images.unwrap())
    }

    /// Writes an archive of the images whose names match.
    pub fn export_images(&self, from: &str, pattern: &str) -> PathBuf {
        let script = &format!("ctr -n k8s.io images export - $(ctr -n k8s.io images list -q | grep -E '{pattern}')");
        let archive = File::create(self.path("images.tar")).unwrap();
        assert!(self.command(from, &["sh", "-ec", script]).stdout(archive).status().unwrap().success());
        self.path("images.tar")
    }

    /// A spec that suits these hosts, and lists none of them.
    pub fn spec(&self) -> Value {
        json!({
            "apiVersion": "kubeplumb/v1",
            "kind": "Cluster",
            "name": "rack",
            "kubernetes": self.version,
            "provider": {"ssh": {"user": "admin", "configFile": self.path("ssh_config")}},
            "binaries": {"folder": self.programs()},
            "images": {"repository": layout::IMAGE_REPOSITORY, "etcdTag": layout::ETCD_TAG},
            "network": {"plugin": "none"},
            // They see this machine's swap.
            "defaults": {"kubelet": {"failSwapOn": false}},
            "controlPlane": {"endpoint": layout::ENDPOINT},
        })
    }

    pub fn add(&self, name: &str) {
        self.boot(name);
        self.equip(name);
    }

    pub fn boot(&self, name: &str) {
        self.local.create(name, if name.starts_with("cp") { "control-plane" } else { "other" }).unwrap();
        self.start(name);
    }

    pub fn start(&self, name: &str) {
        self.local.start(name, &|_| ()).unwrap();
    }

    pub fn equip(&self, name: &str) {
        // The second would put a local node's own program back at each boot.
        self.sh(
            name,
            "rm /usr/local/bin/kubeplumb; printf '#!/bin/sh\n: >>/run/resolv.conf\n' >/usr/local/sbin/node-refresh",
        );
        self.add_sshd(name, self.address(name), self.command(name, &["sh", "-c"]));
        self.sh(name, "systemctl start ssh.service");
        let corefile = json!({"data": {"Corefile": layout::corefile(false)}});
        self.command(name, &["tee", "/etc/corefile.json"]).feed(corefile.to_string().as_bytes()).exits(0);
        let script = include_bytes!("hosts/mend-corefile");
        self.command(name, &["tee", "/usr/sbin/mend-corefile"]).feed(script).exits(0);
        self.command(name, &["systemd-run", "--unit=mend-corefile", "sh", "/usr/sbin/mend-corefile"]).ran().exits(0);
    }

    /// For a host that gets another CoreDNS, or none.
    pub fn leave_corefile_alone(&self, name: &str) {
        self.sh(name, "systemctl stop mend-corefile");
    }

    /// Leaves a plain Debian with no images. Its only repository is behind `mirror`, and has that containerd.
    pub fn strip(&self, name: &str, containerd: &str) {
        let script = "systemctl stop containerd
            dpkg --purge containerd runc containernetworking-plugins
            rm -rf /usr/bin/kube* /usr/lib/systemd/system/kubelet.service* /etc/systemd/system/*/kubelet.service \
                /etc/containerd /etc/kubernetes /var/lib/containerd/* /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*prox*
            systemctl daemon-reload";
        let source = format!("deb [trusted=yes] http://packages.invalid/ {containerd}/");
        self.sh(name, &format!("{script}\necho '{source}' >/etc/apt/sources.list"));
    }

    /// `shell` must take a script, and run it in the host's root.
    pub fn add_sshd(&self, name: &str, address: Ipv4Addr, mut shell: Command) {
        let key = fs::read_to_string(self.path("key.pub")).unwrap();
        shell.args([include_str!("hosts/add-sshd"), "add-sshd", key.trim()]);
        let host_key = shell.feed(&fs::read(self.cache.join("sshd.tar")).unwrap()).exits(0).stdout;
        self.append("known_hosts", &format!("{address} {host_key}"));
        self.append("ssh_config", &format!("Host {name}\n  HostName {address}\n"));
    }

    pub fn append(&self, file: &str, text: &str) {
        File::options().create(true).append(true).open(self.path(file)).unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub fn has(&self, name: &str) -> bool {
        self.local.machines().unwrap().iter().any(|machine| machine.name == name)
    }

    pub fn address(&self, name: &str) -> Ipv4Addr {
        self.local.machines().unwrap().into_iter().find(|machine| machine.name == name).unwrap().address
    }

    /// From now on only the jump host leads to it.
    pub fn hide(&self, name: &str) {
        ip(&format!("route replace unreachable {}", self.address(name)));
        self.append("ssh_config", &format!("Host {name}\n  ProxyJump admin@{JUMP}\n"));
    }

    /// From now on only the hosts reach the load balancer.
    pub fn hide_endpoint(&self) {
        ip(&format!("route replace unreachable {}", layout::ENDPOINT.ip()));
    }

    /// Ends it without warning, for good. A host that is added later may get its address.
    pub fn scrap(&self, name: &str) {
        let address = self.address(name).to_string();
        self.local.delete(name).unwrap();
        Command::new("ssh-keygen").args(["-R", &address, "-f"]).arg(self.path("known_hosts")).ran().exits(0);
    }

    /// As root, at the host's console: it needs neither ssh nor kubeplumb.
    pub fn command(&self, name: &str, argv: &[&str]) -> Command {
        self.try_command(name, argv).unwrap_or_else(|| panic!("{name} is off"))
    }

    /// `None` while the host is off.
    pub fn try_command(&self, name: &str, argv: &[&str]) -> Option<Command> {
        self.local.connect(name).and_then(|host| host.command(argv)).ok()
    }

    pub fn try_sh(&self, name: &str, script: &str) -> Ran {
        self.command(name, &["sh", "-ec", script]).ran()
    }

    #[track_caller]
    pub fn sh(&self, name: &str, script: &str) -> String {
        self.try_sh(name, script).exits(0).stdout.trim_end().to_owned()
    }

    pub fn etcd_members(&self, on: &str) -> Vec<String> {
        let ask = "cd /etc/kubernetes/pki/etcd; curl -sS --cacert ca.crt --cert peer.crt --key peer.key -d {} \
                   https://127.0.0.1:2379/v3/cluster/member/list | jq -r '.members[].name' | sort";
        self.sh(on, ask).lines().map(String::from).collect()
    }

    /// Under /proc.
    pub fn first_process(&self, name: &str) -> PathBuf {
        let namespace = PathBuf::from(self.sh(name, "readlink /proc/1/ns/pid"));
        let is_its_init = |process: &PathBuf| {
            fs::read_link(process.join("ns/pid")).is_ok_and(|link| link == namespace)
                && fs::read_to_string(process.join("comm")).is_ok_and(|name| name == "systemd\n")
        };
        fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()).find(is_its_init).unwrap()
    }

    fn enter_office(&mut self) {
        // A container's first process is the child of one on the hosts' network.
        let status = fs::read_to_string(self.first_process(JUMP).join("status")).unwrap();
        let hub = status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap().trim();

        self.office = Some(Loopback::enter());
        ip("link add office address 02:00:00:00:02:01 up type bridge");
        ip(&format!("address add {OPERATOR}/24 dev office"));
        ip(&format!("link add uplink master office up type veth peer name office netns {hub}"));
        let attach = ["--net", "--target", hub, "ip", "link", "set", "office", "master", "kubeplumb0", "up"];
        Command::new("nsenter").args(attach).ran().exits(0);
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        self.office = None;
        self.local.destroy(&|_| ()).unwrap();
    }
}

/// This machine's root may lack CAP_SYS_RESOURCE. The hosts that come with containerd say so in their own files.
pub fn containerd() -> Value {
    let cri = json!({"restrict_oom_score_adj": true, "disable_hugetlb_controller": true});
    json!({"config": {"plugins": {"io.containerd.grpc.v1.cri": cri}}})
}

fn local_spec(version: &str) -> Spec {
    let text = format!("{{apiVersion: kubeplumb/v1, kind: Cluster, name: hosts, kubernetes: '{version}'}}");
    kubeplumb_spec::parse("hosts", &text, "/".as_ref()).spec.unwrap()
}

pub fn ip(words: &str) {
    Command::new("ip").args(words.split(' ')).ran().exits(0);
}

pub fn cache_root() -> PathBuf {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let shared = variable("XDG_CACHE_HOME").unwrap_or_else(|| std::env::home_dir().unwrap().join(".cache"));
    variable("KUBEPLUMB_CACHE").unwrap_or_else(|| shared.join("kubeplumb"))
}

fn fill_cache() -> PathBuf {
    const SCRIPT: &str = include_str!("hosts/fill-cache");
    let entry = cache_root().join(format!("test-hosts-{:.10}", kubeplumb_protocol::sha256(SCRIPT)));
    // Two test targets may run at once.
    let lock = File::open(cache_root()).unwrap();
    lock.lock().unwrap();
    if !entry.exists() {
        let is_debian = |path: &Path| path.file_name().unwrap().to_string_lossy().starts_with("debian-12-");
        let mut entries = fs::read_dir(cache_root()).unwrap().map(|entry| entry.unwrap().path());
        let debian = entries.find(|path| is_debian(path)).unwrap().join("root");
        // Only root may enter it, as it holds setuid programs.
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let partial = tempfile::Builder::new().permissions(private).tempdir_in(cache_root()).unwrap();
        let mut fill = Command::new("unshare");
        fill.args(["--mount", "--pid", "--fork", "--kill-child", "bash", "-c", SCRIPT, "fill-cache"]);
        fill.arg(debian).arg(partial.path()).ran().exits(0);
        fs::rename(partial.keep(), &entry).unwrap();
    }
    entry
}
