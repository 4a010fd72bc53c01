//! A cluster of plain kubeadm, made and changed over SSH as an operator's scripts would.

use std::fs::File;
use std::process::Command;

use kubeplumb_infra::local::layout;
use serde_json::{Value, json};

use crate::measure::time;
use crate::plain_hosts::{FIRST, PlainHosts};
use crate::support::Run;
use crate::support::hosts::cache_root;

const API_VERSION: &str = "kubeadm.k8s.io/v1beta4";
const TOKEN: &str = "abcdef.0123456789abcdef";
const KUBECTL: &str = "kubectl --kubeconfig /etc/kubernetes/admin.conf";
const MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const IS_READY: &str = "curl --fail --silent --insecure https://127.0.0.1:6443/readyz";

pub struct Baseline {
    plain: PlainHosts,
}

/// What a playbook does besides the setting.
#[derive(Clone, Copy, PartialEq)]
pub enum Play {
    Changes,
    ChangesAndTriesPods,
    ChangesNothing,
}

impl Baseline {
    /// With the time from nothing to all Ready. It leaves out what makes a local node into a plain host.
    pub fn new(version: &str, nodes: usize) -> (Self, f64) {
        fetch_python();
        let baseline = Self { plain: PlainHosts::new(version, nodes) };
        let (plain, boot) = (&baseline.plain, baseline.plain.boot_seconds);
        plain.on_each(0, |node| plain.hosts.leave_corefile_alone(node));
        let import = plain.on_each(0, |node| plain.ssh(node, "ctr -n k8s.io images import /var/tmp/images.tar"));
        let init = time(|| baseline.init());
        let join = plain.on_each(1, |node| baseline.join(node));
        let all_ready = format!("{KUBECTL} wait --for=condition=Ready node {}", plain.names.join(" "));
        let ready = time(|| plain.ssh(FIRST, &until(&all_ready)));
        eprintln!(
            "kubeadm: boot {boot:.1} s, images {import:.1} s, init {init:.1} s, join {join:.1} s, Ready {ready:.1} s"
        );
        // These hosts' CoreDNS rejects kubeadm's Corefile, and would fail again and again.
        plain.ssh(FIRST, &format!("{KUBECTL} -n kube-system scale deployment/coredns --replicas=0"));
        (baseline, boot + import + init + join + ready)
    }

    /// By Kubernetes' own instructions, one node at a time. The hosts get the images before the clock starts.
    pub fn upgrade(&self, version: &str) -> f64 {
        let (plain, programs) = (&self.plain, self.plain.offer(version));
        let install = |node: &str, program: &str| {
            let mut ssh = plain.ssh_command(node);
            ssh.arg(format!("install /dev/stdin /usr/bin/{program}"))
                .stdin(File::open(programs.join(program)).unwrap());
            assert!(ssh.status().unwrap().success());
        };
        time(|| {
            plain.on_each(0, |node| install(node, "kubeadm"));
            for node in &plain.names {
                let verb = if node == FIRST { "apply $(kubeadm version -o short) --yes" } else { "node" };
                plain.ssh(node, &format!("kubeadm upgrade {verb} --ignore-preflight-errors=all"));
                plain.ssh(FIRST, &format!("{KUBECTL} drain {node} --ignore-daemonsets"));
                ["kubelet", "kubectl"].iter().for_each(|program| install(node, program));
                plain.ssh(node, "systemctl restart kubelet");
                let is_back = format!("{KUBECTL} get node {node} | grep -q ' Ready.* v{version}'");
                plain.ssh(FIRST, &format!("{}\n{KUBECTL} uncordon {node}", until(&is_back)));
            }
        })
    }

    fn init(&self) {
        let mut documents = layout::kubeadm_documents();
        documents.push(json!({
            "apiVersion": API_VERSION, "kind": "ClusterConfiguration",
            "kubernetesVersion": self.plain.hosts.spec()["kubernetes"],
            "controlPlaneEndpoint": layout::ENDPOINT, "imageRepository": layout::IMAGE_REPOSITORY,
            "etcd": {"local": {"imageTag": layout::ETCD_TAG}},
            "networking": {"podSubnet": "10.244.0.0/16", "serviceSubnet": "10.96.0.0/16"},
            "apiServer": {"extraArgs": [{"name": "event-ttl", "value": "2h"}]},
        }));
        documents.push(json!({
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration",
            "conntrack": {"maxPerCore": 0, "min": 0},
        }));
        let endpoint = json!({"advertiseAddress": self.plain.hosts.address(FIRST)});
        let own =
            json!({"kind": "InitConfiguration", "localAPIEndpoint": endpoint, "bootstrapTokens": [{"token": TOKEN}]});
        self.kubeadm(FIRST, "init", own, &documents);
    }

    fn join(&self, node: &str) {
        let token = json!({"token": TOKEN, "apiServerEndpoint": layout::ENDPOINT, "unsafeSkipCAVerification": true});
        self.kubeadm(node, "join", json!({"kind": "JoinConfiguration", "discovery": {"bootstrapToken": token}}), &[]);
    }

    fn kubeadm(&self, node: &str, verb: &str, mut own: Value, others: &[Value]) {
        own["apiVersion"] = API_VERSION.into();
        own["nodeRegistration"] = json!({
            "kubeletExtraArgs": [{"name": "node-ip", "value": self.plain.hosts.address(node)}],
            "ignorePreflightErrors": layout::IGNORED_PREFLIGHT_ERRORS,
        });
        let text: String = others.iter().chain([&own]).map(|document| format!("---\n{document}\n")).collect();
        self.plain.ssh(node, &format!("cat >kubeadm.conf <<'END'\n{text}END\nkubeadm {verb} --config kubeadm.conf"));
    }

    /// Also plays once, which opens Ansible's connections and compiles Python's library.
    pub fn with_python(self) -> Self {
        let archive = std::fs::read(fetch_python()).unwrap();
        for node in &self.plain.names {
            let unpack = ["tar", "-C", "/", "--keep-directory-symlink", "--skip-old-files", "-x", "./usr", "./lib"];
            self.plain.hosts.command(node, &unpack).feed(&archive).exits(0);
        }
        self.ansible(50, 3, Play::Changes);
        self
    }

    pub fn ansible(&self, max_pods: u32, at_once: u32, kind: Play) {
        let book = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/performance/ansible");
        let mut play = Command::new("/usr/bin/ansible-playbook");
        play.env_clear()
            .envs([("PATH", "/usr/bin:/bin"), ("LC_ALL", "C.UTF-8")])
            .env("HOME", self.plain.hosts.path(""));
        play.env("ANSIBLE_CONFIG", format!("{book}/ansible.cfg"))
            .env("ANSIBLE_SSH_CONTROL_PATH_DIR", self.plain.hosts.path(""));
        play.args(["--inventory", &self.plain.names.join(","), "--user=root", "--ssh-common-args"]);
        play.arg(format!("-F {}", self.plain.hosts.path("ssh_config").display()));
        let variables =
            json!({"max_pods": max_pods, "at_once": at_once, "tries_pods": kind == Play::ChangesAndTriesPods});
        play.args(["--extra-vars", &variables.to_string(), &format!("{book}/site.yml")]);
        let log = play.ran().exits(0).stdout;
        // A run that did other work than its label says is no baseline.
        assert_eq!(
            log.matches(if kind == Play::ChangesNothing { " changed=0 " } else { " changed=2 " }).count(),
            self.plain.names.len(),
            "{log}"
        );
    }

    pub fn set_flag(&self, flag: &str) {
        let name = flag.split('=').next().unwrap();
        let runs = format!("pgrep -ax kube-apiserver | grep -qe {flag} && {IS_READY}");
        self.plain.ssh(FIRST, &format!("{}\n{}", edit(&format!("s/{name}=.*/{flag}/")), until(&runs)));
    }

    /// Returns once a Deployment's pod runs.
    pub fn start_pod(&self) {
        let image = "$(ctr -n k8s.io images list -q | grep -m1 /pause:)";
        let script = [
            until(&format!("{KUBECTL} create deployment new --image={image}")),
            format!("{KUBECTL} rollout status deployment/new"),
            format!("{KUBECTL} delete deployment new --wait=false"),
        ];
        self.plain.ssh(FIRST, &script.join("\n"));
    }

    /// As an operator would who watches the log, and loses no time.
    pub fn set_and_undo_bad_flag(&self, name: &str, value: &str) {
        let script = [
            format!("cp {MANIFEST} good.yaml; touch began"),
            edit(&format!("s,--allow-privileged=.*,--{name}={value},")),
            until(
                "find /var/log/pods/*kube-apiserver* -name '*.log' -newer began | xargs -r cat | grep 'command failed'",
            ),
            format!("cp good.yaml {MANIFEST}"),
            until(IS_READY),
        ];
        self.plain.ssh(FIRST, &script.join("\n"));
    }
}

/// `sed -i` would leave a second manifest in the folder for a moment.
fn edit(expression: &str) -> String {
    format!("sed '{expression}' {MANIFEST} >edited.yaml; cp edited.yaml {MANIFEST}")
}

fn until(test: &str) -> String {
    format!("SECONDS=0; until {test}; do ((SECONDS < 400)); sleep 0.2; done")
}

/// Only the first time needs the network.
fn fetch_python() -> std::path::PathBuf {
    let (archive, partial) = (cache_root().join("bench-python.tar"), cache_root().join(".bench-python.tar"));
    if !archive.exists() {
        let terms = ["--mode=root", "--variant=extract", "--include=python3", "bookworm"];
        Command::new("mmdebstrap").args(terms).arg(&partial).ran().exits(0);
        std::fs::rename(partial, &archive).unwrap();
    }
    archive
}
